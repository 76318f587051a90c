"""A window's states, and the moves between them.

A window's state is one row of the table `windows`. An operation changes the row in memory, and its
transaction saves it once. Only this module assigns to a field, and it does no I/O: an operation
finds out what a move needs to know, makes the move, and tells the actors.

                  begin_turn                    take_over(node)
        idle   --------------->   running    ------------------->   running
               <---------------   (no owner) <-------------------   (owned)
                   end_turn                   release, break_down

A node begins a turn and takes it over in one transaction, and ends it in another. So a turn is seen
without an owner only after a stop or a crash, and it is then resumed. Apart from all that, a window
may be *paused*, when it begins no turn, or *broken*, when no node runs it. A *draft* is a fork or
an import that is not yet whole. It belongs to the node that fills it, and takes no turns.

These invariants hold whenever a transaction commits. `tests/store/test_any_moves.py` checks them.

1. Turns are numbered from 1 to `turns`. Each has exactly one reply, except one that is `running`.
2. Only a running turn has an `owner`, is `waiting`, or has warnings or calls to approve. It has no
   `retry_at`. Only its owner writes for it (see `Tx.fence`), and a broken window has no owner.
3. `due` is None while the window has an owner or is broken. Otherwise it is 0 for a running turn.
   For an idle window it is the earlier of `retry_at` and the first item that wakes it, put off
   until `hold`, and None if it is paused. A cancelled turn waits for neither a hold nor a pause.
4. A message in the queue has the number of a turn that has not ended, and that turn will take it.
5. No turn after `next_to_run` is `cancelled`. An edit waits (`editing`) only for a cancelled turn.
6. `exposure` is empty only if no entry that the model can see has a mark of outside text.
7. `backlog` counts the items in the queue, and `length` the entries of the history. `start` is
   where `history.standing.first_sent` says that requests begin, and `filed` is at most `length`.
"""

import functools
import hashlib
import json
import os
from collections.abc import Sequence

import attrs
from msgspec import Struct, structs

from wryme_actors import backoff
from wryme_actors.config.limits import Limits
from wryme_actors.history.entries import Delivery, Entry
from wryme_actors.history.sources import Sources, joined, marks, people, person
from wryme_actors.memory.pages import PROD_BYTES, PROD_ROWS
from wryme_actors.replies import Status
from wryme_actors.store import schema
from wryme_actors.store.cause import Caller, Cause, read_sources
from wryme_actors.store.settings import Kept

_EDITOR_WAIT = 2.0  # An edit that has cancelled a turn has these seconds to come before the next.


