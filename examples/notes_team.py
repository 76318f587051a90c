"""A writer and an editor that work together by notes, until neither has more to say."""

import attrs
import trio

from wryme_actors import load_config, open_supervisor
from wryme_actors.tools import notes

ROLES = {
    "writer": "You write. Send your draft to `editor` in a note, then give the edited text.",
    "editor": "You edit. Answer each draft with one note to `writer` that holds a better text.",
}


async def main() -> None:
    config = load_config()
    roles = [attrs.evolve(config.stations[0], name=name, prompt=ROLES[name]) for name in ROLES]
    others = [station for station in config.stations if station.name not in ROLES]
    async with open_supervisor(
        store=":memory:", shops=config.shops, stations=roles + others, tools=[notes()]
    ) as supervisor:
        team = [await supervisor.window(name, station=name, circle="desk") for name in ROLES]
        feed = supervisor.feed("printed")
        await team[0].ask("Write a slogan for a bakery.")

        # A note wakes its reader. Limits.chain ends an exchange that would go on for ever.
        while replies := await feed.unacknowledged():
            for reply in replies:
                print(f"{reply.window}: {reply.error or reply.text}")
            await feed.ack(replies[-1])
            for window in team:
                await window.idle()


trio.run(main)
