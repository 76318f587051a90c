"""A handle on one conversation. It stays good while the window sleeps, and on any node."""

import contextlib
import datetime
import functools
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any, Literal, TypedDict, TypeVar, Unpack, get_args, overload

import attrs

from wryme_actors import checks, telemetry
from wryme_actors.bus.signals import NextChange
from wryme_actors.bus.watchers import Events
from wryme_actors.errors import Refused
from wryme_actors.handles import admission, cancellation, searches
from wryme_actors.handles.book import Book
from wryme_actors.handles.operations import Count, Limit, operation
from wryme_actors.handles.turn import AnyTurn, Turn, reply_of, turn_number
from wryme_actors.history import attachments, sources
from wryme_actors.history.entries import PERSON, Delivery, Entry, Message, Step, Words
from wryme_actors.history.events import ApprovalNeeded
from wryme_actors.history.files import File, Image
from wryme_actors.hooks import HookContext
from wryme_actors.memory.hits import Hit
from wryme_actors.replies import Rating, Reply, SentFile
from wryme_actors.store import settings
from wryme_actors.store.cause import Caller
from wryme_actors.store.engine.database import Tx
from wryme_actors.store.engine.thread import in_thread
from wryme_actors.store.history import entries, feed, ratings, traces
from wryme_actors.store.queue import items, jobs, keys
from wryme_actors.store.queue.items import Busy
from wryme_actors.store.queue.jobs import Job
from wryme_actors.store.queue.queued import Pending
from wryme_actors.store.reader import in_pages
from wryme_actors.store.row import Row
from wryme_actors.store.turns import approvals, edits, erasing, turns, withheld
from wryme_actors.store.turns.approvals import Verdict
from wryme_actors.store.turns.withheld import Withheld
from wryme_actors.store.windows import windows
from wryme_actors.store.windows.windows import WindowInfo
from wryme_actors.timers import When
from wryme_actors.tools.periods import Moment
from wryme_actors.traces import Trace
from wryme_actors.turn import typed_answers
from wryme_actors.turn.runtime import Runtime

T = TypeVar("T")


class Said(TypedDict, total=False):
    """The arguments that `ask` passes on to `say`."""

    key: str | int | None
    images: Iterable[Image]
    busy: Busy
    sender: str | None
    person: str | None
    outside: bool | str
    files: Iterable[File]
    data: Any


