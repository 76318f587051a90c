"""A bot with every feature on: a daemon, a channel, webhooks and quiet feeds."""

import base64
import contextlib
import functools

import attrs
import httpx
import trio

from tests.console.served import Model, consult, launch
from wryme_actors import Limits, Station, open_supervisor, tools
from wryme_actors.daemon import serve
from wryme_actors.daemon.channels import Channel, Incoming, Network, run_channels
from wryme_actors.daemon.client import connect
from wryme_actors.daemon.webhooks import Webhooks, config
from wryme_actors.testing import open_shop

SECRET = "whsec_" + base64.b64encode(b"only for the benchmark..").decode()
_QUIET_FEEDS = 10


@attrs.frozen
class Bot:
    local: object
    remote: object
    http: httpx.AsyncClient
    to_pager: trio.MemorySendChannel
    from_pager: trio.MemoryReceiveChannel


def _pager(heard, posted):
    class Pager(Network):
        kind, needs_token = "pager", False

        async def connect(self):
            return "bot"

        async def receive(self, cursor):
            chat, text = await heard.receive()
            return [Incoming(chat=chat, id=text, user="ann", text=text)], None

        def render(self, markdown):
            return [{"text": markdown}]

        async def post(self, chat, part, id, thread):
            await posted.send(part)

    return Channel(network=Pager, url="http://127.0.0.1:9", allow=["ann"], debounce=0)


@contextlib.asynccontextmanager
async def running(store, folder):
    to_pager, heard = trio.open_memory_channel(10)
    posted, from_pager = trio.open_memory_channel(10)
    webhooks = Webhooks(
        (config.Incoming(name="in", window="hooks/in", signature="standard", secret=SECRET),),
        (config.Outgoing(name="out", url="http://127.0.0.1:9/", secret=SECRET, prefix="quiet/"),),
    )
    kit = [tools.book(), tools.recall(), tools.reminders(), tools.notes(), tools.files(folder)]
    found = []
    async with (
        open_shop(default=Model().reply, record=False) as shop,
        open_supervisor(
            store=store,
            shops=[shop.shop(protocol="chat-completions")],
            stations=[Station(name="main", price={"input": 1, "output": 2})],
            tools=[launch, consult, *kit],
            limits=Limits(drain=0, retries=0),
        ) as local,
        trio.open_nursery() as nursery,
    ):
        options = {"store": store, "port": 0, "webhooks": webhooks}
        await nursery.start(
            functools.partial(serve, local, ready=lambda *at: found.extend(at), **options)
        )
        await nursery.start(run_channels, local, [_pager(heard, posted)])
        for number in range(_QUIET_FEEDS):
            feed = local.feed("quiet", prefix=f"quiet {number}/")
            await feed.unacknowledged()
            nursery.start_soon(anext, feed)
        headers = {"Authorization": f"Bearer {found[1].read_text().strip()}"}
        plain = {"timeout": None, "trust_env": False, "verify": False}
        async with (
            connect(store) as remote,
            httpx.AsyncClient(base_url=found[0], headers=headers, **plain) as http,
        ):
            yield Bot(local, remote, http, to_pager, from_pager)
        nursery.cancel_scope.cancel()
