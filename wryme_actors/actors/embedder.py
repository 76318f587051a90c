"""The embedder: it has a shop make a vector for each passage that the indexer has stored.

Which passages lack one is in the store (`store/search/vectors.py`), so a crash loses at most one
request. It owns an alarm, which the indexer sets, and has one batch at the shop at a time. It waits
on the shop, the scanner and the writer. Only a search ever waits on it, and only for a while. On
PostgreSQL, the one node that holds a claim does the rounds.
"""

import contextlib
import json
import logging
from collections.abc import Callable, Collection, Iterator, Sequence

import trio
from msgspec import Struct, field

from wryme_actors import backoff
from wryme_actors.actors.indexer import Alarm, in_charge
from wryme_actors.actors.writer import Writer
from wryme_actors.config.limits import Limits
from wryme_actors.config.station import Station, priced
from wryme_actors.errors import ConfigError, Stopped, StoreError
from wryme_actors.replies import Usage
from wryme_actors.store.engine.database import Tx
from wryme_actors.store.engine.thread import in_thread
from wryme_actors.store.reader import Reader
from wryme_actors.store.row import digest
from wryme_actors.store.search import vectors
from wryme_actors.store.search.vectors import Wanted
from wryme_actors.transport.routing import Route
from wryme_actors.transport.setup import Setup
from wryme_actors.wire import embeddings
from wryme_actors.wire.faults import Fault

log = logging.getLogger("wryme_actors")

_FIRST_WAIT, _LONGEST_WAIT = 1.0, 600.0
_SHUNNED = 30.0  # For these seconds, no search asks a shop that has let one down by its silence.
_HARMLESS = "hello"
_SHARES_TRIED = (1, 2, 4)  # A text that is refused may be too long, so its beginning is tried.


class _Model(Struct, frozen=True):
    station: Station
    route: Route

    @property
    def id(self) -> str:
        """Vectors can be compared only if this is the same. `extra` may set their size."""
        return digest(json.dumps([self.route.origin.model, self.station.extra], sort_keys=True))[:8]


