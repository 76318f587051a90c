"""The store in one SQLite file, which one supervisor at a time may write."""

import contextlib
import logging
import math
import os
import shutil
import sqlite3
import struct
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from wryme_actors.errors import StoreError
from wryme_actors.store import conversions, schema
from wryme_actors.store.engine.database import Corrupt, Damaged, Database, Unreachable, Words
from wryme_actors.store.engine.deferred import Deferrable
from wryme_actors.store.engine.signals import Signal
from wryme_actors.store.sqlite import bulk, files, slots
from wryme_actors.store.sqlite.files import LOCK_WAIT, located

log = logging.getLogger("wryme_actors")

# Terms are digests by the time that they get to SQLite, so the plainest tokenizer is right.
_FULL_TEXT = "CREATE VIRTUAL TABLE {} USING fts5(words, tokenize=ascii, detail=none, columnsize=0)"
_SPELLINGS = {
    "serial": "INTEGER PRIMARY KEY AUTOINCREMENT",
    "real": "REAL",
    "bytes": "BLOB",
    "compact": "WITHOUT ROWID",
    "vector": "BLOB",
    "search": _FULL_TEXT.format("search"),
    "passage_terms": _FULL_TEXT.format("passage_terms"),
    "slots": slots.TABLES,
    "signals": "",
}
_OLDEST = (3, 35)  # for RETURNING
_WORTH_SHRINKING = 16 * 2**20  # bytes in free slots
_FULL = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
_PASSING = (
    *_FULL,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_NOMEM,
    sqlite3.SQLITE_READONLY,
)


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
        self._locked_out = False
        try:
            with contextlib.ExitStack() as stack:
                (self._open_to_read if read_only else self._open)(stack)
                self._held = stack.pop_all()
        except (OSError, sqlite3.Error) as error:
            raise StoreError(f"cannot open the store {self.identity}: {error}") from None

    def _open(self, stack: contextlib.ExitStack) -> None:
        path = self._path
        if path:
            files.version_of(path)  # No lock is left beside another program's file.
            stack.enter_context(files.locked(path))
            if not path.exists():
                path.touch(0o600)
        self.connection = stack.enter_context(contextlib.closing(files.connect(path)))
        for pragma in (
            "journal_mode = WAL",
            "synchronous = FULL",
            "fullfsync = ON",
            "secure_delete = ON",
        ):
            self.execute(f"PRAGMA {pragma}")
        if (version := self._version()) == schema.VERSION:
            slots.install_triggers(self.connection)
        else:
            if path and version:
                _back_up_before_migrating(path, version)
            self._migrate(version)
        if path:
            self._shrink(path)
            names = [f"{path}{ending}" for ending in ("", "-wal", "-shm", ".lock")]
            self._files = {name: Path(name).stat() for name in names}

    def _open_to_read(self, stack: contextlib.ExitStack) -> None:
        """An older supervisor may be using an older store, so a reader migrates a copy of it."""
        if not (self._path and (version := files.version_of(self._path))):
            raise StoreError(f"{self.identity} holds no current store; a supervisor makes one")
        reader = contextlib.closing(files.connect_reader(self._path))
        self.connection = stack.enter_context(reader)
        if version < schema.VERSION:
            # With no name, it is a temporary file that nothing else can open.
            copy = sqlite3.connect("", isolation_level=None, check_same_thread=False)
            self.connection.backup(stack.enter_context(contextlib.closing(copy)))
            self.connection = copy
            self._migrate(self._version())
        self.execute("PRAGMA query_only = ON")

    def _version(self) -> int:
        return int(self.execute("PRAGMA user_version")[0][0])

    def _migrate(self, version: int) -> None:
        with self._naming_faults(), self.connection:
            self.execute("BEGIN IMMEDIATE")
            statements = schema.statements(self.identity, version, _SPELLINGS)
            for statement in statements if version else schema.folded(statements):
                self.execute(statement)
            if 0 < version < schema.FIRST_WITH_SLOTS:
                for table, columns in schema.PRIVATE.items():
                    for column in columns:
                        slots.move_in(self.connection, table, column)
                self.execute("INSERT INTO erasures (free_pages) VALUES (1)")
            slots.install_triggers(self.connection)
            conversions.convert(self, version)
            self.execute(f"PRAGMA application_id = {files.APPLICATION}")
            self.execute(f"PRAGMA user_version = {schema.VERSION}")

    def _shrink(self, path: Path) -> None:
        """Rewrite the file if most of it is free slots, or if words have moved about in it."""
        free, size = slots.free_bytes(self.connection), path.stat().st_size
        if free > max(_WORTH_SHRINKING, size / 2) and shutil.disk_usage(path).free > 2 * size:
            with self.transaction([]):
                slots.drop_free(self.connection)
                self.execute("INSERT INTO erasures (free_pages) VALUES (1)")
        if self.execute("SELECT 1 FROM erasures WHERE free_pages = 1"):
            with self._naming_faults():
                self.execute("VACUUM")
                self.execute("UPDATE erasures SET free_pages = 0")

    def for_reading(self) -> Database:
        return SQLite(self._path, read_only=True) if self._path and not self._read_only else self

    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        return self.connection.execute(slots.resolved(sql), values).fetchall()

    def write(self, write: Deferrable, rows: Sequence[Sequence[object]]) -> None:
        if len(rows) > 1 and not write.many_needs_postgres:
            bulk.run(self.connection, write.for_many, rows)
        else:
            self.connection.executemany(write.sql, rows)

    def private(self, values: Sequence[Words]) -> Sequence[Words]:
        return slots.fill(self.connection, values)

    @contextlib.contextmanager
    def transaction(self, signals: list[Signal]) -> Iterator[float]:
        self._check_files()
        with self._naming_faults(), self.connection:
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

    def _wait_for_locks(self, patiently: bool) -> None:
        """Once a lock has outlasted one wait, later writes are refused quickly until it is gone."""
        self._locked_out = not patiently
        seconds = LOCK_WAIT if patiently else LOCK_WAIT / 50
        self.execute(f"PRAGMA busy_timeout = {seconds * 1000:.0f}")

    def index(self, rows: Mapping[int, Collection[str]], table: str = "search") -> None:
        sql = f"INSERT INTO {table} (rowid, words) VALUES (?, ?)"
        self.connection.executemany(sql, [(id, " ".join(tokens)) for id, tokens in rows.items()])

    def matching(self, tokens: Sequence[str], table: str = "search") -> tuple[str, str]:
        return f"{table} MATCH ?", " OR ".join(f'"{token}"' for token in tokens)

    def vector(self, values: Sequence[float]) -> object:
        return self.private([struct.pack(f"<{len(values)}f", *values)])[0]

    def closeness(self, values: Sequence[float]) -> tuple[str, Sequence[object]]:
        asked, packed = tuple(values), struct.Struct(f"<{len(values)}f")

        def cosine(stored: bytes) -> float | None:
            """For unit vectors this follows from their distance, which Python works out in C."""
            fits = len(stored) == packed.size
            return 1 - math.dist(asked, packed.unpack(stored)) ** 2 / 2 if fits else None

        self.connection.create_function("closeness", 1, cosine)
        return "closeness(bytes_of(vector))", ()

    def check(self) -> None:
        with self._naming_faults():
            [(finding,)] = self.execute("PRAGMA integrity_check(1)")
        if finding != "ok":
            finding = " ".join(finding.split())
            raise Damaged(f"{self.identity} is damaged ({finding}); restore a backup")

    def empty_log(self) -> bool:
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
            files.copy(self._path, target)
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


def unpacked(vector: bytes) -> list[float]:
    return [*struct.unpack(f"<{len(vector) // 4}f", vector)]


def _back_up_before_migrating(path: Path, version: int) -> None:
    """An older release cannot open a migrated store, so this is the way back to it."""
    backup = path.with_name(f"format-{version}-backup-of-{path.name}")
    unfinished = backup.with_name(f"unfinished-{backup.name}")
    files.remove(unfinished)
    files.copy(path, unfinished)
    files.remove(backup)
    files.rename(unfinished, backup)
    log.warning(
        "%s is being migrated to format %d. It was first copied to %s, which deleting and erasing"
        " do not reach: remove that once you are sure of the upgrade",
        *(path, schema.VERSION, backup),
    )


def _still_at(name: str, opened: os.stat_result) -> bool:
    try:
        return os.path.samestat(os.stat(name), opened)  # noqa: PTH116, since every commit asks
    except OSError:
        return False
