"""Bringing an older store up to date. The caller holds the one transaction that does it all."""

import contextlib
import time
from collections.abc import Mapping

from wryme_actors.config.limits import Limits
from wryme_actors.history import attachments
from wryme_actors.store import blobs, codec, schema
from wryme_actors.store.database import Corrupt, Database, Tx

# In JSON, a quote that is part of some text has a backslash before it, so this finds only keys.
_HAS_IMAGES = """body LIKE '%"images":[%'"""


def migrate(database: Database, version: int, spellings: Mapping[str, str]) -> None:
    for statement in schema.statements(database.identity, version, spellings):
        database.execute(statement)
    if version == 1:
        _set_images_apart(Tx(database, Limits(), node=0))
        _note_last_activity(Tx(database, Limits(), node=0))
        if database.erases:  # Format 1 left what it deleted in the index and in free pages.
            database.execute("INSERT INTO erasures (search, free_pages) VALUES (1, 1)")


def _set_images_apart(tx: Tx) -> None:
    """One row is in memory at a time, since each may hold many megabytes."""
    for table, key in (("entries", "position"), ("items", "id")):
        where = f"WHERE win = ? AND {key} = ?"
        for win, place in tx.run(f"SELECT win, {key} FROM {table} WHERE {_HAS_IMAGES}"):
            body = tx.value(f"SELECT body FROM {table} {where}", win, place)
            try:
                entry, urls = attachments.set_apart(codec.decode(body))
            except Corrupt:
                continue  # It is left for its own window to find, and keeps no other one out.
            blobs.keep_unlocked(tx, win, entry, urls)
            tx.run(f"UPDATE {table} SET body = ? {where}", codec.encode(entry), win, place)
            if table == "items":
                size = attachments.size(entry)
                tx.run(f"UPDATE items SET attached = ? {where}", size, win, place)


def _note_last_activity(tx: Tx) -> None:
    """A window whose last entry cannot tell counts as active now, so that no `prune` takes it."""
    tx.run("UPDATE windows SET active = ?", time.time())
    sql = "SELECT body FROM entries WHERE win = ? AND position = ?"
    for win, length in tx.run("SELECT id, length FROM windows WHERE length > 0"):
        with contextlib.suppress(Corrupt):
            if at := codec.decode(tx.value(sql, win, length - 1) or "").at:
                tx.run("UPDATE windows SET active = ? WHERE id = ?", at, win)
