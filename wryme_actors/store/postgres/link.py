"""One connection to PostgreSQL: opening it again, noticing its silence, and naming its faults."""

import contextlib
import functools
import itertools
import math
import os
import re
import socket
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.numeric import Int8Dumper

from wryme_actors.errors import StoreError
from wryme_actors.store import schema
from wryme_actors.store.engine.database import Again, Damaged, Unreachable

_DEFAULTS = {
    "application_name": "wryme-actors",
    "connect_timeout": "2",
    "target_session_attrs": "read-write",  # of several hosts, the primary
}
_SETTINGS = {
    # Every statement has an index. A plan made while a table was tiny must not stop using it.
    "enable_seqscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "jit": "off",
    # The server must notice a machine that has vanished.
    "tcp_keepalives_idle": "10",
    "tcp_keepalives_interval": "5",
    "tcp_user_timeout": "20s",
}
_SET = "SELECT set_config(name, value, false) FROM unnest(?::text[], ?::text[]) AS s (name, value)"
_DURABLE = (
    "SELECT set_config('synchronous_commit', 'on', false)"
    " WHERE current_setting('synchronous_commit') = 'off'"
)
_REFUSED = (psycopg.OperationalError, errors.ReadOnlySqlTransaction, errors.InsufficientPrivilege)
_POOLED = "is behind a pooler that pools by transaction; connect directly, or pool by session"
_WATCH = 0.5  # seconds between looks at a statement that is under way


