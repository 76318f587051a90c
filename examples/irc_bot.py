"""An IRC bot with a window for each channel. It answers lines that start with "NICK:".

    python examples/irc_bot.py irc.example.org 6697 wryme '#tea' '#cake' --tls

All that it says comes from the durable feed, so a reminder is posted just like an answer. A reply
is acknowledged only once the server has it: a crash may repeat one, and never loses one. The bot
exits when the server hangs up or refuses something, so run it under a service manager.
"""

import argparse
import re
import sys
from collections.abc import AsyncIterator

import attrs
import trio

from wryme_actors import Supervisor, load_config, open_supervisor
from wryme_actors.tools import book, reminders

MESSAGE = re.compile(r"(?::(?P<nick>[^! ]*)\S* )?(?P<command>\S*) ?(?P<rest>.*)", re.DOTALL)
# Up to 350 bytes, ended between words or else between characters. A line has 512 at most, and the
# server puts our address and the channel in front.
PIECE = re.compile(rb"\S.{0,349}(?!\S)|\S.{0,349}(?![\x80-\xbf])")


def pieces(text: str) -> list[str]:
    """Text as IRC lines. A line break would start a command, and control characters are CTCP."""
    lines = (re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line) for line in text.splitlines())
    return [piece.decode() for line in lines for piece in PIECE.findall(line.encode())]


@attrs.define
class Bot:
    supervisor: Supervisor
    stream: trio.abc.Stream
    nick: str
    channels: list[str]
    sending: trio.Lock = attrs.Factory(trio.Lock)
    ponged: trio.Event = attrs.Factory(trio.Event)

    async def send(self, line: str) -> None:
        async with self.sending:
            await self.stream.send_all(f"{line}\r\n".encode())

    async def send_surely(self, line: str) -> None:
        """A server works in order, so its PONG says that it has the line. This paces us too."""
        self.ponged = trio.Event()
        await self.send(f"{line}\r\nPING :sure")
        await self.ponged.wait()

    async def lines(self) -> AsyncIterator[str]:
        rest = b""
        async for data in self.stream:
            *whole, rest = (rest + data).split(b"\r\n")
            for line in whole:
                yield line.decode(errors="replace")

    async def run(self) -> str:
        """Returns why it has ended."""
        why = "the server hung up"
        await self.send(f"NICK {self.nick}\r\nUSER {self.nick} 0 * :wryme-actors")
        async with trio.open_nursery() as nursery:
            async for line in self.lines():
                nick, command, rest = MESSAGE.match(line).groups()
                if command == "001":
                    nursery.start_soon(self.post)
                elif command == "PING":
                    await self.send(f"PONG {rest}")
                elif command == "PONG":
                    self.ponged.set()
                elif command == "PRIVMSG":
                    await self.hear(nick, *rest.split(" ", 1))
                elif re.fullmatch(r"ERROR|4\d\d", command) and command != "422":  # 422: no MOTD
                    why = f"the server said {line!r}"
                    break
            nursery.cancel_scope.cancel()
        return why

    async def hear(self, nick: str, channel: str, text: str) -> None:
        to_us = re.match(rf":?{re.escape(self.nick)}[:,] *(\S.*)", text, re.IGNORECASE)
        if to_us and channel.lower() in self.channels:
            window = await self.supervisor.window(channel.lower())
            await window.say(f"<{nick}> {to_us[1]}")

    async def post(self) -> None:
        for channel in self.channels:
            await self.send_surely(f"JOIN {channel}")
        feed = self.supervisor.feed("irc")
        async for reply in feed:
            if reply.error:
                print(f"{reply.window}: {reply.error!r}", file=sys.stderr)
            if reply.window in self.channels:
                for piece in pieces("(I could not answer.)" if reply.error else reply.text):
                    await self.send_surely(f"PRIVMSG {reply.window} :{piece}")
            await feed.ack(reply)


async def main(options: argparse.Namespace) -> str:
    config = load_config()
    connect = trio.open_ssl_over_tcp_stream if options.tls else trio.open_tcp_stream
    async with (
        open_supervisor(
            store="irc_bot.db",
            shops=config.shops,
            # A prod that comes as a delivery leaves the prompt, and so the shop's cache, as it is.
            stations=[attrs.evolve(station, prod="delivery") for station in config.stations],
            tools=[book(), reminders()],
        ) as supervisor,
        await connect(options.host, options.port) as stream,
    ):
        return await Bot(supervisor, stream, options.nick, options.channels).run()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="An IRC bot with a window for each channel.")
    parser.add_argument("host")
    parser.add_argument("port", type=int)
    parser.add_argument("nick")
    parser.add_argument("channels", nargs="+", type=str.lower)
    parser.add_argument("--tls", action="store_true")
    try:
        sys.exit(trio.run(main, parser.parse_args()))
    except* (OSError, trio.BrokenResourceError) as errors:
        sys.exit(f"the connection failed: {errors.exceptions[0]}")
    except* KeyboardInterrupt:
        pass
