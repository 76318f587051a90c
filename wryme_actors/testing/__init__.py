"""A scripted shop for tests: real SSE over loopback HTTP, in every protocol."""

from wryme_actors.testing.actions import Call, Cut, Fail, Finish, Pause, Raw, Say, Stall, Think
from wryme_actors.testing.from_asyncio import open_shop
from wryme_actors.testing.request import Request
from wryme_actors.testing.shop import ScriptedShop

__all__ = [
    "Call",
    "Cut",
    "Fail",
    "Finish",
    "Pause",
    "Raw",
    "Request",
    "Say",
    "ScriptedShop",
    "Stall",
    "Think",
    "open_shop",
]
