"""The indexer: it brings the search index up to date with the histories.

How far each window is indexed is in the store (`store/search/index.py`), so a crash loses nothing.
It owns only an alarm, which any signal sets. A round then serves all that has come meanwhile, which
is far cheaper than a round for each turn. It waits on the scanner, on the writer and on the
conversion of PDFs. On PostgreSQL, the one node that holds a claim does the rounds.
"""

import contextlib
import logging
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TypeVar

import attrs
import trio
from msgspec import Struct

from wryme_actors.actors.writer import Writer
from wryme_actors.config.limits import Limits
from wryme_actors.errors import Refused, StoreError
from wryme_actors.history import attachments, quoting
from wryme_actors.history.entries import Message
from wryme_actors.history.files import File
from wryme_actors.history.standing import Numbered
from wryme_actors.history.text import storable
from wryme_actors.memory import passages
from wryme_actors.memory.passages import Passage, Place
from wryme_actors.store.engine.database import Corrupt, Tx
from wryme_actors.store.engine.signals import Signal, Unindexed
from wryme_actors.store.engine.thread import in_thread
from wryme_actors.store.history import blobs
from wryme_actors.store.reader import Reader
from wryme_actors.store.search import index
from wryme_actors.store.search.index import Batch, Mark, Progress
from wryme_actors.store.windows import nodes

T = TypeVar("T")

log = logging.getLogger("wryme_actors")

PAGE = 128  # the most entries in a read, and the most passages in a commit
_CHARACTERS_AT_ONCE = 32_000  # in a commit, for which every window waits
_CHARACTERS_UNBROKEN = 1_000  # Between so many, the event loop sees to other tasks.
_REST = 4  # While others are writing, it rests for this many times as long as it has worked.
_LONGEST_REST = 1.0
_DELAY_FOR_VECTORS = 1.0


class Alarm:
    """It rings once, at the earliest time that it was set for."""

    def __init__(self) -> None:
        self._waiting = trio.CancelScope()

    @property
    def is_set(self) -> bool:
        return self._waiting.deadline < math.inf

    def set(self, seconds: float) -> None:
        if (time := trio.current_time() + seconds) < self._waiting.deadline:
            self._waiting.deadline = time

    async def wait(self) -> None:
        with self._waiting:
            await trio.sleep_forever()
        self._waiting = trio.CancelScope()


class Pace:
    """Keeps work on much text from holding up the event loop."""

    def __init__(self) -> None:
        self._characters = 0

    async def after(self, passage: Passage) -> None:
        self._characters += len(passage.text)
        if self._characters >= _CHARACTERS_UNBROKEN:
            self._characters = 0
            await trio.lowlevel.checkpoint()


class _Shift(Struct, eq=False):
    """A run of commits, which gives way to turns and to searches, but never stops for them."""

    _writer: Writer
    _gives_way: Callable[[], bool] = lambda: False
    _last: tuple[float, int] | None = None  # the time and the writer's count, at the last rest

    async def commit(self, change: Callable[[Tx, T], bool], argument: T) -> bool:
        if self._gives_way():
            await trio.sleep(_LONGEST_REST)
        elif self._last and self._writer.commits > self._last[1] + 1:
            await trio.sleep(min(_LONGEST_REST, _REST * (trio.current_time() - self._last[0])))
        self._last = trio.current_time(), self._writer.commits
        return await self._writer.commit_alone(change, argument)


