"""What most tests of a running supervisor need."""

import contextlib
import sqlite3
import time
from pathlib import Path

import attrs
import pytest
import trio

from tests.postgres import server
from wryme_actors import Limits, Station, open_supervisor
from wryme_actors.testing import open_shop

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
    with server.running(fsync="off") as running:
        yield running


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def store(request, tmp_path):
    if request.param == "sqlite":
        return tmp_path / "store.db"
    return request.getfixturevalue("postgres").fresh()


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
    def opened(*tools, shop=None, hooks=(), **settings):
        limits = {k: settings.pop(k) for k in list(settings) if k in attrs.fields_dict(Limits)}
        return open_supervisor(
            store=store,
            shops=[fake.shop(**shop or {})],
            stations=[Station(name="main", model="scripted", **settings)],
            tools=tools,
            hooks=hooks,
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
    """Look into a store of either kind from outside."""
    if not isinstance(store, Path):
        return server.query(store, sql)
    with contextlib.closing(sqlite3.connect(store, isolation_level=None)) as connection:
        return connection.execute(sql).fetchall()