class Embedder(Struct, eq=False):
    _station: Callable[[], Station]  # It may change with the supervisor's stations.
    _setup: Setup
    _writer: Writer
    _scanner: Reader
    _limits: Limits
    _shared: bool  # whether other nodes use the store
    _alarm: Alarm = field(default_factory=Alarm)
    _batch: trio.Lock = field(default_factory=trio.Lock)
    _nursery: trio.Nursery | None = None
    _failures: int = 0  # in a row
    _shunned_until: float = float("-inf")
    _lagging: set[trio.Event] = field(
        default_factory=set
    )  # the fillings that a search gave up waiting for

    # The loop

    async def run(self) -> None:
        try:
            async with trio.open_nursery() as self._nursery:
                while True:
                    await self._alarm.wait()
                    await self._fill(None, trio.Event())
        finally:
            self._nursery = None

    async def _fill(self, wins: Collection[int] | None, done: trio.Event) -> None:
        """Embed what some windows lack, or all. What cannot be done now is left for the alarm."""
        try:
            with self._outlasting():
                model, size = await self._model(), self._limits.embedding_batch
                found = await self._scanner.read(vectors.backlogs, model.id)
                left = [one for one in found if wins is None or one[0] in wins]
                while left and (wins or await in_charge(self._writer, self._shared, "embedder")):
                    async with self._batch:
                        batch, finished, held = await self._scanner.read(
                            vectors.wanted, left[:size], size
                        )
                        await self._embed(model, batch)
                    del left[:finished]
                    if held:
                        self._alarm.set(_LONGEST_WAIT)
        finally:
            self._lagging.discard(done)
            done.set()

    async def _embed(self, model: _Model, batch: Sequence[Wanted]) -> None:
        """A batch that is refused is halved, until the texts that are to blame stand alone."""
        if not batch or await self._try(model, batch):
            return
        if len(batch) > 1:
            await self._embed(model, batch[: len(batch) // 2])
            await self._embed(model, batch[len(batch) // 2 :])
            return
        [one] = batch
        for share in _SHARES_TRIED:
            if await self._try(model, [one._replace(text=one.text[: len(one.text) // share + 1])]):
                return
        log.warning("the embedder refuses a text, which search will find only by its words")
        await self._writer.commit_alone(vectors.keep, model.id, [(one, None)])

    async def _try(self, model: _Model, batch: Sequence[Wanted]) -> bool:
        """Returns False if the texts are to blame, as the shop proves by taking a harmless one."""
        seconds = self._limits.embedding_timeout
        try:
            made, used = await self._ask(model, [one.text for one in batch], seconds)
        except Fault as fault:
            if fault.status == 429 or (fault.passing and fault.status != 500):
                raise
            await self._vector(model, Wanted(0, batch[0].win, _HARMLESS), seconds)
            return False

        def store(tx: Tx) -> None:
            vectors.charge(tx, batch, model.route.origin.model, used)
            vectors.keep(tx, model.id, [*zip(batch, made, strict=True)])

        with trio.CancelScope(shield=True):
            await self._writer.commit_alone(store)
        return True

    async def _vector(self, model: _Model, text: Wanted, seconds: float) -> list[float]:
        [vector], used = await self._ask(model, [text.text], seconds)
        await self._writer.commit_alone(vectors.charge, [text], model.route.origin.model, used)
        return vector

    async def _ask(
        self, model: _Model, texts: list[str], seconds: float
    ) -> tuple[list[list[float]], Usage]:
        """This takes no place in the shop's line, so that no turn waits for one behind it."""
        body = embeddings.body(model.station, model.route.origin.model, texts)
        with trio.move_on_after(seconds):
            response = await model.route.connections.client.post(embeddings.PATH, body)
            made, used = await in_thread(embeddings.read, response, texts)
            if self._failures:
                self._failures = 0
                log.warning("the embedder works again")
            return made, priced(model.station, used)
        self._shunned_until = trio.current_time() + _SHUNNED
        raise Fault(f"it does not answer within {seconds:g} s", passing=True)

    async def _model(self) -> _Model:
        station = self._station()
        return _Model(station, await self._setup.router.route(station))

    @contextlib.contextmanager
    def _outlasting(self) -> Iterator[None]:
        """An outage is logged at its start. The alarm is set for another try."""
        try:
            yield
        except Stopped:
            pass
        except (Fault, ConfigError, StoreError) as error:
            if not self._failures:
                why = self._setup.roster.redact(str(error))
                log.warning("the embedder has failed, so search may go by words alone: %s", why)
            told = min(getattr(error, "retry_after", None) or 0, _LONGEST_WAIT)
            self._alarm.set(max(told, backoff.delay(self._failures, _FIRST_WAIT, _LONGEST_WAIT)))
            self._failures += 1

    # The handle

    def wake(self) -> None:
        """During an outage, the next try has its time already."""
        if not (self._failures and self._alarm.is_set):
            self._alarm.set(0)

    async def vector_of(self, query: str, payer: int) -> tuple[str, list[float]] | None:
        """The model's id and the query's vector, if they can be had soon and paid for."""
        seconds = self._limits.query_timeout
        if trio.current_time() >= self._shunned_until:
            with self._outlasting(), trio.move_on_after(2 * seconds):  # A route may take time too.
                if await self._scanner.read(vectors.can_pay, payer):
                    model = await self._model()
                    vector = await self._vector(model, Wanted(0, payer, query), seconds)
                    return (model.id, vector) if any(vector) else None
        return None

    async def catch_up(self, wins: Collection[int]) -> None:
        """Wait a while for some windows' vectors, unless a search has just waited in vain."""
        if self._nursery and not self._lagging:
            self._nursery.start_soon(self._fill, wins, done := trio.Event())
            with trio.move_on_after(self._limits.search_patience):
                await done.wait()
            if not done.is_set():
                self._lagging.add(done)
