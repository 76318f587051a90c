"""The handles, stated as Protocols.

The local handles and the daemon's client both satisfy these, so code that is typed with them
works on either. The local classes of the same names say what each call does. What makes sense
only in the supervisor's own process, such as `backup` and `statistics`, is left out.
"""

import datetime
from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar, overload

from wryme_actors import (
    ApprovalNeeded,
    DailyUsage,
    Entry,
    Event,
    Image,
    Limits,
    Page,
    Pending,
    Reply,
    Tool,
    WindowInfo,
    Withheld,
)
from wryme_actors.store.items import Busy

__all__ = ["Book", "Events", "Feed", "Supervisor", "Turn", "Window"]

T = TypeVar("T")


class Events(Protocol):
    """The live events that `watch()` gives."""

    def __aiter__(self) -> Self: ...
    async def __anext__(self) -> Event: ...


class Turn(Protocol):
    """The turn that will answer a message."""

    @property
    def window(self) -> str: ...
    @property
    def number(self) -> int: ...
    async def wait(self) -> Reply: ...


class Feed(Protocol):
    """Every ended turn, in order, until it is acknowledged."""

    @property
    def name(self) -> str: ...
    def __aiter__(self) -> Self: ...
    async def __anext__(self) -> Reply: ...
    async def unacknowledged(self, limit: int = 100) -> list[Reply]: ...
    async def ack(self, reply: Reply | int) -> None: ...


class Book(Protocol):
    """The book of a window's circle."""

    async def pages(self) -> list[Page]: ...
    async def find(self, query: str, *, limit: int = 6) -> list[Page]: ...
    async def read(self, topic: str) -> Page | None: ...
    async def thread(self, topic: str) -> str: ...
    async def write(self, page: Page) -> None: ...
    async def delete(self, topic: str) -> bool: ...


class Window(Protocol):
    """One conversation."""

    @property
    def name(self) -> str: ...
    @property
    def book(self) -> Book: ...
    async def say(
        self,
        text: str,
        *,
        key: str | int | None = None,
        images: Iterable[Image] = (),
        busy: Busy = "wait",
        schema: dict[str, Any] | None = None,
    ) -> Turn: ...
    @overload
    async def ask(
        self,
        text: str,
        *,
        key: str | int | None = None,
        images: Iterable[Image] = (),
        busy: Busy = "wait",
    ) -> Reply: ...
    @overload
    async def ask(
        self,
        text: str,
        *,
        into: type[T],
        key: str | int | None = None,
        images: Iterable[Image] = (),
        busy: Busy = "wait",
    ) -> T: ...
    async def deliver(
        self,
        text: str,
        *,
        key: str | int | None = None,
        wake: bool = True,
        after: float | datetime.timedelta | None = None,
        at: datetime.datetime | None = None,
        cron: str | None = None,
        zone: str | None = None,
    ) -> int: ...
    def turn(self, number: int) -> Turn: ...
    async def cancel(self) -> None: ...
    async def idle(self) -> None: ...
    async def retry(self) -> Turn | None: ...
    async def history(self, start: int = 0, *, limit: int | None = None) -> list[Entry]: ...
    def watch(self) -> AbstractAsyncContextManager[Events]: ...
    async def info(self) -> WindowInfo: ...
    async def pending(self) -> list[Pending]: ...
    async def timers(self) -> list[Pending]: ...
    async def cancel_timer(self, id: int) -> bool: ...
    async def approvals(self) -> list[ApprovalNeeded]: ...
    async def approve(self, call_id: str) -> None: ...
    async def deny(self, call_id: str, reason: str = "") -> None: ...
    async def withheld(self) -> list[Withheld]: ...
    async def restore(self, id: int) -> bool: ...
    async def delete(self) -> None: ...


class Supervisor(Protocol):
    """All the windows of one store."""

    @property
    def limits(self) -> Limits: ...
    @property
    def stations(self) -> tuple[str, ...]: ...
    async def window(
        self,
        name: str,
        *,
        station: str | None = None,
        circle: str | None = None,
        tools: Iterable[str | Callable[..., object] | Iterable[Tool]] | None = None,
    ) -> Window: ...
    async def find(self, name: str) -> Window | None: ...
    async def windows(self, start: int = 0, *, limit: int | None = None) -> list[WindowInfo]: ...
    def watch(self) -> AbstractAsyncContextManager[Events]: ...
    def feed(self, name: str) -> Feed: ...
    async def usage(
        self, *, window: str | None = None, day: datetime.date | None = None
    ) -> list[DailyUsage]: ...


if TYPE_CHECKING:
    import wryme_actors

    def _local_handles_conform(local: wryme_actors.Supervisor) -> Supervisor:
        """Every other handle is reached from the supervisor, so mypy checks them all here."""
        return local
