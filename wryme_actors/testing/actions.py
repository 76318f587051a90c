"""What a scripted reply is made of."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeAlias

import attrs
import trio

from wryme_actors.testing.request import Request


@attrs.frozen
class Say:
    """Words, in `pieces` deltas. Words with only waits between them are one message."""

    text: str
    pieces: int | None = None


@attrs.frozen
class Think:
    """Reasoning. Only Responses keeps brain and heart apart; the others get them together."""

    brain: str = ""
    heart: str = ""
    encrypted: str = ""


@attrs.frozen
class Call:
    """A tool call. Arguments given as text are sent as they are, so they may be broken."""

    name: str
    arguments: Mapping[str, Any] | str = attrs.field(factory=dict, hash=False)
    id: str | None = None


@attrs.frozen
class Fail:
    """An HTTP error if nothing has been sent yet, or else an error event in the stream."""

    status: int = 500
    message: str = "the scripted shop failed on purpose"
    code: str | None = None
    retry_after: float | str | None = None


@attrs.frozen
class Cut:
    """Drop the connection, with no terminal event."""


@attrs.frozen
class Stall:
    """Send what came before, then wait for the event, or until the client hangs up."""

    until: trio.Event | None = None


@attrs.frozen
class Pause:
    """Send what came before, then sleep. For demos: a test should use `Stall`."""

    seconds: float


@attrs.frozen
class Finish:
    """End the response. Counts that are not given are estimated at four bytes a token."""

    incomplete: bool = False
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int = 0


@attrs.frozen
class Raw:
    """Bytes of the body as they are, such as a recording. No terminal event is added."""

    data: bytes
    status: int = 200


Action: TypeAlias = Say | Think | Call | Fail | Cut | Stall | Pause | Finish | Raw
Reply: TypeAlias = "str | Action | Sequence[Reply] | Callable[[Request], Reply | Awaitable[Reply]]"


async def actions_of(reply: Reply, request: Request) -> list[Action]:
    """Flatten a reply into its actions, calling any callable in it with the request."""
    if isinstance(reply, str):
        return [Say(reply)]
    if isinstance(reply, Action):
        return [reply]
    if isinstance(reply, list | tuple):
        return [action for part in reply for action in await actions_of(part, request)]
    if not callable(reply):
        raise TypeError(f"a reply is text, an action, a list or a callable, not {reply!r}")
    made = reply(request)
    return await actions_of(await made if inspect.isawaitable(made) else made, request)
