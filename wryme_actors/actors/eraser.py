"""The eraser: it removes from the store the last traces of what has been deleted or forgotten.

A round deletes the drafts of forks and imports that have failed, carries out the purges
(`store/forgetting/purges.py`), removes doomed files (`store/folders/`), and then empties SQLite's
log (`store/engine/erasures.py`). What is owed is in the store, so a crash loses nothing. One round
serves all who asked before it began, and one that fails is tried again. It waits on the writer, on
the turns of windows that it must edit, on commands that are being stopped, and on readers that
still see the old rows.
"""

import collections
import contextlib
import logging
import math
from collections.abc import AsyncIterator

import trio
from msgspec import Struct, field

from wryme_actors.actors.writer import Writer
from wryme_actors.errors import Stopped, StoreError, WrymeError
from wryme_actors.store.engine import erasures
from wryme_actors.store.engine.database import Damaged, Database
from wryme_actors.store.folders import upkeep
from wryme_actors.store.forgetting import purges
from wryme_actors.store.forgetting.purges import Progress, Purge
from wryme_actors.store.sqlite.database import SQLite
from wryme_actors.store.windows import drafts

log = logging.getLogger("wryme_actors")

_READER_WAIT = 5.0  # seconds
_COMMAND_WAIT = 15.0
_PAUSE = 0.1
_RETRY = 2.0


class _Round(Struct, eq=False):
    wanted: trio.Event = field(default_factory=trio.Event)
    done: trio.Event = field(default_factory=trio.Event)
    error: WrymeError | None = Stopped("the supervisor has stopped; its next start will erase")


class Eraser:
    def __init__(self, database: Database, writer: Writer, patience: float) -> None:
        """A turn that is in the way of a purge has `patience` seconds to end by itself."""
        self._file = database if isinstance(database, SQLite) and database.erases else None
        self._writer = writer
        self._next = _Round()
        self._drafts: set[int] = set()
        self._patience = patience
        self._destroyed: dict[str, collections.Counter[str]] = {}

    # The loop

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """It has started once it has dealt with what a crash or an older release left."""
        current = _Round()
        try:
            error = await self._erase(0)
            task_status.started()
            logged = None
            while True:
                if error and not logged:
                    log.warning("%s", error)
                logged = error
                with trio.move_on_after(_RETRY if error else math.inf):
                    await self._next.wanted.wait()
                current, self._next = self._next, _Round()
                current.error = error = await self._erase(self._patience)
                current.done.set()
        finally:
            current.done.set()
            self._next.done.set()

    async def _erase(self, patience: float) -> StoreError | None:
        try:
            if abandoned := set(self._drafts):
                await self._writer.commit(drafts.discard, abandoned)
                self._drafts -= abandoned
            deadline = trio.current_time() + patience
            while owed := await self._writer.commit(purges.owed):
                for purge in owed:
                    await self._purge(purge, deadline)
            try:
                await upkeep.erase(self._writer.commit, _COMMAND_WAIT)
            finally:  # A file that cannot be removed must not keep words in the log.
                if self._file is not None and await self._writer.commit(erasures.owed):
                    await self._pay(self._file)
        except Damaged:
            raise
        except (StoreError, OSError) as error:
            return StoreError(
                f"what was deleted is not yet erased from all of the store and its files:"
                f" {error}. It will be erased as soon as that is possible"
            )
        return None

    async def _purge(self, purge: Purge, deadline: float) -> None:
        progress: Progress | None = Progress()
        while progress:
            if progress.waits:
                await trio.sleep(_PAUSE)
            if progress.destroyed and purge.is_of_person:
                self._destroyed[purge.source] = self.destroyed(purge.source) + progress.destroyed
            patient = trio.current_time() < deadline
            progress = await self._writer.commit_alone(
                purges.step, purge, progress, patient=patient
            )

    async def _pay(self, file: SQLite) -> None:
        unhindered = trio.current_time()
        while not await self._writer.between_commits(lambda: erasures.pay(file)):
            if file.backups:
                unhindered = trio.current_time()
            elif trio.current_time() - unhindered > _READER_WAIT:
                raise StoreError(f"another program is reading {file.identity}")
            await trio.sleep(_PAUSE)

    # The handle

    def abandon(self, draft: int) -> None:
        """Have the coming round delete a draft. After a crash, its node's burial does that."""
        self._drafts.add(draft)

    def destroyed(self, source: str) -> collections.Counter[str]:
        """How much of each kind this node has purged of a person, since this was last asked."""
        return self._destroyed.pop(source, collections.Counter())

    @contextlib.asynccontextmanager
    async def erasing(self) -> AsyncIterator[None]:
        """Wrap any number of commits that call `erasures.request`. The block ends once it is done.

        If the block fails or is cancelled, the erasing goes on with nobody waiting for it.
        """
        try:
            yield
        finally:
            coming = self._next
            coming.wanted.set()
        await coming.done.wait()
        if coming.error:
            raise type(coming.error)(*coming.error.args)
