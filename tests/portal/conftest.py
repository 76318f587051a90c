"""These tests are not Trio's, so the scripted shop has a thread of its own."""

import threading

import anyio.from_thread
import pytest

from wryme_actors import Limits, Station, portal
from wryme_actors.testing import open_shop


@pytest.fixture
def fake():
    with (
        anyio.from_thread.start_blocking_portal("trio") as elsewhere,
        elsewhere.wrap_async_context_manager(open_shop(default="ok")) as scripted,
    ):
        yield scripted


@pytest.fixture
def store(tmp_path):
    """SQLite alone, whose lock shows whether a supervisor has let go."""
    return tmp_path / "store.db"


@pytest.fixture
def start(fake, store):
    def opened(*tools, hooks=(), shop=None, **limits):
        return portal.open_supervisor(
            store=store,
            shops=[shop or fake.shop()],
            stations=[Station(name="main", model="scripted")],
            tools=tools,
            hooks=hooks,
            limits=Limits(**{"backoff": 0, "drain": 0} | limits),
        )

    yield opened
    for thread in threading.enumerate():
        if thread.name == "wryme":
            thread.join(60)
            assert not thread.is_alive()
