"""The tokens of a store, beside the daemon's own.

- A token is shown once, when it is made. The store keeps only its SHA-256 digest, which is also
  its id. A token is 256 random bits, so a slow hash would add nothing.
- Nothing is cached: each request reads its grant, so every node sees a change at once.
- A token is good until it is revoked or expires, and a visitor's only while its maker's is good.
  `tend` later deletes those that have ended, and with them their timers.
- Visitors are many, so their tokens are kept apart. Only the list of all tokens reads them all.
- Work that is `held` under a token is cancelled when the token ends: at once if it expires or is
  revoked here, and otherwise when `tend` next looks.
"""

import contextlib
import datetime
import hashlib
import json
import re
import secrets
from collections.abc import Iterable, Iterator
from typing import Annotated

import trio
from msgspec import Meta, structs

from wryme_actors import Refused, Stopped, StoreError, Supervisor, Window, checks
from wryme_actors.daemon.auth.grants import CONFINED_TOOLS, RIGHTS, Grant
from wryme_actors.daemon.http import shapes
from wryme_actors.handles.operations import Right, operation
from wryme_actors.handles.state import State
from wryme_actors.store.queue import state

MARK = "wryme_"  # begins each token, so that people and secret scanners can recognise one
VISITOR_MARK = "wryme_visitor_"

_VISITOR_ID = "visitor "
_NAME = re.compile(r"\w[\w.@/:-]{0,99}")
_LONGEST_LIFE = 10**9  # seconds; a date must be able to hold the end of it
_SWEEP_EVERY = 60  # times `Limits.revocation_delay`

Lifetime = Annotated[float, Meta(gt=0, le=_LONGEST_LIFE)]


def id_of(token: str) -> str:
    digest = hashlib.sha256(token.encode(errors="surrogatepass")).hexdigest()
    return _VISITOR_ID + digest if token.startswith(VISITOR_MARK) else digest


