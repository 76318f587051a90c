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
from wryme_actors.store import migrating, schema
from wryme_actors.store.database import Damaged, Database, Unreachable
from wryme_actors.store.signals import Signal

_APPLICATION = int.from_bytes(b"wrym")
_SPELLINGS = {
    "serial": "INTEGER PRIMARY KEY AUTOINCREMENT",
    "real": "REAL",
    "compact": "WITHOUT ROWID",
    "schema": "main.",
    # Words are split and folded before they get here, so the plainest tokenizer is right.
    "search": "CREATE VIRTUAL TABLE search USING fts5(words, tokenize=ascii, detail=none)",
}
_LOCK_WAIT = 2.5  # seconds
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


class SQLite(Database):
    def __init__(self, store: str | os.PathLike[str], *, read_only: bool = False) -> None:
        self._path = None if store == ":memory:" else located(store)
        self.identity = str(self._path or store)
        self.in_use = threading.Lock()
        self._read_only = read_only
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
                self._lock(self._path, stack)
                self._path.touch(0o600)
        self._connection = stack.enter_context(self._connect("ro" if read_only else "rw"))
        if read_only:
            return self._read_as_ours()
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON"):
            self.execute(f"PRAGMA {pragma}")
        version = self.execute("PRAGMA user_version")[0][0]
        if version != schema.VERSION:
            with self.transaction([]):
                migrating.migrate(self, version, _SPELLINGS)
                self.execute(f"PRAGMA application_id = {_APPLICATION}")
                self.execute(f"PRAGMA user_version = {schema.VERSION}")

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

    def _lock(self, path: Path, stack: contextlib.ExitStack) -> None:
        # A file of its own: closing any descriptor of the database would drop SQLite's locks.
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        lock = os.open(f"{path}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        stack.callback(os.close, lock)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InUse(f"{path} is in use by another supervisor; stop that first") from None

    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        return self._connection.execute(sql, values).fetchall()

    @contextlib.contextmanager
    def transaction(self, signals: list[Signal]) -> Iterator[float]:
        try:
            with self._connection:
                self._begin()
                yield time.time()
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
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

    def backup(self, target: Path) -> None:
        if not self._path:
            raise StoreError("a store in memory cannot be backed up")
        target = located(target)
        try:
            with contextlib.ExitStack() as undo, self._connect("ro") as connection:
                target.touch(0o600, exist_ok=False)
                undo.callback(target.unlink)
                with contextlib.closing(sqlite3.connect(target)) as copy:
                    connection.backup(copy)
                undo.pop_all()
        except (OSError, sqlite3.Error) as error:
            raise StoreError(f"cannot back up to {target}: {error}") from None

    def close(self) -> None:
        self._held.close()