class Row(Struct, eq=False):
    # What the window is
    id: int
    name_json: str  # Any text is a valid name, and no database takes any text, so this is JSON.
    family: str  # `family_of` the name, by which an index finds the windows within a prefix
    settings_json: str
    capped: int  # whether its budget may have a cap on cost
    circle: str  # a digest of the circle's name, else `person`, else `own_circle`; empty at first
    person: str | None  # `person_key` of the person to whom it is private
    reach: int | None  # the length of the prefix that its name shares with its circle and person
    home: str | None  # a digest of the default station of the node that made it
    root: int | None  # for a delegate, the window at the top of those that it works for
    draft: int  # whether this is a fork or an import that is not yet whole
    source: int | None  # for the draft of a fork, the window that it copies
    active: float  # when something last entered the queue or the history
    active_hour: int  # the same in whole hours, so that its index seldom has to change

    # Its latest turn
    turns: int  # the number of the latest turn that has begun
    running: int  # whether that turn has yet to end
    began: float  # when it began
    owner: int | None  # the node that runs it
    resumes: int  # the crashes during it
    waiting: str | None  # why it is parked
    shaped: int  # whether it answers a question that has a schema
    cause_json: str  # what it answers
    hops: int  # the notes and jobs between the last outside input and it
    warnings_json: str  # what it has gone without so far
    delegated: int  # the delegates that it has made
    last_sending: int  # the latest turn that has sent the person a file
    failed_turns: int  # in a row, up to the latest that ended

    # Its next turn
    backlog: int  # the items in the queue
    next_turn: int  # The turns before this one are kept for questions that have a schema.
    due: float | None  # when some node must next run the window; 0 is now
    retry_at: float | None  # when a turn is to answer again what the last one left
    wake_attempts: int  # the tries so far at answering a delivery that woke the window
    hold: float  # No turn begins before this time, because of a debounce or an edit.
    burst: float  # when the first of the inputs came that the debounce holds back
    cancelled: int  # the latest turn that was told to stop, which may not have begun
    editing: int  # whether an edit of the history waits for that turn to end
    paused: int
    broken: str | None  # why no node runs it

    # Its history
    length: int
    start: int  # the first entry that requests still send
    edition: int  # It rises when a history that is in memory must be loaded again.
    exposure_json: str  # the marks of the outside text that its model can see
    traced: int  # the number of its latest row in `traces`
    indexed: int  # the first entry that is not wholly in the search index

    # Its part in the book
    filed: int  # the first entry that is in no page
    unfiled_rows: int  # the rows from there on, which are counted only up to `PROD_ROWS`
    unfiled_bytes: int  # their size, which is counted only up to `PROD_BYTES`
    quiet_rows: int  # the rows since the model last looked in the book or was prodded

    @property
    def name(self) -> str:
        return str(json.loads(self.name_json)) if "\\" in self.name_json else self.name_json[1:-1]

    @property
    def settings(self) -> Kept:
        """These are shared between readers, so the application may be given only a copy."""
        return _settings(self.settings_json)

    @settings.setter
    def settings(self, settings: Kept) -> None:
        self.settings_json = _without_defaults(settings)
        self.capped = int("cost" in settings.budget)
        self.person = settings.person and person_key(settings.person)
        self.circle = digest(settings.circle) if settings.circle else self.person or self.own_circle
        self.measure_reach()

    @property
    def cause(self) -> Cause:
        return _NO_CAUSE if self.cause_json == "{}" else Cause(**json.loads(self.cause_json))

    @cause.setter
    def cause(self, cause: Cause) -> None:
        self.cause_json = _without_defaults(cause)

    @property
    def made_from(self) -> Sources:
        """The sources of whatever the latest turn makes next."""
        sources = self.cause.sources
        if self.person:
            sources = joined(sources, person(self.settings.person))
        return sources + self.exposure

    @property
    def exposure(self) -> Sources:
        return () if self.exposure_json == "[]" else read_sources(json.loads(self.exposure_json))

    @property
    def station(self) -> str | None:
        return self.settings.station

    @property
    def root_name(self) -> str:
        return self.settings.ancestors[0] if self.root else self.name

    @property
    def next_to_run(self) -> int:
        """The number of the running turn, or else of the next one."""
        return self.turns if self.running else self.turns + 1

    @property
    def open_turn(self) -> int:
        """The first turn that has not begun, is not cancelled, and is kept for no one question."""
        return max(self.next_turn, self.turns + 1, self.cancelled + 1)

    @property
    def takes_news(self) -> bool:
        """Whether the running turn will answer, and no person has taken the window over."""
        return bool(self.running) and self.cancelled < self.turns and not self.paused

    @property
    def own_circle(self) -> str:
        return f"#{self.id}"

    @property
    def tools(self) -> tuple[str, ...] | None:
        return self.settings.tools

    def is_idle(self, now: float) -> bool:
        """What is only held back for a moment, as by a debounce, counts as due."""
        return not self.running and (self.due is None or self.due > max(now, self.hold))

    # Making a window

    def take_name(self, name: str) -> None:
        self.name_json, self.family = json.dumps(name), family_of(name)
        self.measure_reach()

    def note_activity(self, now: float) -> None:
        self.active, self.active_hour = now, hour_of(now)

    def measure_reach(self) -> None:
        shared = [*filter(None, [self.settings.circle, self.settings.person])]
        common = os.path.commonprefix([self.name, *shared])  # noqa: RUF071
        self.reach = len(common) if shared else None

    def work_for(self, parent: "Row") -> None:
        """Become a delegate of the parent's running turn."""
        self.root, self.home = parent.root or parent.id, parent.home
        parent.delegated += 1

    def become_draft(self, node: int, source: int | None) -> None:
        self.draft, self.source, self.owner = 1, source, node

    def publish(self, turns: int, start: int) -> None:
        """The draft is whole. The past that it brought is not for the book to file."""
        self.draft, self.source, self.owner = 0, None, None
        self.turns, self.start, self.filed = turns, start, self.length

    # A turn

    def begin_turn(self, now: float, *, shaped: bool = False) -> None:
        self.turns, self.running, self.began, self.shaped = self.turns + 1, 1, now, int(shaped)
        self.resumes = self.delegated = 0
        self.end_hold()

    def take_over(self, node: int) -> None:
        self.owner, self.due, self.retry_at = node, None, None

    def take_in(self, woke: Sequence[tuple[Entry, Caller]], hops: int, *, first: bool) -> None:
        """The turn is to answer these inputs."""
        if first and all(entry.erased for entry, _ in woke):  # Nothing is left to answer.
            self.cancelled = self.turns
        if any(isinstance(entry, Delivery) for entry, _ in woke):
            self.wake_attempts = max(self.wake_attempts, 1)
        unanswered = self.cause.sources if self.failed_turns else ()
        self.hops, self.cause = hops, self.cause.after(woke, self.length if first else None)
        self.draw_on(unanswered)

    def draw_on(self, sources: Sources) -> None:
        """From now on, the turn is made from these too."""
        if new := people(sources):
            self.cause = attrs.evolve(cause := self.cause, sources=joined(cause.sources, new))
        self.see(sources)

    def wait_for(self, why: str | None) -> None:
        self.waiting = why

    def note_warnings(self, warnings: Sequence[str]) -> None:
        self.warnings_json = json.dumps(warnings) if warnings else "[]"

    def note_sending(self) -> None:
        self.last_sending = self.turns

    def next_trace(self) -> int:
        self.traced += 1
        return self.traced

    def cancel(self, *, for_edit: bool) -> None:
        """Tell the running turn to stop, or else the next. It must still be run, to end it."""
        self.cancelled, self.editing = self.next_to_run, self.editing | for_edit

    def end_turn(self, status: Status, now: float) -> None:
        self.running, self.owner, self.waiting, self.warnings_json = 0, None, None, "[]"
        if self.editing:
            self.editing = 0
            self.hold_for_edit(now)
        if status != Status.CANCELLED:
            self.failed_turns = self.failed_turns + 1 if status == Status.FAILED else 0

    def release(self, *, crashed: bool) -> None:
        """The owner has gone, and the turn is to be resumed. A parked turn caused no crash."""
        self.owner, self.resumes = None, self.resumes + (crashed and self.waiting is None)

    def break_down(self, why: str) -> None:
        self.broken, self.owner, self.due = why, None, None

    def revive(self) -> None:
        self.broken = None

    # The next turn. After most of these moves, `wakeups.reschedule` must work out `due` afresh.

    def add_item(self, now: float) -> None:
        self.backlog += 1
        self.note_activity(now)

    def remove_item(self) -> None:
        self.backlog -= 1

    def keep_turn(self, turn: int) -> None:
        """No later message may join this turn, or one before it."""
        self.next_turn = turn + 1

    def debounce(self, now: float, quiet: float, limits: Limits) -> None:
        self.burst = self.burst or now
        self.hold = min(now + quiet, self.burst + quiet * limits.debounces)

    def hold_for_edit(self, now: float) -> None:
        self.hold = max(self.hold, now + _EDITOR_WAIT)

    def end_hold(self) -> None:
        self.burst = self.hold = 0

    def pause(self, paused: bool) -> None:
        self.paused = int(paused)

    def retry_now(self) -> None:
        self.retry_at = 0

    def retry_later(self, now: float, limits: Limits) -> float | None:
        """Plan another try at a delivery that woke the window, if it has one left. Say how soon."""
        if not 0 < self.wake_attempts <= limits.wake_retries:
            return None
        delay = backoff.delay(
            self.wake_attempts - 1, limits.wake_backoff, limits.longest_wake_backoff
        )
        self.retry_at, self.wake_attempts = now + delay, self.wake_attempts + 1
        return delay

    def retry_never(self) -> None:
        self.retry_at, self.wake_attempts = None, 0

    def unschedule(self) -> None:
        self.due = None

    def wake_at(self, time: float, now: float) -> bool:
        """There is work at this time. Returns whether that makes the window due any sooner."""
        if not self.running and self.cancelled < self.next_to_run:
            if self.paused:
                return False
            if self.hold > now:
                time = max(time, self.hold)
        free = self.owner is None and self.broken is None
        if sooner := free and (self.due is None or time < self.due):
            self.due = time
        return sooner

    # The history and the book

    def add_entry(self, now: float) -> None:
        self.length += 1
        self.note_activity(now)

    def see(self, sources: Sources, *, only: bool = False) -> None:
        """The model can now see text with these sources, or `only` such text."""
        if only or (sources and marks(sources)):
            found = marks(sources if only else self.exposure + sources)
            self.exposure_json = json.dumps(found, default=dict)

    def send_from(self, start: int, *, reload: bool = False) -> None:
        """After a `reload`, no node goes on with the history that it has in memory."""
        self.start, self.edition = start, self.edition + reload

    def index_up_to(self, position: int) -> None:
        self.indexed = position

    def file_up_to(self, position: int) -> None:
        """The caller must then count what is left unfiled."""
        self.filed, self.unfiled_rows, self.unfiled_bytes = position, 0, 0

    def count_unfiled(self, text: str, *, new: bool) -> None:
        self.unfiled_rows = min(self.unfiled_rows + 1, PROD_ROWS)
        self.unfiled_bytes = min(self.unfiled_bytes + len(text.encode()), PROD_BYTES)
        self.quiet_rows += new

    @property
    def has_much_unfiled(self) -> bool:
        return self.unfiled_rows >= PROD_ROWS and self.unfiled_bytes >= PROD_BYTES

    @property
    def wants_prod(self) -> bool:
        return self.has_much_unfiled and self.quiet_rows >= PROD_ROWS

    def put_off_prod(self) -> None:
        self.quiet_rows = 0


_NO_CAUSE = Cause()  # It is that of a plain message, and so of most turns.
_DEFAULTS = {kind: attrs.asdict(kind(), recurse=False) for kind in (Kept, Cause)}


@functools.lru_cache(128)  # A turn looks at its window's settings a dozen times.
def _settings(stored: str) -> Kept:
    return Kept(**json.loads(stored))


def _without_defaults(value: Kept | Cause) -> str:
    fields = ((name, getattr(value, name), usual) for name, usual in _DEFAULTS[type(value)].items())
    unusual = {name: field for name, field, usual in fields if field != usual}
    return json.dumps(unusual, default=dict) if unusual else "{}"


COLUMNS = Row.__struct_fields__
values_of = structs.astuple
SELECT = f"SELECT {schema.readable('windows', COLUMNS)} FROM windows"


def digest(text: str) -> str:
    """Stands for a name or a key in an index, whatever its length and its characters."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def person_key(id: str) -> str:
    """Stands for a person in an index. It names their book too, and is no circle's digest."""
    return f"@{digest(id)}"


def family_of(name: str) -> str:
    first, slash, _ = name.partition("/")
    return slash and digest(first)[:12]


def hour_of(time: float) -> int:
    return int(time // 3600)
