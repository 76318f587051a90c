"""A write that waits for the commit cannot be told from one that did not."""

import pytest

from wryme_actors import Refused
from wryme_actors.store.engine.deferred import Deferrable, insertion

ADD = insertion("claims", ["digest", "node"])
MOVE = Deferrable("claims", ["node"], "UPDATE claims SET node = ?")
READ = "SELECT digest, node FROM claims ORDER BY digest"


async def test_deferred_writes_keep_their_order_and_come_before_a_read_of_their_table(start):
    def write(tx):
        tx.defer(ADD, ["a", 1])
        tx.defer(ADD, ["b", 1])
        tx.defer(MOVE, [2])
        tx.defer(ADD, ["c", 3])
        seen = tx.run(READ)
        tx.defer(ADD, ["d", 4])
        return seen

    async with start() as supervisor:
        assert await supervisor._writer.commit(write) == [("a", 2), ("b", 2), ("c", 3)]
        assert (await supervisor._reader.read(lambda tx: tx.run(READ)))[-1] == ("d", 4)


async def test_an_operation_that_is_refused_leaves_no_deferred_write(start):
    def write(tx):
        tx.defer(ADD, ["a", 1])
        raise Refused("no")

    async with start() as supervisor:
        with pytest.raises(Refused):
            await supervisor._writer.commit(write)
        assert await supervisor._reader.read(lambda tx: tx.run(READ)) == []


async def test_a_message_to_an_idle_window_goes_straight_into_its_history(start, monkeypatch):
    async with start() as supervisor:
        window = await supervisor.window("a")
        await window.ask("one")
        await window.idle()
        database, written = supervisor._runtime.database, []
        many = database.execute_many
        monkeypatch.setattr(
            database, "execute_many", lambda sql, rows: written.append(sql) or many(sql, rows)
        )
        await window.ask("two")
        assert [sql.split()[2] for sql in written if sql.startswith("INSERT")].count("entries") == 2
        assert not any("items" in sql for sql in written)
        assert [entry.text for entry in await window.history()] == ["one", "ok", "two", "ok"]
