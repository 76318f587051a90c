"""A new SQLite store takes a short cut through the migrations, and ends in the same place."""

import contextlib

from wryme_actors.store import schema
from wryme_actors.store.sqlite.database import SQLite


def definitions(path):
    with contextlib.closing(SQLite(path)) as database:
        rows = database.execute("SELECT name, sql FROM sqlite_master WHERE sql IS NOT NULL")
    return {name: "".join(sql.split()) for name, sql in rows}


def test_a_new_store_has_the_tables_that_the_migrations_make_one_by_one(tmp_path, monkeypatch):
    short = definitions(tmp_path / "short.db")
    monkeypatch.setattr(schema, "folded", list)
    assert short == definitions(tmp_path / "long.db")
    assert "active_hour" in short["windows"]
