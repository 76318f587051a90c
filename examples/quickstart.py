"""Ask, give the model a tool, and stream a reply. Run it again, and the conversation goes on."""

import datetime

import trio

from wryme_actors import Text, TurnEnded, load_config, open_supervisor, tool


@tool
def days_until(day: datetime.date) -> int:
    """Count the days from today to a date."""
    return (day - datetime.date.today()).days


async def main() -> None:
    config = load_config()
    async with open_supervisor(
        store="quickstart.db", shops=config.shops, stations=config.stations, tools=[days_until]
    ) as supervisor:
        window = await supervisor.window("alice")
        print((await window.ask("How many days are left until 2100-01-01?")).text)

        async with window.watch() as events:
            await window.say("And how many weeks is that?")
            async for event in events:
                match event:
                    case Text(text=text):
                        print(text, end="", flush=True)
                    case TurnEnded(reply=reply):
                        print(reply.error or "")
                        break


trio.run(main)
