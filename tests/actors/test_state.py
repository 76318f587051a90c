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


async def test_a_tiny_limit_on_messages_leaves_room_for_state(start):
    async with start(message_bytes=4) as supervisor:
        await supervisor.state("a longer name").set("a longer key", "a longer value")
        assert await supervisor.state("a longer name").items() == {"a longer key": "a longer value"}
