"""What the history writer tells the other actors."""

from tests.fixtures import until
from wryme_actors import Delivered, TurnEnded


async def test_one_big_commit_does_not_cut_off_a_watcher_that_keeps_up(start):
    async with start(watcher_events=32) as supervisor:
        window = await supervisor.window("alice")
        for number in range(100):
            await window.deliver(str(number), wake=False)
        async with window.watch() as events:
            await window.say("What is new?")
            for number in range(100):
                await until(events, Delivered, text=str(number))
            await until(events, TurnEnded)
