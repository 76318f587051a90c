"""Routes for people in the loop: deciding on calls, and taking a conversation over.

A decision that names nobody under `by` is recorded under the name of its token, if that has one.
"""

import attrs
import trio

from wryme_actors import ApprovalNeeded, Reply, Window
from wryme_actors.daemon.access import Access
from wryme_actors.daemon.route import route
from wryme_actors.daemon.routes.feeds import in_time
from wryme_actors.daemon.routes.parameters import Key, Limit, Seconds, one_key


@route("GET", "/approvals", needs="read")
async def approvals(
    access: Access, window: str | None = None, prefix: str | None = None
) -> list[ApprovalNeeded]:
    """The calls that wait for a person, in one window or in all."""
    if window is None:
        return await access.approvals(prefix=prefix)
    return await (await access.existing(window)).approvals()


@route("POST", "/approve", needs="approve")
async def approve(access: Access, window: str, *, call_id: str, by: str | None = None) -> None:
    """Let a call run."""
    await (await access.existing(window)).approve(call_id, by=_decider(access, by))


@route("POST", "/deny", needs="approve")
async def deny(
    access: Access, window: str, *, call_id: str, reason: str = "", by: str | None = None
) -> None:
    """The call is not run, and the model is told so, with the reason."""
    await (await access.existing(window)).deny(call_id, reason, by=_decider(access, by))


@route("POST", "/resolve", needs="approve")
async def resolve(
    access: Access, window: str, *, call_id: str, text: str, ok: bool = True, by: str | None = None
) -> None:
    """Give an external call its result."""
    await (await access.existing(window)).resolve(call_id, text, ok=ok, by=_decider(access, by))


@route("POST", "/pause", needs="approve")
async def pause(window: Window) -> None:
    """Begin no turn until `/resume`. Input is stored and waits, and a running turn finishes."""
    await window.pause()


@route("POST", "/resume", needs="approve")
async def resume(window: Window) -> None:
    """Let a paused window take turns again."""
    await window.resume()


@route("POST", "/answer", needs="approve")
async def answer(
    window: Window, idempotency_key: Key | None = None, *, text: str, key: str | int | None = None
) -> Reply:
    """Reply as a person. This is a turn that takes in what waits, and asks no model."""
    return await window.answer(text, key=one_key(key, idempotency_key))


@route("GET", "/approvals/feed", needs="read")
async def approval_feed(
    access: Access, name: str, prefix: str | None = None, limit: Limit = 100, wait: Seconds = 0
) -> list[ApprovalNeeded]:
    """The oldest waiting calls that this feed has not acknowledged. Waits up to `wait` for one."""
    calls = access.approval_feed(name, prefix=prefix)
    with trio.move_on_after(wait):
        await anext(calls)
    return await calls.unacknowledged(limit)


@attrs.frozen
class WaitingCall:
    """What tells one waiting call from another."""

    window: str
    turn: int
    call_id: str
    external: bool = False

    @classmethod
    def of(cls, call: ApprovalNeeded) -> "WaitingCall":
        return cls(call.window, call.turn, call.call_id, call.external)


@route("POST", "/approvals/feed", needs="read")
async def approval_news(
    access: Access,
    name: str,
    prefix: str | None = None,
    wait: Seconds = 0,
    *,
    seen: tuple[WaitingCall, ...] = (),
) -> list[ApprovalNeeded]:
    """All of the feed's calls, as soon as one of them is not among those `seen`.

    This lets a reader go on without acknowledging. If none is new within `wait`, it gets none.
    """
    calls, known = access.approval_feed(name, prefix=prefix), set(seen)
    with trio.move_on_after(wait):
        while WaitingCall.of(await anext(calls)) in known:
            pass
    waiting = await calls.unacknowledged(2**62)
    return [] if known.issuperset(map(WaitingCall.of, waiting)) else waiting


@route("POST", "/approvals/ack", needs="say")
async def ack_approval(
    access: Access, name: str, window: str, *, call_id: str, external: bool | None = None
) -> None:
    """Never give this call to this feed again. It still waits for its decision.

    A call may wait for approval, and then for its result. `external` says which is meant.
    """
    for which in (False, True) if external is None else (external,):
        call = ApprovalNeeded(access.within(window), 0, call_id, "", "", which)
        await in_time(access.approval_feed(name).ack(call))


def _decider(access: Access, by: str | None) -> str | None:
    return access.grant.name if by is None and not access.grant.owner else by
