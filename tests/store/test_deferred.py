"""A write that waits for the commit cannot be told from one that did not."""

import pytest

from wryme_actors import Refused
from wryme_actors.store.engine.deferred import deletion, insertion, summing, update

ADD = insertion("claims", ["digest", "node"])
DROP = deletion("claims", "node")
READ = "SELECT digest, node FROM claims ORDER BY digest"


async def test_deferred_writes_keep_their_order_and_come_before_a_read_of_their_table(start):
    def write(tx):
        tx.defer(ADD, ["a", 1])
        tx.defer(ADD, ["b", 2])
        tx.defer(DROP, [1])
        tx.defer(DROP, [3])
        tx.defer(ADD, ["c", 3])
        seen = tx.run(READ)
        tx.defer(ADD, ["d", 4])
        return seen

    async with start() as supervisor:
        assert await supervisor._writer.commit(write) == [("b", 2), ("c", 3)]
        assert (await supervisor._reader.read(lambda tx: tx.run(READ)))[-1] == ("d", 4)


@pytest.mark.parametrize("count", [1, 2, 101, 250])
async def test_any_number_of_rows_is_inserted_summed_and_updated(start, count):
    spend = summing("spent", ["day", "node"], ["tokens", "cost"])
    change = update("windows", ["due", "broken"])

    def write(tx, wins):
        for win in wins:
            tx.defer(ADD, [f"it's {{{win}}} ?", win])
            tx.add(spend, ("day", win), (1, 2))
            tx.add(spend, ("day", 0), (1, 2))
            tx.defer(change, [win + 1e10, None, win])
        return (
            tx.run("SELECT digest FROM claims ORDER BY node"),
            tx.run("SELECT tokens, cost FROM spent ORDER BY node"),
            tx.run("SELECT due, broken FROM windows ORDER BY id"),
        )

    async with start() as supervisor:
        wins = [(await supervisor.window(str(number)))._win for number in range(count)]
        claims, spent, windows = await supervisor._writer.commit(write, wins)
    assert claims == [(f"it's {{{win}}} ?",) for win in wins]
    assert spent == [(count, 2 * count)] + [(1, 2)] * count
    assert windows == [(win + 1e10, None) for win in wins]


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
        write = database.write
        monkeypatch.setattr(
            database, "write", lambda one, rows: written.append(one.table) or write(one, rows)
        )
        await window.ask("two")
        assert written.count("entries") == 2
        assert "items" not in written
        assert [entry.text for entry in await window.history()] == ["one", "ok", "two", "ok"]
