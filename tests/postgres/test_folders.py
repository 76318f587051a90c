"""The ledger of folders, written by two nodes at once."""

import contextlib
from pathlib import Path

import pytest
import trio

from tests.postgres.server import eventually
from wryme_actors import Limits
from wryme_actors.history.sources import person
from wryme_actors.store import postgres as databases
from wryme_actors.store.engine.database import Tx
from wryme_actors.store.folders import ledger
from wryme_actors.store.row import person_key

pytestmark = pytest.mark.postgres


async def test_forgetting_waits_for_a_file_that_another_node_is_recording(store):
    def add(database, name):
        ledger.add(Tx(database, Limits(), 0), 1, [ledger.Record(name, "", 1, person("ann"))])

    async def forget():
        def doom():
            with first.transaction([]):
                doomed.extend(ledger.doom_person(Tx(first, Limits(), 0), person_key("ann")))

        await trio.to_thread.run_sync(doom)
        nursery.cancel_scope.cancel()

    doomed = []
    with (
        contextlib.closing(databases.connect(store, lease=100)) as first,
        contextlib.closing(databases.connect(store, lease=100)) as second,
    ):
        with first.transaction([]):
            ledger._insert(Tx(first, Limits(), 0), "circle", Path("nowhere"))
            add(first, "one")
        async with trio.open_nursery() as nursery:
            with second.transaction([]):
                add(second, "two")
                nursery.start_soon(forget)
                await eventually(store, "SELECT 1 FROM pg_locks WHERE NOT granted")
    assert len(doomed) == 2