class Link:
    """For one thread at a time. A statement unanswered for `patience` seconds breaks it."""

    def __init__(
        self, url: str, settings: Mapping[str, str], patience: float, *, standby: bool = False
    ) -> None:
        self.patience = patience
        self._url = _DEFAULTS | ({"target_session_attrs": "any"} if standby else {}) | _parse(url)
        self._settings = _SETTINGS | dict(settings)
        host, port, database = (self._url.get(key, "") for key in ("host", "port", "dbname"))
        self.identity = f"postgresql://{host}{port and ':'}{port}/{database}"
        self._held = contextlib.ExitStack()
        self._asked = math.inf
        self.is_open = False

    def open(self, *, first: bool = False) -> bool:
        """Connect if need be, and return whether the connection is new."""
        if self.is_open:
            return False
        self.connection = self._connect()
        self._held.callback(self.connection.close)
        # One type for every int, so that each statement is prepared once.
        self.connection.adapters.register_dumper(int, Int8Dumper)
        self._cursor = self.connection.cursor()
        # A descriptor of our own, which libpq cannot close and leave to be reused.
        self.socket = self._held.enter_context(
            socket.socket(fileno=os.dup(self.connection.fileno()))
        )
        closing = threading.Event()
        watchdog = threading.Thread(target=self._watch, args=(closing,), daemon=True)
        watchdog.start()
        self._held.callback(watchdog.join)
        self._held.callback(closing.set)
        self.is_open = True
        try:
            if first:  # Our settings must not reach a session that other programs share.
                self._refuse_shared_sessions()
            self.execute(_SET, [list(self._settings), list(self._settings.values())])
            self.execute(_DURABLE)
        except BaseException:
            self.close()
            raise
        return True

    def _connect(self) -> psycopg.Connection[Any]:
        try:
            return psycopg.connect(
                autocommit=True,
                cursor_factory=psycopg.RawCursor,
                **self._url | {"client_encoding": "utf8"},  # type: ignore[arg-type]
            )
        except psycopg.Error as error:
            raise Unreachable(f"cannot reach {self.identity}: {_cause(error)}") from None

    def _refuse_shared_sessions(self) -> None:
        """Behind a pooler, see whether two connections each keep a server process to themselves."""

        def process(connection: psycopg.Connection[Any]) -> int:
            return int(
                connection.execute("SELECT pg_backend_pid()", prepare=False).fetchall()[0][0]
            )

        with self.talking():
            if process(self.connection) == self.connection.info.backend_pid:
                return
            with self._connect() as other:
                seen = {(process(self.connection), process(other)) for _ in range(5)}
        if len(seen) > 1 or any(ours == theirs for ours, theirs in seen):
            raise StoreError(f"{self.identity} {_POOLED}")

    def close(self) -> None:
        self.is_open = False
        self._held.close()

    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        with self.talking():
            cursor = self._cursor.execute(_numbered(sql), values or None)
            return [] if cursor.rownumber is None else cursor.fetchall()

    def execute_rows(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        """Run a statement with all the rows in place of its `{}`. It is too rare to prepare."""
        sql = sql.format(_marks(len(rows[0]), len(rows)))
        with self.talking():
            self._cursor.execute(sql, [*itertools.chain(*rows)], prepare=False)

    def together(self, *statements: tuple[str, Sequence[object]]) -> list[Any]:
        """Send statements as one message, and return the rows of the last.

        A pipeline would send them one by one, and this process might freeze in between.
        """
        sql = ";".join(sql for sql, _ in statements).replace("?", "%s")
        with self.talking(), psycopg.ClientCursor(self.connection) as cursor:
            cursor.execute(sql, [value for _, values in statements for value in values])
            while cursor.nextset():
                pass
            return cursor.fetchall()

    def load(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        sql = f"COPY {table} ({', '.join(columns)}) FROM STDIN"
        with self.talking(), self._cursor.copy(sql) as copy:
            for row in rows:
                copy.write_row(row)

    @contextlib.contextmanager
    def talking(self) -> Iterator[None]:
        self._asked = time.monotonic()
        try:
            yield
        except psycopg.Error as error:
            said = f"{self.identity}: {_cause(error)}"
            if self.connection.closed:
                self.close()
                raise Again(f"lost the connection to {said}") from None
            if isinstance(error, errors.DeadlockDetected):
                raise Again(said) from None
            if isinstance(error, errors.DataCorrupted | errors.IndexCorrupted):
                raise Damaged(f"{said}. It is damaged; restore a backup") from None
            if isinstance(
                error, errors.DuplicatePreparedStatement | errors.InvalidSqlStatementName
            ):
                raise StoreError(f"{self.identity} {_POOLED}") from None
            if isinstance(error, _REFUSED):
                raise StoreError(f"cannot write to {said}") from None
            raise
        finally:
            self._asked = math.inf

    def _watch(self, closing: threading.Event) -> None:
        """TCP cannot tell a frozen server, or a proxy that has lost it, from a slow one."""
        while not closing.wait(_WATCH):
            if time.monotonic() - self._asked > self.patience:
                with contextlib.suppress(OSError):
                    self.socket.shutdown(socket.SHUT_RDWR)


def _parse(url: str) -> dict[str, str]:
    """libpq's own errors quote the URL, and an unescaped password spills into the other parts."""
    with contextlib.suppress(psycopg.Error, UnicodeError):
        parts = {key: str(value) for key, value in conninfo_to_dict(url).items()}
        if "@" not in url.partition("://")[2].partition("/")[2].partition("?")[0] and (
            "@" not in parts.get("host", "") and re.fullmatch(r"[\d,]*", parts.get("port", ""))
        ):
            return parts
    raise StoreError(
        "the store's URL is not like postgresql://user:password@host:5432/database?option=value;"
        " percent-encode any @, / or % in the password, and check the options' names"
    )


def _cause(error: psycopg.Error) -> str:
    return " ".join((error.diag.message_primary or str(error)).split())


@functools.lru_cache(1024)
def _numbered(sql: str) -> str:
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", schema.READ_PRIVATE.sub(r"\g<column>", sql))


@functools.lru_cache(256)
def _marks(width: int, rows: int) -> str:
    numbers = (range(row * width + 1, (row + 1) * width + 1) for row in range(rows))
    return ", ".join(f"({', '.join(f'${number}' for number in row)})" for row in numbers)
