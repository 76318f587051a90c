"""Killing the daemon again and again while messages flow, for a bot on any network.

The daemon reaches its network through a proxy, so that a kill can land where it hurts: when the
network has taken a post or handed over messages and the daemon has not yet heard, or just after.
"""

import collections
import contextlib
import json
import random
import re
import subprocess
import sys
from urllib.parse import urlsplit

import trio

from wryme_actors import Message, Status, inspect_store

PER_LIFE = 5
MOMENTS = ("post", "messages", "post", "model")
APP = "from wryme_actors import Limits\nLIMITS = Limits(resumes=100, lease=1)\n"
_POST = re.compile(rb"/sendMessage |/send/m\.room\.message/")
_TAG = re.compile(r"note-\d+")


class Killer:
    def __init__(self, url):
        self.random = random.Random(1)
        self.port = urlsplit(url).port
        self.process = self.moment = None
        self.early = True
        self.unheard = collections.Counter()

    async def reached(self, moment):
        """Kill before what the daemon waits for is passed on, or else a little after."""
        if moment == self.moment:
            self.moment = None
            if self.early:
                self.unheard[moment] += 1
                self.process.kill()
                await self.process.wait()
            else:
                self.nursery.start_soon(self._kill_soon, self.process)

    async def _kill_soon(self, process):
        await trio.sleep(self.random.uniform(0, 0.03))
        process.kill()

    async def answer(self, request):
        await self.reached("model")
        last = max((at for at, line in enumerate(request.lines) if line[0] != "user"), default=0)
        asked = [line[1] for line in request.lines[last:] if line[0] == "user"]
        return " ".join(["re", *_TAG.findall(" ".join(asked))])

    async def relay(self, client):
        posting = False

        async def pump(source, sink):
            nonlocal posting
            with contextlib.suppress(trio.BrokenResourceError):
                async for data in source:
                    if source is client:
                        posting = posting or bool(_POST.search(data))
                    elif posting:
                        posting = False
                        await self.reached("post")
                    elif re.search(rb'"note-\d+"', data):
                        await self.reached("messages")
                    # Answers are asked for uncompressed, so that they can be read here.
                    await sink.send_all(data.replace(b"\r\nAccept-Encoding:", b"\r\nX-Encoding:"))
            nursery.cancel_scope.cancel()

        server = await trio.open_tcp_stream("127.0.0.1", self.port)
        async with server, trio.open_nursery() as nursery:
            nursery.start_soon(pump, client, server)
            nursery.start_soon(pump, server, client)


async def survive(*, kills, folder, store, fake, channel, chats, send, posts):
    """Check that each message is stored once. Returns each chat's replies, and what was posted.

    `send(chat, text)` writes as a person, and `posts(chat)` gives the bot's texts.
    """
    killer = Killer(channel["url"])
    fake.default = killer.answer
    [listener] = await trio.open_tcp_listeners(0, host="127.0.0.1")
    url = f"http://127.0.0.1:{listener.socket.getsockname()[1]}"
    lines = (f"{key} = {json.dumps(value)}" for key, value in (channel | {"url": url}).items())
    (folder / "channels.toml").write_text("\n".join(["[[channel]]", "debounce = 0", *lines]))
    (folder / "shops.toml").write_text(f'[[shop]]\nname = "fake"\nurl = "{fake.url}"\n')
    (folder / "app.py").write_text(APP)
    command = [sys.executable, "-m", "wryme_actors", "serve", "--port=0", "--app=app:LIMITS"]
    command += ["--config", folder, "--store", store, "--log-level=debug"]
    sent = {chat: [] for chat in chats}

    async def start():
        with (folder / "log").open("ab") as log:
            pipes = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            killer.process = await trio.lowlevel.open_process(command, cwd=folder, **pipes)

    async def all_answered():
        assert killer.process.poll() is None, (folder / "log").read_text()
        heard = {chat: _TAG.findall(" ".join(await posts(chat))) for chat in chats}
        return all(set(heard[chat]) == set(sent[chat]) for chat in chats)

    async def write(chat, number):
        sent[chat].append(f"note-{number}")
        await send(chat, f"note-{number}")

    async with trio.open_nursery() as killer.nursery:
        await killer.nursery.start(trio.serve_listeners, killer.relay, [listener])
        try:
            for life in range(kills):
                killer.moment, killer.early = MOMENTS[life % len(MOMENTS)], life % 3 < 2
                await start()
                for number in range(life * PER_LIFE, (life + 1) * PER_LIFE):
                    await write(killer.random.choice(chats), number)
                assert await killer.process.wait() == -9, (folder / "log").read_text()
            await start()
            for number, chat in enumerate(
                chats, kills * PER_LIFE
            ):  # Any repeat comes before these.
                await write(chat, number)
            while not await all_answered():  # noqa: ASYNC110
                await trio.sleep(0.3)
        finally:
            killer.process.kill()
            with trio.CancelScope(shield=True):
                await killer.process.wait()
        killer.nursery.cancel_scope.cancel()

    assert channel["token"].rpartition(":")[2] not in (folder / "log").read_text()
    replies = {}
    async with inspect_store(store) as supervisor:
        for chat in chats:
            window = await supervisor.find(f"{channel['kind']}/{chat}")
            history, ended = await window.history(), await window.replies()
            assert [entry.text for entry in history if isinstance(entry, Message)] == sent[chat]
            assert {reply.status for reply in ended} == {Status.COMPLETED}
            replies[chat] = [reply.text for reply in ended]
    posted = {chat: await posts(chat) for chat in chats}
    counts = [sum(map(len, one.values())) for one in (sent, replies, posted)]
    print("{} messages, {} replies, {} posts;".format(*counts), "unheard:", dict(killer.unheard))
    return replies, posted
