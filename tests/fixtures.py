"""What most tests of a running supervisor need."""

import contextlib
import re
import sqlite3
import subprocess
import time
from pathlib import Path

import attrs
import pytest
import trio

from tests.postgres import server
from wryme_actors import Limits, Station, open_supervisor
from wryme_actors.history.view import ERASED
from wryme_actors.store import schema
from wryme_actors.store.sqlite import slots
from wryme_actors.testing import open_shop

_tampered = set()  # stores that a test has changed from outside

QUICK = {"backoff": 0, "wake_backoff": 0, "drain": 0}
KINDS = {
    "responses": {"protocol": "responses"},
    "warm": {"protocol": "responses", "window": "warm"},
    "chat": {"protocol": "chat-completions"},
    "anthropic": {"protocol": "anthropic"},
}


@pytest.fixture
async def fake():
    async with open_shop(default="ok") as scripted:
        yield scripted


@pytest.fixture(scope="session")
def postgres():
    """Each test leaves a schema behind, and vacuuming all of those would take most of a core."""
    with server.running(fsync="off", autovacuum="off") as running:
        yield running


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def store(request, tmp_path):
    if request.param == "sqlite":
        yield tmp_path / "store.db"
        check_slots(tmp_path / "store.db")
    else:
        yield request.getfixturevalue("postgres").fresh()


@pytest.fixture(params=KINDS)
def kind(request):
    """Shop settings for each protocol and kind of window."""
    return KINDS[request.param]


@pytest.fixture
def start(fake, store):
    """Open a supervisor on the test's store and shop. Keywords are limits or station settings."""
    return starter(fake, store)


@pytest.fixture
def start_here(fake, tmp_path):
    """The same, always on SQLite, whose clock is this process's."""
    return starter(fake, tmp_path / "here.db")


@pytest.fixture
def days_later(monkeypatch):
    def move(days):
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + days * 86_400)

    return move


def starter(fake, store):
    def opened(*tools, shop=None, hooks=(), embedder=None, transcriber=None, **settings):
        limits = {k: settings.pop(k) for k in list(settings) if k in attrs.fields_dict(Limits)}
        return open_supervisor(
            store=store,
            shops=[fake.shop(**shop or {})],
            stations=[Station(name="main", model="scripted", **settings)],
            tools=tools,
            hooks=hooks,
            embedder=embedder,
            transcriber=transcriber,
            limits=Limits(**QUICK | limits),
        )

    return opened


async def until(events, kind, **fields):
    """Read a watcher up to the first event of a kind with these fields, and return it."""
    async for event in events:
        if isinstance(event, kind) and all(getattr(event, k) == v for k, v in fields.items()):
            return event
    raise AssertionError(f"no {kind.__name__} came")


async def drain(events):
    """The events that have already come."""
    found = []
    while events._unread:
        found.append(await anext(events))
    return found


def unmarked(body):
    """A request's body without its cache marks, which move from one request to the next."""
    return body.replace(b',"cache_control":{"type":"ephemeral"}', b"")


def without_time(request):
    """A request's lines without the time, which follows each input if a window has reminders."""
    return [(*rest, re.sub(r"\n\n\[Now: [^]]*\]$", "", text)) for *rest, text in request.lines]


def story(history):
    """A history in short: each entry's class and text."""
    return [(type(entry).__name__, entry.text) for entry in history]


class Gate:
    """Holds a tool at a point that the test can wait for."""

    def __init__(self):
        self.reached, self.opened = trio.Event(), trio.Event()

    async def wait(self):
        self.reached.set()
        await self.opened.wait()


def query(store, sql):
    """Look into a store of either kind from outside. A slot's number is read as its content."""
    if not isinstance(store, Path):
        return server.query(store, schema.READ_PRIVATE.sub(r"\g<column>", sql))
    with contextlib.closing(sqlite3.connect(store, isolation_level=None)) as connection:
        rows = connection.execute(slots.resolved(sql)).fetchall()
        if not sql.startswith(("SELECT", "PRAGMA")):
            _tampered.add(store)
        if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'slots'").fetchall():
            return rows

        def read(value):
            if not isinstance(value, bytes):
                return value
            sql = "SELECT substr(content, 1, used) FROM slots WHERE slot = ?"
            [(content,)] = connection.execute(sql, [int(value)])
            with contextlib.suppress(UnicodeDecodeError):
                return content.decode()
            return content

        return [tuple(map(read, row)) for row in rows]


def check_slots(path):
    """The invariants of `store/sqlite/slots.py`, on which erasing rests."""
    if path in _tampered or not path.is_file():
        return
    with contextlib.closing(sqlite3.connect(path)) as connection:
        run, named = connection.execute, []
        if run("PRAGMA user_version").fetchall() != [(schema.VERSION,)]:
            return
        run("BEGIN")
        for table, columns in schema.PRIVATE.items():
            for column in columns:
                values = [value for (value,) in run(f"SELECT {column} FROM {table}")]
                named += [int(value) for value in values if isinstance(value, bytes)]
                plain = {value for value in values if isinstance(value, str)}
                assert plain <= {"", "null", "{}", "[]", ERASED}, f"{table}.{column} holds words"
        free = [slot for (slot,) in run("SELECT slot FROM free_slots")]
        assert sorted(named + free) == [slot for (slot,) in run("SELECT slot FROM slots")]
        wiped = "content = zeroblob(length(content))"
        assert not run(
            f"SELECT 1 FROM slots JOIN free_slots USING (slot) WHERE NOT {wiped}"
        ).fetchall()


def places_of(store, word):
    """The files or the tables of a store that hold a word, in any case."""
    if isinstance(store, Path):
        # From another process, since closing a file here would drop SQLite's locks on it.
        files = store.parent.glob(f"{store.name}*")
        found = subprocess.run(["grep", "-li", word, *files], capture_output=True, text=True)
        assert not found.stderr
        return found.stdout.split()
    tables = query(store, "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
    holds = f"t::text ILIKE '%{word}%' OR t::text LIKE '%{word.encode().hex()}%'"
    return [name for (name,) in tables if query(store, f"SELECT 1 FROM {name} t WHERE {holds}")]
