"""What the model saw in a stored turn.

A request is a pure function of a transcript and a `Request`, so equal inputs give equal bytes:

- The transcript is the entries before the request. That leaves out later edits, which are entries.
- The system prompt and the tools are read back from the recorded body.
- The little that is in neither is in the request's `Marks`, which are inferred for older turns.

Erasing destroys the recorded body of each request that may have held the words. Such a turn has no
scene, and so nothing erased is sent again.
"""

from collections.abc import Sequence

import msgspec
from msgspec import Struct, structs

from wryme_actors.config.protocols import PROTOCOLS
from wryme_actors.config.shop import Quirk
from wryme_actors.errors import Refused
from wryme_actors.history import standing
from wryme_actors.history.entries import PERSON, Entry, Origin, Step
from wryme_actors.memory.pages import prompt_in, topics_in
from wryme_actors.replies import Reply, Status
from wryme_actors.store.book import pages
from wryme_actors.store.engine.database import Tx
from wryme_actors.store.engine.thread import in_thread
from wryme_actors.store.history import differences, entries, rehearsals, traces
from wryme_actors.store.history.differences import Marks
from wryme_actors.store.row import Row
from wryme_actors.traces import Attempt
from wryme_actors.turn.requests import recorder
from wryme_actors.turn.runtime import Runtime
from wryme_actors.wire.loose import Json
from wryme_actors.wire.protocol import protocol_named


class Past(Struct, frozen=True, eq=False):
    """A turn that has ended, with its own requests by their places among its attempts."""

    win: int
    reply: Reply
    attempts: dict[int, Attempt]

    @property
    def station(self) -> str:
        """The station that it began with."""
        return next(iter(self.attempts.values())).station


class Frame(Struct, frozen=True, kw_only=True, eq=False):
    """One request, less its station."""

    stop: int
    origin: Origin
    after_prompt: str  # the window's own prompt, the open pages and the prod
    tools: list[Json]
    dials: Json
    learned: frozenset[Quirk]
    digest: int  # of its outline


class Scene(Struct, frozen=True, eq=False):
    past: Past
    row: Row  # Its `turns` is this turn.
    start: int
    before: list[Entry]  # from `start` up to the first request
    after: list[Entry]  # the rest of the turn
    frames: list[Frame]  # for each of the model's steps


def with_prompt(scene: Scene, prompt: str) -> Scene:
    """The scene as if its window had had this prompt."""

    def changed(frame: Frame) -> Frame:
        rest = frame.after_prompt.removeprefix(prompt_in(frame.after_prompt)).lstrip("\n")
        return structs.replace(frame, after_prompt="\n\n".join(filter(None, [prompt, rest])))

    return structs.replace(scene, frames=[*map(changed, scene.frames)])


def past(tx: Tx, row: Row, turn: int) -> Past:
    """If the turn cannot be asked again, `Refused` says why."""
    trace = traces.of_turn(tx, row, turn)
    assert trace.reply
    own = {at: one for at, one in enumerate(trace.attempts) if one.purpose == "turn"}
    if not own:
        raise Refused("no request is recorded: it made none, or came from a fork or an import")
    if trace.reply.status is Status.CANCELLED:
        raise Refused("it was cancelled, so there is no answer to compare with")
    rehearsals.check_recorded(tx, row, turn)
    return Past(row.id, trace.reply, own)


def is_answer(entry: Entry) -> bool:
    return isinstance(entry, Step) and entry.origin != PERSON and entry.outcome != "failed"


async def load(runtime: Runtime, past: Past) -> Scene:
    """If the turn cannot be asked again, `Refused` says why."""
    reader, win, turn = runtime.scanner, past.win, past.reply.turn
    row, first, end = await reader.read_on(win, _bounds, turn)
    own = await reader.entries(win, first, end)
    steps = [at for at, entry in enumerate(own, first) if is_answer(entry)]
    # The model did not see a request that was refused. It counts only if all were.
    taken = [at for at, one in past.attempts.items() if not one.error] or [min(past.attempts)]
    frames: dict[int, Frame] = {}
    for index, at in enumerate(taken):
        attempt = past.attempts[at]
        stored = await reader.read_on(win, traces.request, turn, at)
        later = (p for p, e in enumerate(own, first) if e.at > attempt.start + attempt.seconds)
        stop = steps[min(index, len(steps) - 1)] if steps else next(later, end)
        station = runtime.roster.find(past.station)
        frame = await in_thread(_frame, stored, attempt, row, stop, station and station.prompt)
        frames.setdefault(frame.stop, frame)
    topics = {topic for frame in frames.values() for topic in topics_in(frame.after_prompt)}
    stop = min(frames)
    start = await reader.read_on(win, _first_sent, turn, stop, topics)
    before = await reader.entries(win, start, stop)
    return Scene(past, row, start, before, own[max(0, stop - first) :], [*frames.values()])


def _bounds(tx: Tx, row: Row, turn: int) -> tuple[Row, int, int]:
    first, end = (entries.first_of_turn(tx, row, one) for one in (turn, turn + 1))
    return structs.replace(row, turns=turn), first, end


def _first_sent(tx: Tx, row: Row, turn: int, stop: int, topics: set[str]) -> int:
    if not all(pages.has_stood(tx, row, topic, turn) for topic in topics):
        raise Refused("a page that was open then has been deleted")
    return standing.first_sent([one for one in entries.revisions(tx, row.id) if one[0] < stop])


def _frame(
    stored: Sequence[bytes], attempt: Attempt, row: Row, stop: int, prompt: str | None
) -> Frame:
    """`stop` and the station's `prompt` are guesses, for a request that has no marks."""
    found = [*map(differences.decode, stored)]
    outline, last = differences.rebuild(found), found[-1]
    origins = (Origin(attempt.shop, attempt.model, protocol) for protocol in PROTOCOLS)
    origin = next((one for one in origins if [recorder.origin_digest(one)] == last.basis[:1]), None)
    read = origin and protocol_named(origin.protocol).preamble
    if not (origin and read and len(outline) == last.length):
        raise Refused("its recorded request cannot be read")
    system, tools = read(msgspec.json.decode(recorder.without_marks(outline)))
    now = row.settings
    marks = last.marks or Marks(stop, _prompt_chars(system, prompt, now.prompt), now.dials, [])
    dials = marks.dials
    if dials.get("extra", {}) is None:
        dials = dials | {"extra": now.dials.get("extra", {})}
    if "mcp_servers" in dials.get("extra", {}):
        raise Refused("its window had mcp_servers, whose tools the shop would really run")
    return Frame(
        stop=marks.stop,
        origin=origin,
        after_prompt=system[marks.prompt_chars and marks.prompt_chars + len("\n\n") :],
        tools=tools,
        dials=dials,
        learned=frozenset(map(Quirk, marks.learned)),
        digest=hash(outline),
    )


def _prompt_chars(system: str, stations: str | None, windows: str | None) -> int:
    """Tell the station's part of a system prompt from the window's, by what each has now."""
    both = prompt_in(system)
    if not windows:
        return len(both)
    if f"\n\n{both}".endswith(f"\n\n{windows}"):
        return len(both.removesuffix(windows).removesuffix("\n\n"))
    if stations and f"{both}\n\n".startswith(f"{stations}\n\n"):
        return len(stations)
    raise Refused("an earlier release stored it, and its window's prompt has changed since")
