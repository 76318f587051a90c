"""A daemon that tells the model of each new file in a folder, and lets it run jobs on them.

    python examples/folder_daemon.py incoming

Each delivery has a key, so a file is reported once, however often the daemon is restarted.
"""

import hashlib
import signal
import sys
from pathlib import Path

import trio

from wryme_actors import Feed, ToolError, Window, load_config, open_supervisor, tool

FOLDER = Path(sys.argv[1] if sys.argv[1:] else "incoming")


def files() -> dict[str, str]:
    """Each file's name, by a key that changes when the file does."""
    found = {}
    for path in sorted(FOLDER.iterdir()):
        try:
            if path.is_file():
                found[f"{path.name} {path.stat().st_mtime_ns}"] = path.name
        except FileNotFoundError:
            continue
    return found


@tool(background=True)
def checksum(name: str) -> str:
    """Work out the SHA-256 of a file in the folder."""
    if name not in files().values():  # the name is the model's, so it may point anywhere
        raise ToolError(f"There is no file {name!r} in the folder.")
    with (FOLDER / name).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


async def watch(window: Window) -> None:
    before, reported = {}, set()
    while True:
        now = files()
        settled = now.keys() & before.keys()  # and so no longer being written
        for key in sorted(settled - reported):
            await window.deliver(f"New file: {now[key]!r}. Report its checksum.", key=key)
        before, reported = now, settled
        await trio.sleep(0.5)


async def report(feed: Feed) -> None:
    async for reply in feed:
        print(repr(reply.error or reply.text), flush=True)
        await feed.ack(reply)


async def main() -> None:
    config = load_config()
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with (
            open_supervisor(
                store="folder.db", shops=config.shops, stations=config.stations, tools=[checksum]
            ) as supervisor,
            trio.open_nursery() as nursery,
        ):
            nursery.start_soon(watch, await supervisor.window("clerk"))
            nursery.start_soon(report, supervisor.feed("printed"))
            await anext(signals)
            nursery.cancel_scope.cancel()


FOLDER.mkdir(exist_ok=True)
trio.run(main)
