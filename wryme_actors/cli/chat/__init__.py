"""`wryme chat`. Three parts: the terminal, what it shows, and what the user's lines mean."""

import functools
import signal

from wryme_actors.cli.chat.session import Session
from wryme_actors.cli.chat.terminal import open_terminal
from wryme_actors.cli.options import Options
from wryme_actors.cli.running import enter, in_trio, reach, toolkit, until_signal


@in_trio
async def converse(given: Options) -> int:
    """Returns the exit status."""

    async def work() -> None:
        tools = functools.partial(toolkit, given, with_shell=True)
        async with reach(given, tools=tools) as supervisor:
            window = await enter(supervisor, given.named(), given.station)
            async with open_terminal(remember=given.store != ":memory:") as terminal:
                await Session(supervisor, terminal, window, trusting=given.yes).run()

    caught = await until_signal(work, signal.SIGTERM, signal.SIGHUP)
    return caught and 128 + caught
