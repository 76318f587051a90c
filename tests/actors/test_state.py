import pytest

from wryme_actors import Refused


async def test_state_outlives_a_restart_and_keeps_names_apart(start):
    async with start() as supervisor:
        cursors = supervisor.state("cursors")
        await cursors.set("a\0'", {"offset": 1})
        await cursors.set("a\0'", {"offset": 2})
        await supervisor.state("other").set("b", [])
    async with start() as supervisor:
        cursors = supervisor.state("cursors")
        assert await cursors.items() == {"a\0'": {"offset": 2}}
        assert await cursors.get("b") is None
        assert [await cursors.delete("a\0'"), await cursors.delete("a\0'")] == [True, False]


async def test_state_takes_only_json(start):
    async with start() as supervisor:
        with pytest.raises(Refused, match="plain JSON"):
            await supervisor.state("s").set("k", {1, 2})