class Window:
    """One conversation. Get it from `supervisor.window(name)`."""

    def __init__(self, name: str, win: int, runtime: Runtime) -> None:
        self.name = name
        self.book = Book(win, runtime)
        self._win = win
        self._runtime = runtime
        self._limits = runtime.limits
        self._writer = runtime.writer
        self._reader = runtime.reader

    def __repr__(self) -> str:
        return f"Window({self.name!r})"

    # Input

    @operation("POST", "/say", needs="say")
    async def say(
        self,
        text: str,
        *,
        key: str | int | None = None,
        images: Iterable[Image] = (),
        busy: Busy = "wait",
        schema: dict[str, Any] | None = None,
        sender: str | None = None,
        files: Iterable[File] = (),
        data: Any = None,
        person: str | None = None,
        outside: bool | str = False,
    ) -> Turn:
        """Store a message, and return the turn that answers it. A repeated `key` adds nothing.

        If a turn is running, `busy` says whether to `"wait"` for the next one, `"steer"` this one
        at its next step, or `"interrupt"` it. With a JSON `schema`, the model is asked for an
        answer of that shape, in a turn that the message shares with no other. The model sees who
        the `sender` is. It never sees `data`, which comes back in the reply. `person` is
        the speaker's lasting id, by which they can be forgotten. By default it is the window's.
        A message that holds a stranger's text, as a forward does, is `outside`: see `deliver`.
        """
        if busy not in get_args(Busy):
            raise Refused(f"busy must be one of {', '.join(get_args(Busy))}, not {busy!r}")
        attached: list[Image | File] = [
            *admission.all_of(Image, "images", images, "Image.from_path('cat.png')"),
            *admission.all_of(File, "files", files, "File.from_path('report.pdf')"),
        ]
        key, sender = checks.key(key), checks.person("the sender", sender)
        shape = admission.answer_schema(schema, self._limits)
        data = None if data is None else checks.json_value("data", data, self._limits.message_bytes)
        said = self._words("the message", text, may_be_blank=bool(attached))
        person = checks.person_id(person)
        marks = admission.outside_marks(outside, "a message")
        message = Message(said, (), shape, (), sender, data, person=person, sources=marks)
        if admission.recordings(attached) and (
            first := await self._reader.read_on(self._win, keys.repeated, "say", key)
        ):
            return self._turn(first)  # A repeat must not be paid for, nor fail in an outage.
        if attached:
            transcribe = functools.partial(self._runtime.transcriber.transcript, self._win)
            message = await admission.with_attachments(message, attached, transcribe, self._limits)
        message = await self._admitted(message)
        urls: dict[str, str] = {}
        if attached:
            message, urls = await in_thread(attachments.set_apart, message)
        caller = self._caller_now()
        turn = await self._commit_for_turn(
            lambda tx, row: items.say(tx, row, message, key, busy, urls, caller)
        )
        assert turn
        return turn

    @overload
    async def ask(self, text: str, **said: Unpack[Said]) -> Reply: ...
    @overload
    async def ask(self, text: str, *, into: type[T], **said: Unpack[Said]) -> T: ...
    async def ask(self, text: str, *, into: Any = None, **said: Unpack[Said]) -> Any:
        """`say`, then wait for the reply. Raises `TurnError` if the turn fails or is cancelled.

        With `into`, return an instance of that type, which the model may get wrong at first
        `Limits.corrections` times.
        """
        return await typed_answers.ask(self.say, into, self._limits.corrections, text, **said)

    @operation("POST", "/append", needs="say")
    async def append(
        self,
        text: str,
        *,
        role: Literal["user", "assistant"] = "user",
        sender: str | None = None,
        key: str | int | None = None,
        data: Any = None,
        person: str | None = None,
        at: datetime.datetime | None = None,
        outside: bool | str = False,
    ) -> None:
        """Add words to the history, with no turn and no reply.

        They come after the running turn and the messages that wait, if there are any. `at` is
        when they were said, if that was not just now. The assistant's words are forgotten with the
        `person` whom they answer.
        """
        key, sender = checks.key(key), checks.person("the sender", sender)
        person = checks.person_id(person)
        time = 0.0 if at is None else await self._time_of(at)
        words: Message | Step
        if role == "user":
            kept = checks.json_value("data", data, self._limits.message_bytes)
            said = self._words("the message", text)
            words = await self._admitted(
                Message(said, sender=sender, data=kept, person=person, at=time)
            )
        elif role == "assistant" and sender is None and data is None:
            words = Step(
                (Words(self._words("the text", text)),),
                PERSON,
                at=time,
                sources=sources.person(person),
            )
        else:
            raise Refused('role must be "user" or "assistant"; only a user has a sender or data')
        words = attrs.evolve(
            words, sources=words.sources + admission.outside_marks(outside, "a message")
        )
        await self._writer.commit_on(self._win, items.append, words, key)

    @operation("POST", "/deliver", needs="say")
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
        heartbeat: bool = False,
        replace: bool = False,
        outside: bool | str = False,
    ) -> int:
        """Queue an application event, and return its id once it is stored.

        With one of `after`, `at` and `cron` it is a timer. A schedule, or a time with no zone of
        its own, is read in `zone`, or else in the window's or this machine's. A `heartbeat` that
        is answered with NO_REPLY leaves no mark. With `replace`, it takes the place of the one
        with its `key`. Text that a stranger may have written is `outside`: True, or a name for
        where it comes from.
        """
        if zone is None and (at, cron) != (None, None):
            zone = (await self._reader.read_on(self._win, windows.info)).zone
        when, key = When.of(after, at, cron, zone), checks.key(key)
        if replace and key is None:
            raise Refused("replace needs the key of the timer that is to be set anew")
        said = self._words("the delivery", text)
        is_timer = (after, at, cron) != (None, None, None)
        delivery = Delivery(said, "timer" if is_timer else "event", heartbeat=bool(heartbeat))
        delivery = await self._admitted(
            attrs.evolve(delivery, sources=admission.outside_marks(outside, "an event"))
        )
        deliver = functools.partial(items.deliver, replace=bool(replace), caller=self._caller_now())
        return await self._writer.commit_on(self._win, deliver, delivery, key, bool(wake), when)

    @operation("GET", "/pending", needs="read")
    async def pending(self) -> list[Pending]:
        """The messages, deliveries and timers that have yet to enter history."""
        return await self._reader.pending(self._win)

    async def timers(self) -> list[Pending]:
        """The timers among what is pending."""
        return [item for item in await self.pending() if item.due]

    @operation("DELETE", "/timer", needs="say")
    async def cancel_timer(self, id: int) -> bool:
        """Cancel a timer. Returns False if there is none, or it has fired for the last time."""
        checks.instance("the timer's id", id, int)
        return await self._writer.commit_on(self._win, items.cancel_timer, id)

    @operation("POST", "/timer/fire", needs="say", in_query=["id"])
    async def fire_timer(self, id: int, *, key: str | int | None = None) -> bool:
        """Make a timer due now, once for each `key`. Returns False if there is no such timer."""
        checks.instance("the timer's id", id, int)
        return await self._writer.commit_on(self._win, items.fire_timer, id, checks.key(key))

    @operation("POST", "/withdraw", needs="say")
    async def withdraw(self, id: int) -> bool:
        """Erase something that is `pending`. Returns False if it no longer waits.

        A turn with nothing else to answer ends as cancelled.
        """
        checks.instance("the id", id, int)
        async with self._runtime.eraser.erasing():
            return await self._writer.commit_on(self._win, items.withdraw, id)

    # Turns

    def turn(self, number: int) -> Turn:
        """A handle on a turn by its number, such as one that was kept across a restart."""
        return self._turn(checks.count("a turn's number", number, 1))

    @operation("POST", "/cancel", needs="say")
    async def cancel(self, turn: AnyTurn | None = None) -> None:
        """Cancel the turn that is running or about to begin, and return when it has ended.

        With `turn`, no other turn than that is cancelled. While the store takes no writes, this
        returns when the turn's stream and tools have stopped. Its end is stored once there is room.
        """
        meant = None if turn is None else turn_number(turn, self.name)

        def cancel(tx: Tx, row: Row) -> int | None:
            return items.cancel(tx, row) if meant in (None, row.next_to_run) else None

        await cancellation.cancel(
            self._runtime, self._win, lambda: self._commit_for_turn(cancel), self.turn, meant
        )

    async def idle(self) -> None:
        """Return when no turn is running and nothing that would start one is due."""
        await self._runtime.bus.until(
            self._win, lambda: self._reader.read_on(self._win, turns.idle)
        )
        await self._writer.announced(self._win)

    @operation("POST", "/retry", needs="say")
    async def retry(self) -> Turn | None:
        """Ask again after a failed turn, or revive a broken window. None if neither applies."""
        return await self._commit_for_turn(turns.retry)

    @operation("POST", "/pause", needs="approve")
    async def pause(self) -> None:
        """Begin no turn until `resume`. Input is stored and waits, and a running turn finishes."""
        await self._writer.commit_on(self._win, items.pause, True)

    @operation("POST", "/resume", needs="approve")
    async def resume(self) -> None:
        """Let a paused window take turns again."""
        await self._writer.commit_on(self._win, items.pause, False)

    @operation("POST", "/rate", needs="say")
    async def rate(
        self,
        turn: AnyTurn,
        score: Literal[1, -1] | None,
        comment: str = "",
        *,
        person: str | None = None,
    ) -> None:
        """Give a turn that has ended a thumb up (1) or down (-1). The model never sees it.

        It replaces the turn's earlier rating, and None takes that back. It is in `Reply.rating`.
        """
        if score is not None and (type(score) is not int or score not in (1, -1)):
            raise Refused(f"a score is 1 or -1, not {score!r}")
        number, person = turn_number(turn, self.name), checks.person_id(person)
        if (said := self._words("the comment", comment, may_be_blank=True)).strip():
            said = (await self._admitted(Message(said))).text
        rating = None if score is None else Rating(score, said, person)
        await self._writer.commit_on(self._win, ratings.rate, number, rating)

    @operation("POST", "/window/change", needs="say", id="change_settings")
    async def change(
        self, changes: dict[str, Any], *, seen: dict[str, Any] | None = None
    ) -> WindowInfo:
        """Change some settings, or parts of them such as `"budget.tokens"`. None gives the default.

        `seen` has the values that the caller last saw. If someone else has changed one of those
        since, this is refused. A token needs the right `administer` for any but the station.
        """
        wanted = settings.Changes.of(changes, seen or {}, self._runtime)
        return await self._writer.commit_on(self._win, windows.change, wanted, self._runtime)

    # Calls that wait for a person

    async def approvals(self) -> list[ApprovalNeeded]:
        """The calls that wait for `approve`, `deny` or `resolve`, those of delegates included."""
        return await self._reader.read_on(self._win, approvals.undecided)

    @operation("POST", "/approve", needs="approve")
    async def approve(self, call_id: str, *, by: str | None = None, always: bool = False) -> None:
        """Let a call run. Its result records `by` whom.

        With `always`, its tool is added to the setting `allowed`, and never asks here again.
        """
        await self._decide(call_id, Verdict("approved", "", checks.person("by", by)), bool(always))

    @operation("POST", "/deny", needs="approve")
    async def deny(self, call_id: str, reason: str = "", *, by: str | None = None) -> None:
        """The call is not run, and the model is told so, with the reason."""
        said = self._words("the reason", reason, may_be_blank=True)
        await self._decide(call_id, Verdict("denied", said, checks.person("by", by)))

    @operation("POST", "/resolve", needs="approve")
    async def resolve(
        self, call_id: str, text: str, *, ok: bool = True, by: str | None = None
    ) -> None:
        """Give an external call its result."""
        said, by = self._words("the result", text, may_be_blank=True), checks.person("by", by)
        await self._decide(call_id, Verdict("resolved" if ok else "failed", said, by))

    # Looking

    @operation("GET", "/window", needs="read")
    async def info(self) -> WindowInfo:
        """The window's settings and state."""
        return await self._reader.read_on(self._win, windows.info)

    async def history(self, start: int = 0, *, limit: int | None = None) -> list[Entry]:
        """The stored entries from position `start`, which counts from the end if it is negative."""
        start, limit = checks.instance("start", start, int), checks.limit(limit)
        length = await self._reader.read_on(self._win, entries.length)
        start = max(0, start + length) if start < 0 else start
        stop = min(length, start + limit)
        return await self._reader.entries(self._win, start, stop, attached=True)

    @operation("GET", "/history/search", needs="read", id="search_history")
    async def search(
        self,
        query: str,
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        limit: Limit = 10,
    ) -> list[Hit]:
        """The messages, answers and deliveries that best match a query, which is any text.

        An empty query lists the period from its start. A date stands for its whole day. It is read
        in the window's zone or else in this machine's, and so is a time that has no zone.
        """
        zone = (await self._reader.read_on(self._win, windows.info)).zone
        return await searches.hits(self._runtime, [self._win], zone, query, since, until, limit)

    @operation("GET", "/replies", needs="read")
    async def replies(self, start: Count = 1, *, limit: int | None = None) -> list[Reply]:
        """How each turn ended, from the turn numbered `start`."""
        first = checks.count("start", start)
        found = await in_pages(
            lambda *page: self._reader.read_on(self._win, feed.of_window, first, *page),
            checks.limit(limit),
        )
        return [await self._reader.with_files(reply) for reply in found]

    @contextlib.asynccontextmanager
    async def watch(self) -> AsyncIterator[Events]:
        """The window's live events, for as long as the `async with` block lasts."""
        with self._runtime.watchers.watch(self._win) as events:
            yield events

    @operation("GET", "/trace", needs="read")
    async def trace(self, turn: AnyTurn) -> Trace:
        """A turn's attempts and calls, as far as they are stored."""
        found = await self._reader.read_on(self._win, traces.of_turn, turn_number(turn, self.name))
        return attrs.evolve(found, reply=found.reply and await self._reader.with_files(found.reply))

    @operation("GET", "/request", needs="administer")
    async def request(self, turn: AnyTurn, attempt: int = -1, *, redacted: bool = False) -> bytes:
        """The body of `trace(turn).attempts[attempt]`, as the bytes that were sent.

        Where those cannot be had, `Refused` says why. A body that held a key can be had only
        `redacted`. It shows the station's prompt, so a token needs more than the right to read.
        """
        from wryme_actors.turn.requests import recorder  # Like all of a turn, it is imported late.

        chosen = turn_number(turn, self.name), checks.instance("attempt", attempt, int)
        return await recorder.body_of(self._reader, self._win, *chosen, redacted=redacted)

    @operation("GET", "/jobs", needs="read")
    async def jobs(self) -> list[Job]:
        """The jobs that are running, on any node."""
        return await self._reader.read_on(self._win, jobs.running)

    @operation("GET", "/withheld", needs="read")
    async def withheld(self) -> list[Withheld]:
        """What shops have refused, and requests to them now leave out."""
        return await self._reader.read_on(self._win, withheld.listing)

    # Editing, which first cancels the turn that is running

    @operation("POST", "/answer", needs="approve")
    async def answer(
        self, text: str, *, key: str | int | None = None, files: Iterable[SentFile] = ()
    ) -> Reply:
        """Reply in the model's place, in a turn that moves the waiting input into history.

        The `files` go to the person, among `Reply.files`. The model never sees them.
        """
        said, key = self._words("the answer", text), checks.key(key)
        sent = admission.sendable(
            admission.all_of(SentFile, "files", files, "reply.files[0]"), self._limits
        )
        reply = (
            await self._reader.read_on(self._win, edits.answered, key) if key is not None else None
        )
        reply = reply or await self._edit(lambda tx, row: edits.answer(tx, row, said, sent, key))
        return await self._reader.with_files(reply)

    @operation("POST", "/rewind", needs="say")
    async def rewind(self, turn: AnyTurn) -> None:
        """The model no longer sees that turn and those after it. `history()` still has them."""
        number = turn_number(turn, self.name)
        await self._reader.read_on(self._win, edits.check_turn, number)
        await self._edit(lambda tx, row: edits.rewind(tx, row, number), about=number)

    @operation("POST", "/rewind/undo", needs="say")
    async def undo_rewind(self) -> bool:
        """Bring back what was last rewound. Returns False if anything has been said since."""
        return await self._writer.commit_on(self._win, edits.undo_rewind)

    @operation("POST", "/edit", needs="say")
    async def edit(self, position: Count, text: str, *, key: str | int | None = None) -> Turn:
        """Replace a message's text, and ask it again, ahead of any input that waits.

        The model no longer sees the old message and what followed it. The new one keeps its files,
        its sender and its data. An edit that is refused changes nothing, nor does a repeated `key`.
        """
        position, key = checks.count("position", position), checks.key(key)
        if key is not None and (
            first := await self._reader.read_on(self._win, keys.repeated, "edit", key)
        ):
            return self.turn(first)
        old = await self._reader.read_on(self._win, edits.message_at, position)
        said = self._words("the message", text, may_be_blank=bool(attachments.of(old)))
        if said.strip():
            said = (await self._admitted(Message(said, sender=old.sender))).text
        edited = position, said, key, self._caller_now()
        return self.turn(await self._edit(lambda tx, row: edits.replace_message(tx, row, *edited)))

    @operation("POST", "/clear", needs="say")
    async def clear(self) -> None:
        """The model no longer sees any of the past. Settings, timers and the book stay."""
        await self._edit(edits.clear)

    @operation("POST", "/regenerate", needs="say")
    async def regenerate(self, turn: AnyTurn | None = None) -> Turn:
        """Leave out the answer to the last question, and ask for it again in a new turn.

        With `turn`, this is refused unless that is still the latest.
        """
        meant = None if turn is None else turn_number(turn, self.name)
        await self._reader.read_on(self._win, edits.check_latest, meant)
        return self.turn(await self._edit(lambda tx, row: edits.regenerate(tx, row, meant)))

    @operation("POST", "/restore", needs="administer")
    async def restore(self, id: int) -> bool:
        """Send something that is withheld again. Returns False if nothing has that id."""
        checks.instance("the id", id, int)
        if all(one.id != id for one in await self.withheld()):
            return False
        return await self._writer.commit_on(self._win, withheld.restore, id)

    @operation("POST", "/erase", needs="administer")
    async def erase(self, position: Count) -> None:
        """Destroy one entry's content, and what the store holds that was made from it."""
        position = checks.count("position", position)
        await self._reader.read_on(self._win, erasing.entry_at, position)
        async with self._runtime.eraser.erasing():
            await self._edit(lambda tx, row: erasing.erase(tx, row, position))

    @operation("POST", "/retract", needs="administer")
    async def retract(self, key: str | int) -> bool:
        """Erase the message that was said or appended with this key, even if it still waits.

        Returns False if there is none left. A turn with nothing else to answer ends as cancelled.
        """
        known = checks.instance("the key", checks.key(key), str)
        async with self._runtime.eraser.erasing():
            if await self._writer.commit_on(self._win, items.erase_waiting, known):
                return True
        position = await self._reader.read_on(self._win, edits.position_of, known)
        if position is not None:
            await self.erase(position)
        return position is not None

    # Copying and deleting

    @operation("POST", "/fork", needs="say")
    async def fork(
        self, name: str, *, before: AnyTurn | None = None, at: Count | None = None
    ) -> "Window":
        """A new window with this one's settings, and its history `before` a turn.

        With `at`, it has all that is before the message at that position. By default it has every
        turn that has ended. A running turn goes on undisturbed.
        """
        from wryme_actors.handles import copies  # Few programs need it.

        checks.text("a window's name", name, self._limits.message_bytes)
        number = None if before is None else turn_number(before, self.name)
        if at is not None and before is not None:
            raise Refused("give either before or at")
        position = None if at is None else checks.count("at", at)
        win = await copies.fork(self._runtime, self._win, name, number, position)
        return Window(name, win, self._runtime)

    @operation("GET", "/export", needs="read")
    async def export(self) -> dict[str, Any]:
        """The settings, history, replies and queue, as JSON for `supervisor.import_window`."""
        from wryme_actors.handles import copies  # Few programs need it.

        return await copies.export(self._runtime, self._win)

    @operation("DELETE", "/window", needs="administer")
    async def delete(self, *, usage_as: str | None = None) -> None:
        """Stop its turn, jobs and delegates, and erase all that is stored of it but its usage.

        The usage stays without a name, unless it is to be counted from now on as `usage_as`.
        """
        if usage_as is not None:
            checks.text("usage_as", usage_as, self._limits.message_bytes)
        async with self._runtime.eraser.erasing():
            for win in await self._writer.commit_on(self._win, windows.delete, usage_as):
                if actor := self._runtime.keeper.awake.get(win):
                    await actor.gone.wait()
                await self._runtime.jobs.ended(win)

    # What these share

    def _turn(self, number: int, first_change: NextChange | None = None) -> Turn:
        wait = functools.partial(reply_of, self._runtime, self._win, number, first_change)
        return Turn(self.name, number, wait)

    async def _time_of(self, at: datetime.datetime) -> float:
        """A time with no zone of its own is read in the window's, or else in this machine's."""
        is_naive = checks.instance("at", at, datetime.datetime).tzinfo is None
        if not 1970 < at.year < 9999:
            raise Refused(f"at must be in the years from 1971 to 9998, not in {at.year}")
        return When.of(at=at, zone=(await self.info()).zone if is_naive else None).first(0)

    def _caller_now(self) -> Caller:
        return Caller(telemetry.traceparent(), self._runtime.holder)

    def _words(self, what: str, text: object, *, may_be_blank: bool = False) -> str:
        return checks.words(what, text, self._limits.message_bytes, may_be_blank=may_be_blank)

    async def _admitted(self, entry: admission.Input) -> admission.Input:
        if not (hooks := self._runtime.hooks).has("before_input"):
            return entry
        data = (await self._reader.read_on(self._win, windows.info)).data
        context = HookContext(self.name, data, None, getattr(entry, "sender", None))
        return await admission.admitted(hooks, context, entry, self._limits)

    async def _commit_for_turn(self, operation: Callable[[Tx, Row], int | None]) -> Turn | None:
        """Run an operation that may name a turn. Waiting for that turn then needs no read."""

        def run(tx: Tx, row: Row) -> tuple[int | None, bool]:
            number = operation(tx, row)
            return number, (number or 0) >= row.next_to_run and row.broken is None

        change = self._runtime.bus.next_change(self._win)
        number, unfinished = await self._writer.commit_on(self._win, run)
        if not number:
            return None
        return self._turn(number, change if unfinished else None)

    async def _decide(self, call_id: str, verdict: Verdict, always: bool = False) -> None:
        checks.instance("the call's id", call_id, str)
        await self._writer.commit_on(self._win, approvals.decide, call_id, verdict, always)

    async def _edit(self, edit: Callable[[Tx, Row], T], *, about: int = 0) -> T:
        while True:
            outcome = await self._writer.commit_on(self._win, edits.when_idle, edit, about)
            if isinstance(outcome, edits.Done):
                return outcome.result
            await self.turn(outcome).wait()
