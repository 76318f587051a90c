"""The store in one SQLite file, which one supervisor at a time may write."""

import contextlib
import fcntl
import os
import sqlite3
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from wryme_actors.errors import StoreError
from wryme_actors.store import forks, gaps, migrating, schema
from wryme_actors.store.database import Corrupt, Damaged, Database, Unreachable
from wryme_actors.store.signals import Signal

_APPLICATION = int.from_bytes(b"wrym")
_SPELLINGS = {
    "serial": "INTEGER PRIMARY KEY AUTOINCREMENT",
    "real": "REAL",
    "bytes": "BLOB",
    "compact": "WITHOUT ROWID",
    "schema": "main.",
    "search": schema.FTS5.format(name="search"),
}
_OLDEST = (3, 35)  # for RETURNING
_LOCK_WAIT = 2.5  # seconds
_WIPED_AT_ONCE = 2_048  # pages
_FULL = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
_PASSING = (
    *_FULL,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_NOMEM,
    sqlite3.SQLITE_READONLY,
)


class InUse(StoreError):
    """Another supervisor holds the file."""


def located(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path)).resolve()  # noqa: PTH111, since a Path raises for ~typo


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep every other supervisor away from a store."""
    # A file of its own: closing any descriptor of the database would drop SQLite's locks.
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    lock = os.open(f"{path}.lock", os.O_RDWR | os.O_CREAT, 0o600)
    with os.fdopen(lock), forks.kept_from_children(lock):
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InUse(f"{path} is in use by another supervisor; stop that first") from None
        yield


class SQLite(Database):
    def __init__(self, store: str | os.PathLike[str], *, read_only: bool = False) -> None:
        if sqlite3.sqlite_version_info < _OLDEST:
            found = ".".join(map(str, sqlite3.sqlite_version_info))
            raise StoreError(
                f"a store needs SQLite 3.35 or later, and this Python has {found}:"
                " use a newer Python build, or PostgreSQL"
            )
        self._path = None if store == ":memory:" else located(store)
        self.identity = str(self._path or store)
        self.in_use = threading.Lock()
        self.erases = bool(self._path) and not read_only
        self.backups: list[Path] = []  # those under way
        self._read_only = read_only
        self._files: dict[str, os.stat_result] = {}
        self._misplaced_commit: Unreachable | None = None
        self._older_version: int | None = None
        self._locked_out = False
        try:
            with contextlib.ExitStack() as stack:
                self._open(stack, read_only)
                self._held = stack.pop_all()
        except (OSError, sqlite3.Error) as error:
            raise StoreError(f"cannot open the store {self.identity}: {error}") from None

    def _open(self, stack: contextlib.ExitStack, read_only: bool) -> None:
        if self._path:
            version = self._version(self._path)
            if read_only and not version:
                raise StoreError(f"{self._path} holds no current store; a supervisor makes one")
            if not read_only:
                stack.enter_context(locked(self._path))
                # This is closed after the connection, since closing it drops SQLite's locks.
                self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
                stack.callback(os.close, self._descriptor)
        self._connection = stack.enter_context(self._connect("ro" if read_only else "rw"))
        if read_only:
            return self._read_as_ours()
        for pragma in (
            "journal_mode = WAL",
            "synchronous = FULL",
            "fullfsync = ON",
            "secure_delete = ON",
        ):
            self.execute(f"PRAGMA {pragma}")
        version = self.execute("PRAGMA user_version")[0][0]
        if version != schema.VERSION:
            with self.transaction([]):
                migrating.migrate(self, version, _SPELLINGS)
                self.execute(f"PRAGMA application_id = {_APPLICATION}")
                self.execute(f"PRAGMA user_version = {schema.VERSION}")
        if self._path:
            names = [f"{self._path}{ending}" for ending in ("", "-wal", "-shm", ".lock")]
            self._files = {name: Path(name).stat() for name in names}
        return None

    def _read_as_ours(self) -> None:
        """A reader may not migrate an older store, which an older supervisor may be using."""
        if (version := self.execute("PRAGMA user_version")[0][0]) < schema.VERSION:
            self._older_version = version
            for statement in schema.stand_ins(version, _SPELLINGS):
                self.execute(statement)
        self.execute("PRAGMA query_only = ON")

    def for_reading(self) -> Database:
        return SQLite(self._path, read_only=True) if self._path and not self._read_only else self

    def _connect(self, mode: str) -> contextlib.closing[sqlite3.Connection]:
        uri = f"{self._path.as_uri()}?mode={mode}" if self._path else ":memory:"
        return contextlib.closing(
            sqlite3.connect(
                uri, _LOCK_WAIT, uri=True, isolation_level=None, check_same_thread=False
            )
        )

    def _version(self, path: Path) -> int:
        """Look without writing, since the file may be someone else's."""
        if not path.exists():
            return 0
        if not path.is_file():
            raise StoreError(f"{path} is not a file; a store is one, such as bot.db")
        # A reader of a WAL file would leave a log beside it, so it is used only if one is there.
        # A crash's journal is ignored, as only a writer can undo it. Ours covers just page one.
        with self._connect("ro" if Path(f"{path}-wal").exists() else "ro&immutable=1") as reader:
            application, version, pages = reader.execute(
                "SELECT * FROM pragma_application_id, pragma_user_version, pragma_page_count"
            ).fetchone()
        if application != _APPLICATION and (application or version or pages > 1):
            raise StoreError(f"{path} is another program's database. It was left untouched")
        schema.check(str(path), version)
        return int(version)

    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        return self._connection.execute(sql, values).fetchall()

    @contextlib.contextmanager
    def transaction(self, signals: list[Signal]) -> Iterator[float]:
        self._check_files()
        with self._naming_faults(), self._connection:
            self._begin()
            yield time.time()
        try:
            self._check_files()
        except Unreachable as error:
            self._misplaced_commit = error  # If the files came back, a retry would write it twice.
            raise

    def _check_files(self) -> None:
        """SQLite goes on writing to a file that has lost its name, and which no start will find."""
        if self._misplaced_commit:
            raise self._misplaced_commit
        if moved := self._moved():
            raise Unreachable(
                f"{moved[0]} was removed or replaced while the store was open, so nothing more is"
                " stored; restart the supervisor"
            )

    def _moved(self) -> list[str]:
        return [name for name, opened in self._files.items() if not _still_at(name, opened)]

    @contextlib.contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if str(error).startswith("Could not decode to UTF-8"):  # The rest quotes the text.
                raise Corrupt("a stored entry is corrupt: it is not UTF-8") from None
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise Damaged(f"{self.identity} is damaged ({error}); restore a backup") from None
            if code == sqlite3.SQLITE_BUSY:
                self._wait_for_locks(False)
                raise Unreachable(f"another program has locked {self.identity}") from None
            if code not in _PASSING:
                raise
            hint = ". Is the disk full?" if code in _FULL else ""
            raise StoreError(f"cannot write to {self.identity}: {error}{hint}") from None

    def _begin(self) -> None:
        self.execute("BEGIN" if self._read_only else "BEGIN IMMEDIATE")
        if self._locked_out:
            self._wait_for_locks(True)
        if self._older_version and self.execute("PRAGMA user_version") != [(self._older_version,)]:
            raise StoreError(
                f"{self.identity} has been migrated since it was opened; open it again"
            )

    def _wait_for_locks(self, patiently: bool) -> None:
        """Once a lock has outlasted one wait, later writes are refused quickly until it is gone."""
        self._locked_out = not patiently
        seconds = _LOCK_WAIT if patiently else _LOCK_WAIT / 50
        self.execute(f"PRAGMA busy_timeout = {seconds * 1000:.0f}")

    def index(self, span: int, tokens: Collection[str]) -> None:
        self.execute("INSERT INTO search (rowid, words) VALUES (?, ?)", (span, " ".join(tokens)))

    def matching(self, terms: Sequence[str]) -> tuple[str, str]:
        quoted = (f'"{term[:-1]}"*' if term.endswith("*") else f'"{term}"' for term in terms)
        return "search MATCH ?", " ".join(quoted)

    def vacuum(self) -> None:
        with self._naming_faults():
            self.execute("VACUUM")

    def wipe(self) -> Iterator[bool]:
        """Empty the log, and zero the gaps in all pages. Yields False while a reader hinders it."""
        with self.transaction([]):
            [layout] = self.execute("SELECT * FROM pragma_page_count, pragma_auto_vacuum")
        if not gaps.can_tell_pages_apart(*layout):
            self.vacuum()
        page, pages = 0, 1
        while page < pages:
            if not self._empty_log():
                yield False
                continue
            with self.transaction([]):
                sql = "SELECT * FROM pragma_page_size, pragma_page_count, pragma_auto_vacuum"
                [(size, pages, auto_vacuum)] = self.execute(sql)
                if not gaps.can_tell_pages_apart(pages, auto_vacuum):
                    return
                try:
                    if not Path(f"{self._path}-wal").stat().st_size:  # Nobody wrote in between.
                        gaps.zero(self._descriptor, size, page, _WIPED_AT_ONCE)
                        page += _WIPED_AT_ONCE
                except OSError as error:
                    raise StoreError(f"cannot write to {self.identity}: {error}") from None
            self.execute("PRAGMA shrink_memory")  # A cached page would bring its gap back.
            yield True

    def _empty_log(self) -> bool:
        """Writes wait while this waits for readers, so it gives up quickly."""
        self._check_files()
        self._wait_for_locks(False)
        try:
            with self._naming_faults():
                return not self.execute("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]
        finally:
            self._wait_for_locks(True)

    def backup(self, target: Path) -> None:
        if not self._path:
            raise StoreError("a store in memory cannot be backed up")
        target = located(target)
        self.backups.append(target)
        try:
            with contextlib.ExitStack() as undo, self._connect("ro") as connection:
                target.touch(0o600, exist_ok=False)
                undo.callback(target.unlink)
                with contextlib.closing(sqlite3.connect(target)) as copy:
                    connection.backup(copy)
                undo.pop_all()
        except (OSError, sqlite3.Error) as error:
            raise StoreError(f"cannot back up to {target}: {error}") from None
        finally:
            self.backups.remove(target)

    def close(self) -> None:
        if self._moved() == [self.identity]:
            # SQLite would leave its log, and the next start would apply it to the wrong file.
            with contextlib.suppress(sqlite3.Error):
                self.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        self._held.close()


def _still_at(name: str, opened: os.stat_result) -> bool:
    try:
        return os.path.samestat(os.stat(name), opened)  # noqa: PTH116, since every commit asks
    except OSError:
        return False
