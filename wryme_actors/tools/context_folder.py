"""`ToolContext.folder`: files that carry their sources, and that forgetting and deleting reach."""

import contextlib
import glob
import os
import re
import secrets
import stat
import tempfile
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any, Protocol, TypeVar

import attrs
import trio
from msgspec import Struct, field

from wryme_actors.config.document import config_folder
from wryme_actors.config.limits import Limits
from wryme_actors.config.whereabouts import FOLDERS_READ
from wryme_actors.errors import Refused, WrymeError
from wryme_actors.history.sources import Source, Sources, marks
from wryme_actors.store.folders import disk, ledger, upkeep
from wryme_actors.store.folders.ledger import Ledger, Place
from wryme_actors.store.folders.upkeep import Records, Run, on_disk
from wryme_actors.tools.run.sandbox import WORKSPACE

T = TypeVar("T")

_NAME = "wryme-actors"


class _Tool(Protocol):
    @property
    def root(self) -> Path | None: ...
    @property
    def shares(self) -> Callable[[], Iterable[Path]] | None: ...


class Places(Struct, frozen=True, eq=False):
    """What a supervisor and its tools have on disk."""

    store: Path | None
    spare_root: Path  # for the windows' folders, if no tool names a root
    tools: Callable[[], Iterable[_Tool]]
    locks: weakref.WeakValueDictionary[Path, trio.Lock] = field(
        default_factory=weakref.WeakValueDictionary
    )

    @property
    def root(self) -> Path | None:
        return next((tool.root for tool in self.tools() if tool.root), None)

    def shared(self) -> list[Path]:
        """The folders that tools let sandboxed commands read. This may block."""
        return [path for tool in self.tools() if tool.shares for path in tool.shares()]

    def private(self, beside: Path) -> list[Path]:
        """What no command that works in the folder `beside` may see. This blocks.

        That folder itself cannot be hidden, so what is private in each folder is named too.
        """
        import platformdirs

        found = [
            Path.home(),
            platformdirs.user_data_path(_NAME),
            platformdirs.user_state_path(_NAME),
        ]
        for folder in (config_folder(), *FOLDERS_READ):
            found += [folder, *folder.glob("*.toml"), folder / ".env"]
        for root in {self.spare_root, *(tool.root for tool in self.tools() if tool.root)}:
            found += root.glob("[0-9a-f]" * 32 + "*") if root == beside else [root]
        if store := self.store:  # Its log, its lock, its backups and the daemon's token.
            found += store.parent.glob(f"{glob.escape(store.name)}*")
        return found

    def lock(self, path: Path) -> trio.Lock:
        return self.locks.setdefault(path, trio.Lock())


@contextlib.contextmanager
def places_of(store: str, tools: Callable[[], Iterable[_Tool]]) -> Iterator[Places]:
    """For the store of this identity. The folders of one that is in memory go when it does."""
    if store == ":memory:":
        spare = Path(tempfile.gettempdir(), f"wryme-{secrets.token_hex(16)}").resolve()
        try:
            yield Places(None, spare, tools)
        finally:
            disk.remove_folder(spare)
    elif (path := Path(store)).is_absolute():
        yield Places(path, path.with_name(f"{path.stem}-files"), tools)
    else:
        import platformdirs

        yield Places(None, (platformdirs.user_data_path(_NAME) / "files").resolve(), tools)


class Caller(Struct, frozen=True, eq=False):
    """What a folder needs of the call that opens it."""

    win: int
    limits: Limits
    places: Places
    read: Run
    commit: Run
    sources: Callable[[], Awaitable[Sources]]
    draw_on: Callable[[Iterable[Source]], None]

    def on_window(self, run: Callable[..., T], *values: object) -> Callable[[Any], T]:
        return lambda tx: run(tx, tx.window(self.win), *values)


