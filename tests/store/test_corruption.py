"""One row that cannot be read is named, and spoils only its own window."""

from pathlib import Path

import pytest

from tests.fixtures import query
from wryme_actors import StoreError, WindowBroken

BODIES = ["'private {'", "'[]'", """'{"kind":"private"}'""", """'{"kind":"Message"}'"""]


@pytest.mark.parametrize("body", [*BODIES, "CAST(x'70726976617465ff' AS TEXT)"])
async def test_a_corrupt_entry_is_a_store_error_that_quotes_nothing(start, store, body):
    if body not in BODIES and not isinstance(store, Path):
        pytest.skip("PostgreSQL holds only UTF-8")
    async with start() as supervisor:
        await (await supervisor.window("w")).ask("hello")
    query(store, f"UPDATE entries SET body = {body} WHERE position = 0")
    async with start() as supervisor:
        window = await supervisor.window("w")
        with pytest.raises(StoreError, match="entry is corrupt") as caught:
            await window.history()
        assert "private" not in str(caught.value)
        with pytest.raises(WindowBroken, match="entry is corrupt"):
            await window.ask("again")
        assert (await (await supervisor.window("other")).ask("hello")).text == "ok"
        await window.delete()


@pytest.mark.parametrize(
    ("change", "warnings"),
    [("details = '{'", 1), ("status = 'later'", 1), ("""details = '{"later":1}'""", 0)],
)
async def test_a_reply_that_cannot_be_read_does_not_block_the_feed(start, store, change, warnings):
    async with start() as supervisor:
        window = await supervisor.window("w")
        await window.ask("one")
        query(store, f"UPDATE turns SET {change}")
        second = await window.ask("two")
        first, *rest = await supervisor.feed("bot").unacknowledged()
        assert (first.text, len(first.warnings), rest) == ("ok", warnings, [second])
