"""A handle on one conversation. It stays good while the window sleeps, and on any node."""

import contextlib
import datetime
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any, TypeVar, get_args, overload

import trio

from wryme_actors.bus.watchers import Events
from wryme_actors.errors import Refused
from wryme_actors.handles import asking, cancelling, checks
from wryme_actors.handles.book import Book
from wryme_actors.handles.runtime import Runtime
from wryme_actors.handles.turn import Turn
from wryme_actors.history import attachments
from wryme_actors.history.entries import Delivery, Entry, File, Image, Message
from wryme_actors.history.events import ApprovalNeeded
from wryme_actors.replies import Reply
from wryme_actors.store import approvals, entries, items, turns, windows, withholding
from wryme_actors.store.approvals import Verdict
from wryme_actors.store.database import Tx
from wryme_actors.store.items import Busy, Pending
from wryme_actors.store.row import Row
from wryme_actors.store.when import When
from wryme_actors.store.windows import WindowInfo
from wryme_actors.store.withholding import Withheld

T = TypeVar("T")


class Window:
    def __init__(self, name: str, win: int, runtime: Runtime) -> None:
        self.name = name
        self.book = Book(
            win, runtime.writer, runtime.reader, runtime.eraser, runtime.limits.thread_chars
        )
        self._win = win
        self._runtime = runtime
        self._limits = runtime.limits
        self._writer = runtime.writer
        self._reader = runtime.reader

    def __repr__(self) -> str:
        return f"Window({self.name!r})"

    async def say(
        self,
        text: str,
        *,
        key: str | int | None = None,
        images: Iterable[Image] = (),
        files: Iterable[File] = (),
        sender: str | None = None,
        busy: Busy = "wait",
        schema: dict[str, Any] | None = None,
    ) -> Turn:
        """Return once the message is stored. A repeated `key` returns the first one's turn.

        If a turn is running, `busy` says whether to `"wait"` for the next one, `"steer"` this one
        at its next step, or `"interrupt"` it. With a JSON `schema`, the model is asked for an
        answer of that shape, in a turn that the message shares with no other.
        """
        if busy not in get_args(Busy):
            raise Refused(f"busy must be one of {', '.join(get_args(Busy))}, not {busy!r}")
        shown = tuple(images) if isinstance(images, Iterable) else None
        if shown is None or not all(isinstance(image, Image) for image in shown):
            raise Refused("images must be a list of Image, such as [Image.from_path('cat.png')]")
        given = tuple(files) if isinstance(files, Iterable) else None
        if given is None or not all(isinstance(file, File) for file in given):
            raise Refused("files must be a list of File, such as [File.from_path('report.pdf')]")
        shown, given = attachments.split([*shown, *given])
        most = self._limits.image_bytes
        if sum(len(one.url) for one in shown + given) > most:
            raise Refused(f"the images and files have over {most} bytes (Limits.image_bytes)")
        if sender is not None:
            sender = checks.words("the sender", sender, self._limits.message_bytes)
        said = checks.words(
            "the message", text, self._limits.message_bytes, may_be_blank=bool(shown or given)
        )
        shape = checks.json_object("the schema", schema, self._limits.message_bytes)
        message = Message(said, shown, shape, given, sender)
        key, urls = checks.key(key), dict[str, str]()
        if shown or given:  # Hashing many megabytes would stall the event loop.
            message, urls = await trio.to_thread.run_sync(
                attachments.set_apart, message, limiter=trio.CapacityLimiter(1)
            )
        turn = await self._commit_for_turn(
            lambda tx, row: items.say(tx, row, message, key, busy, urls)
        )
        assert turn
        return turn

    @overload
    async def ask(
        self,
        text: str,
        *,
        key: str | int | None = None,
        images: Iterable[Image] = (),
        files: Iterable[File] = (),
        sender: str | None = None,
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
        files: Iterable[File] = (),
        sender: str | None = None,
        busy: Busy = "wait",
    ) -> T: ...
    async def ask(
        self,
        text: str,
        *,
        into: type[T] | None = None,
        key: str | int | None = None,
        images: Iterable[Image] = (),
        files: Iterable[File] = (),
        sender: str | None = None,
        busy: Busy = "wait",
    ) -> Reply | T:
        """`say`, then wait. Raises `TurnError` if the turn fails or is cancelled.

        With `into`, return an instance of that type, which the model may get wrong at first
        `Limits.corrections` times.
        """
        first, most = {"files": files, "sender": sender}, self._limits.corrections
        return await asking.ask(self.say, into, most, text, key, images, busy, **first)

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
    ) -> int:
        """Queue an application event, and return its id once it is stored.

        With one of `after`, `at` and `cron` it is a timer. A schedule, or a time with no zone of
        its own, is read in `zone`, or else in this machine's.
        """
        when = When.of(after, at, cron, zone)
        said = checks.words("the delivery", text, self._limits.message_bytes)
        delivery = Delivery(said, "event" if (after, at, cron) == (None, None, None) else "timer")
        return await self._writer.commit_on(
            self._win, items.deliver, delivery, checks.key(key), bool(wake), when
        )

    def turn(self, number: int) -> Turn:
        """A handle on a turn by its number, such as one that was kept across a restart."""
        return Turn(self.name, checks.count("a turn's number", number, 1), self._win, self._runtime)

    async def cancel(self) -> None:
        """Cancel the running turn, if there is one, and return when it has ended.

        While the store takes no writes, this returns when the turn's stream and tools have stopped.
        Its end is stored once there is room.
        """
        await cancelling.cancel(
            self._runtime, self._win, lambda: self._commit_for_turn(items.cancel), self.turn
        )

    async def idle(self) -> None:
        """Return when no turn is running and nothing that would start one is due."""
        await self._runtime.bus.until(
            self._win, lambda: self._reader.read_on(self._win, turns.idle)
        )
        await self._writer.announced(self._win)

    async def retry(self) -> Turn | None:
        """Answer what the last turn left if it failed, or revive a broken window."""
        return await self._commit_for_turn(turns.retry)

    async def history(self, start: int = 0, *, limit: int | None = None) -> list[Entry]:
        """The stored entries from position `start`, which counts from the end if it is negative."""
        start, limit = checks.instance("start", start, int), checks.limit(limit)
        length = await self._reader.read_on(self._win, entries.length)
        start = max(0, start + length) if start < 0 else start
        stop = min(length, start + limit)
        return await self._reader.entries(self._win, start, stop, attached=True)

    @contextlib.asynccontextmanager
    async def watch(self) -> AsyncIterator[Events]:
        with self._runtime.watchers.watch(self._win) as events:
            yield events

    async def info(self) -> WindowInfo:
        return await self._reader.read_on(self._win, windows.info)

    async def pending(self) -> list[Pending]:
        """The messages, deliveries and timers that have yet to enter history."""
        return await self._reader.pending(self._win)

    async def timers(self) -> list[Pending]:
        return [item for item in await self.pending() if item.due]

    async def cancel_timer(self, id: int) -> bool:
        """Returns False if there is no such timer, or it has fired for the last time."""
        checks.instance("the timer's id", id, int)
        return await self._writer.commit_on(self._win, items.cancel_timer, id)

    async def approvals(self) -> list[ApprovalNeeded]:
        """The calls that wait for `approve` or `deny`."""
        return await self._reader.read_on(self._win, approvals.undecided)

    async def approve(self, call_id: str) -> None:
        await self._decide(call_id, Verdict(True))

    async def deny(self, call_id: str, reason: str = "") -> None:
        """The call is not run, and the model is told so, with the reason."""
        said = checks.words("the reason", reason, self._limits.message_bytes, may_be_blank=True)
        await self._decide(call_id, Verdict(False, said))

    async def withheld(self) -> list[Withheld]:
        """What shops have refused, and requests to them now leave out."""
        return await self._reader.read_on(self._win, withholding.listing)

    async def restore(self, id: int) -> bool:
        """Send something that is withheld again. Returns False if nothing has that id."""
        checks.instance("the id", id, int)
        if all(one.id != id for one in await self.withheld()):
            return False
        return await self._writer.commit_on(self._win, withholding.restore, id)

    async def delete(self) -> None:
        """Stop the window's turn and jobs, and erase all that is stored of it but its usage."""
        async with self._runtime.eraser.erasing():
            await self._writer.commit_on(self._win, windows.delete)
            if actor := self._runtime.keeper.awake.get(self._win):
                await actor.gone.wait()
            await self._runtime.jobs.ended(self._win)

    async def _decide(self, call_id: str, verdict: Verdict) -> None:
        checks.instance("the call's id", call_id, str)
        await self._writer.commit_on(self._win, approvals.decide, call_id, verdict)

    async def _commit_for_turn(self, operation: Callable[[Tx, Row], int | None]) -> Turn | None:
        """Run an operation that may name a turn. Waiting for that turn then needs no read."""

        def run(tx: Tx, row: Row) -> tuple[int | None, bool]:
            number = operation(tx, row)
            return number, (number or 0) >= row.next_to_run and row.broken is None

        change = self._runtime.bus.next_change(self._win)
        number, unfinished = await self._writer.commit_on(self._win, run)
        if not number:
            return None
        return Turn(self.name, number, self._win, self._runtime, change if unfinished else None)