async def of_window(caller: Caller, root: Path) -> "ToolFolder":
    read, commit = caller.read, caller.commit

    def under_root(places: list[Place]) -> list[Place]:
        return [place for place in places if place.path.parent == root]

    places = await read(caller.on_window(ledger.of_window))
    async with contextlib.AsyncExitStack() as stack:
        if len(under_root(places)) != 1:
            await stack.enter_async_context(caller.places.lock(root))
            for place in await read(caller.on_window(ledger.of_window)):
                moved = root / place.path.name  # Someone may have moved the whole root.
                if moved != place.path and await on_disk(moved.is_dir):
                    await commit(ledger.relocate, place.id, moved)
            if not under_root(await read(caller.on_window(ledger.of_window))):
                await commit(caller.on_window(ledger.make, root))
            places = await read(caller.on_window(ledger.of_window))
        if not under_root(places):
            raise Refused("the folder was deleted or moved just now")
        first, *others = under_root(places)
        with _explained("the folder cannot be opened"):
            await on_disk(root.mkdir, 0o700, parents=True, exist_ok=True)
            await on_disk(first.path.mkdir, 0o700, exist_ok=True)
            await upkeep.settle_orphans(read, commit, first)
            for other in others:
                await upkeep.merge(read, commit, other, first)
    return ToolFolder(first, caller)


async def of_application(caller: Caller, path: Path) -> "ToolFolder":
    place = await caller.commit(ledger.of_application, path)
    await upkeep.settle_orphans(caller.read, caller.commit, place)
    return ToolFolder(place, caller)