class Tokens:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._ordinary = supervisor.state("wryme.tokens")
        self._visitors = supervisor.state("wryme.visitors")
        self._limits = supervisor.limits
        self._held: dict[trio.CancelScope, tuple[str, str | None]] = {}  # a token, and its maker

    @operation("POST", "/tokens", needs="say", id="create_token")
    async def create(
        self,
        name: str,
        *,
        prefix: str = "",
        rights: Iterable[Right] = ("read", "say"),
        tools: Iterable[str] = (),
        expires: Lifetime | None = None,
        visitor: str | None = None,
    ) -> str:
        """Make a token and return it. It cannot be read again. It `expires` in so many seconds.

        It may give its windows the book, notes and reminders, and `tools` besides. With neither
        a prefix nor `tools`, it may give them any tool.

        A `visitor`'s token is for one person's chat in the window of that name. It always expires,
        and several may share a name.
        """
        grant = self.draft(name, prefix, rights, tools, expires, visitor)
        if visitor is not None:
            return await self.admit(grant, await self._supervisor.find(visitor))
        existing = await self._sweep(self._ordinary)
        if any(grant.name == name for grant in existing.values()):
            raise Refused(f"there is already a token named {name!r}; revoke it, or name another")
        if len(existing) >= (most := self._limits.access_tokens):
            raise Refused(f"the store has its most of {most} tokens (Limits.access_tokens)")
        token = MARK + secrets.token_urlsafe(32)
        await self._ordinary.set(id_of(token), json.loads(shapes.encode(grant)))
        return token

    def draft(
        self,
        name: str,
        prefix: str,
        rights: Iterable[Right],
        tools: Iterable[str],
        expires: float | None,
        visitor: str | None,
    ) -> Grant:
        """The grant that `create`'s arguments ask for, if they are good."""
        wanted, tools, now = set(rights), tuple(tools), datetime.datetime.now(datetime.UTC)
        if not _NAME.fullmatch(name):
            raise Refused(f"a token's name is 1 to 100 letters, digits and _.@/:-, not {name!r}")
        if not wanted or not wanted.issubset(RIGHTS):
            raise Refused(f"a token needs one or more of the rights {', '.join(RIGHTS)}")
        if expires is not None and not 0 < checks.seconds("expires", expires) <= _LONGEST_LIFE:
            raise Refused(f"expires must be over 0 seconds and at most {_LONGEST_LIFE}")
        if visitor is not None:
            if prefix or tools or not wanted <= {"read", "say"}:
                raise Refused(
                    "a visitor's token has one window and the rights read and say at most; it takes"
                    " no prefix, and its tools are the window's"
                )
            expires = expires or min(self._limits.visitor_lifetime, _LONGEST_LIFE)
        return Grant(
            name=name,
            prefix=prefix,
            rights=tuple(right for right in RIGHTS if right in wanted),
            tools=(*CONFINED_TOOLS, *tools) if prefix or tools else ("*",),
            created=now,
            expires=None if expires is None else now + datetime.timedelta(seconds=expires),
            visitor=visitor,
        )

    async def admit(self, grant: Grant, window: Window | None) -> str:
        """Make a visitor's token. It is deleted with its window, if there is one yet."""
        token = VISITOR_MARK + secrets.token_urlsafe(32)
        await self._visitors.set(id_of(token), json.loads(shapes.encode(grant)), window=window)
        await self._named(grant.name).set(id_of(token), grant.maker, window=window)
        return token

    @operation("GET", "/tokens", needs="administer", id="list_tokens")
    async def grants(self) -> list[Grant]:
        """What each token that is still good may do, by its name."""
        ordinary = _good(await _read_all(self._ordinary))
        visitors = _good(await _read_all(self._visitors), ordinary)
        return sorted([*ordinary.values(), *visitors.values()], key=lambda grant: grant.name)

    async def find(self, id: str) -> Grant | None:
        """The grant of a token that is still good."""
        grant: Grant | None = shapes.structure(await self._home(id).get(id), Grant | None)
        if not grant or grant.seconds_left <= 0:
            return None
        return grant if grant.maker is None or await self.find(grant.maker) else None

    def supervisor_for(self, id: str) -> Supervisor:
        """A handle through which every timer that is set ends with this token."""
        holder = state.holder(self._home(id).name, id)
        return Supervisor(structs.replace(self._supervisor._runtime, holder=holder))

    @operation("DELETE", "/tokens", needs="say", id="revoke_token")
    async def revoke(self, name: str) -> bool:
        """Revoke the tokens of a name, and end their requests, timers and visitors.

        Returns False if there is none.
        """
        # Two that were made at the same moment may share a name.
        ids = [id for id, grant in (await self._ordinary.items()).items() if grant["name"] == name]
        for id in ids:
            await self._delete(id, name)
        return await self.revoke_visitors(name) or bool(ids)

    async def revoke_visitors(self, name: str, maker: str | None = None) -> bool:
        """With a `maker`, only those that this token made are revoked."""
        ids = [id for id, by in (await self._named(name).items()).items() if maker in (None, by)]
        for id in ids:
            await self._delete(id, name)
        return bool(ids)

    @contextlib.contextmanager
    def held(self, id: str, grant: Grant) -> Iterator[trio.CancelScope]:
        """A block that is cancelled when the token ends."""
        with trio.move_on_after(max(0, grant.seconds_left)) as scope:
            self._held[scope] = id, grant.maker
            try:
                yield scope
            finally:
                del self._held[scope]

    async def tend(self) -> None:
        """Notice revocations on other nodes, and delete the tokens that have ended, for ever."""

        async def sweep() -> None:
            while True:
                with contextlib.suppress(StoreError, Stopped):
                    await self._sweep(self._visitors)
                await trio.sleep(_SWEEP_EVERY * self._limits.revocation_delay)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(sweep)
            while True:
                await trio.sleep(self._limits.revocation_delay)
                with contextlib.suppress(StoreError, Stopped):
                    for id in {id for ids in self._held.values() for id in ids if id}:
                        if await self._home(id).get(id) is None:
                            self._cancel_work(id)

    async def _sweep(self, home: State) -> dict[str, Grant]:
        """Delete the tokens that have ended, and return the others."""
        found = await _read_all(home)
        # The makers are read last, since a visitor is newer than its maker.
        good = _good(found, await self._sweep(self._ordinary) if home is self._visitors else ())
        for id in found.keys() - good.keys():
            await self._delete(id, found[id].name)
        return good

    async def _delete(self, id: str, name: str) -> None:
        await self._home(id).delete(id)
        self._cancel_work(id)
        if self._home(id) is self._visitors:
            await self._named(name).delete(id)

    def _home(self, id: str) -> State:
        return self._visitors if id.startswith(_VISITOR_ID) else self._ordinary

    def _named(self, name: str) -> State:
        """The makers of the visitors' tokens that have this name, by those tokens' ids."""
        return self._supervisor.state(f"wryme.visitors/{name[:200]}")

    def _cancel_work(self, id: str) -> None:
        for scope, holders in self._held.items():
            if id in holders:
                scope.cancel()


async def _read_all(home: State) -> dict[str, Grant]:
    found = {}
    for id, stored in (await home.items()).items():
        found[id] = shapes.structure(stored, Grant)
        if not len(found) % 100:  # There may be very many, and requests must not wait for them.
            await trio.lowlevel.checkpoint()
    return found


def _good(grants: dict[str, Grant], makers: Iterable[str] = ()) -> dict[str, Grant]:
    known = {None, *makers}
    return {id: one for id, one in grants.items() if one.seconds_left > 0 and one.maker in known}