@attrs.define(eq=False)
class Indexer:
    _writer: Writer
    _reader: Reader
    _scanner: Reader
    _limits: Limits
    _shared: bool  # whether other nodes use the store
    _delay: float = attrs.Factory(lambda self: self._limits.index_delay, takes_self=True)
    _wake_next: Callable[[], None] = lambda: None
    _alarm: Alarm = attrs.Factory(Alarm)
    _searches: int = 0

    # The loop

    async def run(self) -> None:
        step = self._look_around
        while True:
            try:
                await step()
            except StoreError:  # The writer or the reader has told the log.
                self._alarm.set(self._limits.index_delay)
            self._wake_next()
            await self._alarm.wait()
            step = self._round

    async def _look_around(self) -> None:
        """At the start, a little work waits as it would have, and much is begun at once."""
        late = await self._reader.read(index.behind, 0, PAGE)
        if sum(one.length - one.mark.position for one in late) >= PAGE:
            self.hurry()
        elif await self._reader.read(index.to_sweep) is not None or late:
            self._alarm.set(self._delay)

    async def _round(self) -> None:
        after, shift = 0, _Shift(self._writer, lambda: self._searches > 0)
        while wins := [one.win for one in await self._reader.read(index.behind, after, PAGE)]:
            if not await self._is_in_charge():
                return
            await self._catch_up(wins, shift)
            if len(wins) < PAGE:
                break
            after = wins[-1]
        while (win := await self._reader.read(index.to_sweep)) and await self._is_in_charge():
            await shift.commit(index.sweep, win)

    async def _is_in_charge(self) -> bool:
        return await in_charge(self._writer, self._shared, "indexer")

    async def _catch_up(self, wins: Collection[int], shift: _Shift) -> None:
        goals: dict[int, int] = {}  # A window that keeps growing must not keep this going.
        left = set(wins)
        while left:
            progress = await self._scanner.read(index.progress, left)
            late = [p for p in progress if p.mark.position < goals.setdefault(p.win, p.length)]
            left = {one.win for one in late} - {*await self._index([*_one_page(late)], shift)}

    async def _index(self, page: Sequence[tuple[Progress, range]], shift: _Shift) -> list[int]:
        """Returns the windows that need no more, since they are done or cannot be read."""
        try:
            ranges = [(one.win, some) for one, some in page]
            said = await self._scanner.read(index.searched, ranges) if page else []
            cut = [
                await self.passages(p.win, some) for (p, _), some in zip(page, said, strict=True)
            ]
            if not await self._store(page, cut, shift):
                return []
        except Corrupt:  # The window's own turns report that.
            if len(page) == 1:
                return [page[0][0].win]
            return [win for one in page for win in await self._index([one], shift)]
        return [one.win for one, some in page if some.stop == one.length]

    async def _store(
        self, page: Sequence[tuple[Progress, range]], cut: Sequence[list[Passage]], shift: _Shift
    ) -> bool:
        """Commit the passages a few at a time. Returns False if they were overtaken."""
        batches: list[Batch] = []
        count = characters = 0
        pace = Pace()
        for (progress, positions), some in zip(page, cut, strict=True):
            token, mark = index.tokenizer(progress.secret), progress.mark
            taken: list[tuple[Passage, list[str]]] = []
            for passage in unindexed(some, mark):
                if count >= PAGE or characters >= _CHARACTERS_AT_ONCE:
                    batches.append(Batch(progress, mark, taken))
                    if not await shift.commit(index.store, batches):
                        return False
                    progress = progress._replace(mark=mark)
                    batches, taken, count, characters = [], [], 0, 0
                taken.append((passage, [*map(token, passages.indexed(passage))]))
                position = passage.place.position
                mark = Mark(position, 1 + (mark.passages if mark.position == position else 0))
                count, characters = count + 1, characters + len(passage.text)
                await pace.after(passage)
            batches.append(Batch(progress, Mark(positions.stop), taken))
        return not batches or await shift.commit(index.store, batches)

    async def _text_of(self, file: File, quick: bool) -> str:
        """A file that cannot be read is found by its name alone."""
        is_text = attachments.kind(file) == "text"
        if quick and not (is_text and attachments.length(file) <= _CHARACTERS_AT_ONCE):
            return ""
        if not (url := await self._scanner.read(blobs.load, file.url)):
            return ""
        whole = await in_thread(lambda: attrs.evolve(file, url=url))
        if is_text:
            return await in_thread(quoting.text_of, whole)
        from wryme_actors import conversion  # Few programs need it.

        try:
            data = await in_thread(lambda: whole.data)
            return storable(await conversion.text_of(data, file.media_type, self._limits))
        except Refused as error:
            log.warning("search will find an attached file only by its name: %s", error)
            return ""

    # The handle

    def lead(self, wake: Callable[[], None]) -> None:
        """Wake the embedder after each round. Rounds come sooner, since its work takes time."""
        self._wake_next, self._delay = wake, min(self._delay, _DELAY_FOR_VECTORS)

    def hear(self, signal: Signal) -> None:
        self._alarm.set(0 if isinstance(signal, Unindexed) else self._delay)

    def hurry(self) -> None:
        self._alarm.set(0)

    @contextlib.contextmanager
    def giving_way(self) -> Iterator[None]:
        self._searches += 1
        try:
            yield
        finally:
            self._searches -= 1

    async def catch_up(self, wins: Collection[int]) -> None:
        """Index all that some windows hold now. Any task may call this, on any node."""
        await self._catch_up(wins, _Shift(self._writer))

    async def passages(
        self, win: int, said: Sequence[Numbered], *, quick: bool = False
    ) -> list[Passage]:
        found = []
        for position, entry in said:
            texts = [passages.cut(entry.text)]
            for file in entry.files if isinstance(entry, Message) else ():
                texts.append(passages.cut(await self._text_of(file, quick), file))
            found += [
                Passage(
                    Place(win, position, file, piece), entry.at, passages.sender_of(entry), text
                )
                for file, pieces in enumerate(texts)
                for piece, text in enumerate(pieces)
            ]
        return found


async def in_charge(writer: Writer, shared: bool, job: str) -> bool:
    """Whether this node does a job for the whole store. No application's claim has such a name."""
    return not shared or await writer.commit(nodes.claim, f"\0{job}")


def unindexed(some: list[Passage], mark: Mark) -> list[Passage]:
    """Those of the passages that are past a mark."""
    begun = sum(one.place.position == mark.position for one in some[: mark.passages])
    return some[begun:]


def _one_page(late: Sequence[Progress]) -> Iterator[tuple[Progress, range]]:
    room = PAGE
    for one in late:
        if positions := range(one.mark.position, one.length)[:room]:
            room -= len(positions)
            yield one, positions