@attrs.frozen(repr=False)
class ToolFolder:
    """A folder of files, out of which no path and no link leads. A failure raises `Refused`.

    What is written here keeps the call's sources, and a call that reads it draws on them.
    """

    _place: Place
    _caller: Caller

    @property
    def path(self) -> Path:
        """Where it is. Use this only inside `in_use`."""
        return self._place.path

    async def read(self, path: str) -> bytes:
        most, path = self._caller.limits.document_bytes, _inside(path)
        async with self._reading(inherit=True) as seen:
            with _explained(f"{path!r} cannot be read"):
                data, seen[path] = await on_disk(disk.read, self.path, path, most)
        return data

    async def entries(self, path: str = "") -> dict[str, os.stat_result]:
        """All that is at or below a path, in order. A name passes on marks, but no person."""
        async with self._reading(inherit=False) as seen:
            seen |= await self._below(path)
        return seen

    async def search(self, path: str, look: Callable[[bytes], T | None]) -> dict[str, T]:
        """What `look` finds in each file at or below a path. It runs in a thread."""
        found, most = {}, self._caller.limits.document_bytes

        def examine(name: str) -> None:
            with contextlib.suppress(OSError):
                data, status = disk.read(self.path, name, most)
                if result := look(data):
                    found[name], seen[name] = result, status

        async with self._reading(inherit=True) as seen:
            for name, status in (await self._below(path)).items():
                if stat.S_ISREG(status.st_mode):
                    await on_disk(examine, name)
        return found

    async def write(self, path: str, data: bytes) -> None:
        """Make or replace a file, whole or not at all, with any directories that it needs."""
        async with self._caller.places.lock(self.path):
            await self._write(_inside(path), data)

    async def edit(self, path: str, change: Callable[[bytes], bytes]) -> None:
        """Calls that edit one file take turns, so that none undoes another."""
        async with self._caller.places.lock(self.path):
            await self._write(_inside(path), await on_disk(change, await self.read(path)))

    async def remove(self, path: str) -> None:
        """Remove a file, or a directory with all that is in it."""
        if not (path := _inside(path)):
            raise Refused("name a file or a directory inside the folder")
        async with self._caller.places.lock(self.path), self._changing([]):
            with _explained(f"{path!r} cannot be removed"):
                await on_disk(disk.remove, self.path, path, whole=True)

    @contextlib.asynccontextmanager
    async def in_use(self, command: str = "") -> AsyncIterator[None]:
        """Let a program use `path` freely for as long as the block lasts.

        It may read anything, so the call draws on every mark in the folder, and on all the sources
        of the files that the `command` names. Whatever changes meanwhile gets the call's sources.
        """
        words = {*re.split(r"""[\s/'"`<>|&;()=,]+""", command)}
        sources: dict[Source, None] = {}
        for one in (await self._ledger()).records:
            name = one.path.rpartition("/")[2]
            is_named = one.is_file and (name in words or (" " in name and name in command))
            sources |= dict.fromkeys(one.sources if is_named else marks(one.sources))
        self._caller.draw_on(sources)
        async with self._changing(None):
            yield

    async def fullness(self) -> tuple[float, float]:
        """The shares of `Limits.workspace_bytes` and `Limits.workspace_files` that are used."""
        return self._fullness(await on_disk(disk.scan, self.path))

    def _fullness(self, found: disk.Found, size: int = 0, count: int = 0) -> tuple[float, float]:
        limits, files = self._caller.limits, found.values()
        size += sum(_size(one) for one in files if not stat.S_ISDIR(one.st_mode))
        # What lies too deep to be counted may be any amount.
        count += limits.workspace_files * sum(path.count("/") >= disk.DEEPEST for path in found)
        return size / limits.workspace_bytes, (count + len(found)) / limits.workspace_files

    async def _write(self, path: str, data: bytes) -> None:
        if not path:
            raise Refused("a file needs a name, such as notes.md")
        limits, found = self._caller.limits, await on_disk(disk.scan, self.path)
        new = [str(one) for one in PurePosixPath(path).parents[:-1] if str(one) not in found]
        before, others = self._fullness(found), {k: v for k, v in found.items() if k != path}
        after = self._fullness(others, len(data), len(new) + 1)
        if any(share > max(1, old) for share, old in zip(after, before, strict=True)):
            raise Refused(
                f"the folder has room for {limits.workspace_bytes:,} bytes in"
                f" {limits.workspace_files:,} files (Limits.workspace_bytes, workspace_files)"
            )
        async with self._changing(new):
            with _explained(f"{path!r} cannot be written"):
                await on_disk(disk.write, self.path, path, data)
            new.append(path)

    async def _below(self, path: str) -> disk.Found:
        path, found = _inside(path), await on_disk(disk.scan, self.path)
        if path and path not in found:
            raise Refused(f"there is nothing at {path!r}")
        return {k: v for k, v in found.items() if not path or f"{k}/".startswith(f"{path}/")}

    async def _ledger(self) -> Ledger:
        """An open change may have written anywhere, so whoever looks draws on its marks."""
        account: Ledger = await self._caller.read(ledger.read, self._place.id)
        self._caller.draw_on(marks(one for change in account.changes for one in change.sources))
        return account

    @contextlib.asynccontextmanager
    async def _reading(self, *, inherit: bool) -> AsyncIterator[disk.Found]:
        """Draw on what the block has seen. A file may be replaced just before or after that."""
        seen: disk.Found = {}
        before = await self._ledger()
        yield seen
        known = Records([*before.records, *(await self._ledger()).records])
        sources = {one: None for path in seen for one in known.sources(path, seen[path])}
        self._caller.draw_on(sources if inherit else marks(sources))

    @contextlib.asynccontextmanager
    async def _changing(self, written: list[str] | None) -> AsyncIterator[None]:
        caller, place = self._caller, self._place
        sources = await caller.sources()
        with _explained("the folder cannot be opened"):
            since = await on_disk(disk.now, place.path)
        opening = caller.on_window(
            ledger.open_change, place.id, since, sources if place.ours else marks(sources)
        )
        with trio.CancelScope(shield=True):
            id = await caller.commit(opening)
        try:
            yield
        finally:
            # If this fails the change stays open, which loses no mark.
            with trio.CancelScope(shield=True), contextlib.suppress(WrymeError, OSError):
                if written is None:
                    await self._ledger()
                await upkeep.settle(caller.read, caller.commit, place, id, written)


def _size(status: os.stat_result) -> int:
    """A command can take up blocks beyond a file's end. A block or so is only the disk's habit."""
    return max(status.st_size, status.st_blocks * 512 - 65_536)


def _inside(path: str) -> str:
    given = PurePosixPath(path)
    if given.is_relative_to(WORKSPACE):
        given = given.relative_to(WORKSPACE)
    parts = PurePosixPath(os.path.normpath(given)).parts
    if given.is_absolute() or ".." in parts or "\0" in path or len(parts) > disk.DEEPEST:
        raise Refused(f"{path[:256]!r} is not a path inside the folder, such as notes/plan.md")
    return "/".join(parts)


@contextlib.contextmanager
def _explained(what: str) -> Iterator[None]:
    """The error's own text would tell the model where the folder is."""
    try:
        yield
    except OSError as error:
        is_link = isinstance(error, NotADirectoryError) or "symbolic" in str(error.strerror)
        hint = "; links are not followed" * is_link
        raise Refused(f"{what}: {error.strerror}{hint}") from None
