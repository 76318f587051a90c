"""What a database must provide, and how a batch of operations becomes one transaction."""

import abc
import collections
import functools
import itertools
import json
import operator
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, cast

from msgspec import Struct, field

from wryme_actors.config.limits import Limits
from wryme_actors.errors import Stopped, StoreError, WindowGone, WrymeError
from wryme_actors.history.events import Event
from wryme_actors.store.engine.deferred import Deferrable, update
from wryme_actors.store.engine.signals import Announced, Signal
from wryme_actors.store.row import COLUMNS, SELECT, Row, values_of

P = ParamSpec("P")
T = TypeVar("T")
Words = str | bytes | None  # a value for a column in `schema.PRIVATE`

_TRIES = 4


class Unreachable(StoreError):
    """The database cannot be reached just now, so no operation is worth trying alone."""


class Again(Unreachable):
    """The transaction was undone, by a deadlock or a lost connection, and may work at once."""


class InDoubt(Unreachable):
    """A stop has ended the wait to learn whether a transaction was committed."""


class Damaged(StoreError):
    """The database is corrupt. Writing on could make it worse, so the supervisor stops."""


class Corrupt(StoreError):
    """One stored row cannot be read. No waiting mends it, and the rest of the store is sound."""


class Lost(WrymeError):
    """This node no longer runs the window."""


class Database(abc.ABC):
    """One connection. Whoever uses it holds `in_use`."""

    in_use: threading.Lock

    shared = False  # whether other nodes may be using it
    erases = False  # whether the traces of deleted rows are ours to remove
    for_update = ""  # what a SELECT needs, to lock its rows
    identity = ""  # the same at every start, and free of passwords

    @abc.abstractmethod
    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        """Run one statement, which has `?` for each value, and return its rows."""

    @abc.abstractmethod
    def write(self, write: Deferrable, rows: Sequence[Sequence[object]]) -> None:
        """Make a write for each row of values, in their order."""

    @abc.abstractmethod
    def transaction(self, signals: list[Signal]) -> AbstractContextManager[float]:
        """Yield the time, then commit. The database's own faults come out as `StoreError`.

        A shared database sends `signals` to the other nodes, and adds theirs, in their order.
        """

    @abc.abstractmethod
    def index(self, rows: Mapping[int, Collection[str]], table: str = "search") -> None:
        """Add rows of tokens to a full-text index, which is a table that is keyed by `rowid`."""

    @abc.abstractmethod
    def matching(self, tokens: Sequence[str], table: str = "search") -> tuple[str, str]:
        """A condition that a row of such a table has any of the tokens, and its one value."""

    @abc.abstractmethod
    def vector(self, values: Sequence[float]) -> object:
        """What the column `vector` must hold for these. The caller must store it, just once."""

    @abc.abstractmethod
    def closeness(self, values: Sequence[float]) -> tuple[str, Sequence[object]]:
        """The cosine of the column `vector` with a unit vector, as SQL with its values.

        It is NULL for a vector of another size.
        """

    def prepare_for_vectors(self) -> None:  # noqa: B027
        """Switch on what the database has for comparing vectors, if that is allowed."""

    @abc.abstractmethod
    def backup(self, target: Path) -> None:
        """Copy the store to a new file. This alone may run beside a transaction."""

    @abc.abstractmethod
    def for_reading(self) -> "Database":
        """A second connection that only reads, or this one if there can be no second."""

    def private(self, values: Sequence[Words]) -> Sequence[Words]:
        """What columns in `schema.PRIVATE` must hold for these values."""
        return values

    def empty_log(self) -> bool:
        """Leave no older version of any row in the files. Returns False if a reader hinders it."""
        return True

    def replace_signals(self, win: int, instead: Signal) -> None:  # noqa: B027
        """Replace the signals about a window that are kept for other nodes."""

    def check(self) -> None:  # noqa: B027
        """Read the whole store, and raise `Damaged` if it is not sound."""

    def exclude(self, name: str, *, shared: bool = False) -> None:  # noqa: B027
        """Lock a name until the transaction ends. `shared` holders do not exclude each other."""

    def hurry(self) -> None:  # noqa: B027
        """The supervisor is stopping, so wait no longer for a database that has gone."""

    @abc.abstractmethod
    def close(self) -> None: ...


class Tx(Struct, eq=False):
    database: Database
    limits: Limits
    node: int
    now: float = 0.0
    writes: int = 0
    signals: list[Signal] = field(default_factory=list)
    _rows: dict[int, tuple[Row, tuple[object, ...]]] = field(default_factory=dict)
    _stations: list[str] | None = None
    # These rows' values are those that the running operation first saw.
    _lent: dict[Row, tuple[object, ...]] = field(default_factory=dict)
    _deferred: dict[Deferrable, dict[object, Sequence[Any]]] = field(default_factory=dict)

    def attempt(self, operation: "Operation[Any]") -> None:
        """Run one operation of a batch. This raises if the whole transaction must be undone."""
        self._lent, before = {}, (self.writes, len(self.signals))
        try:
            operation.result, operation.error = operation.run(self), None
        except WrymeError as refusal:
            changed = any(values_of(row) != values for row, values in self._lent.items())
            changed |= before != (self.writes, len(self.signals))
            if changed or isinstance(refusal, StoreError):
                raise
            operation.error = refusal

    def run(self, sql: str, *values: object) -> list[Any]:
        if self._deferred:
            self._send_deferred(sql)
        self.writes += not sql.startswith("SELECT")
        return self.database.execute(sql, values)

    def defer(self, write: Deferrable, values: Sequence[Any], key: object = None) -> None:
        """Run a write at the commit, or else just before the next statement that names its table.

        So nothing can tell that it waited. Until then, it is among `deferred` under its `key`.
        """
        if write not in self._deferred:
            self._send_deferred(write.sql)
        self.writes += 1
        self._deferred.setdefault(write, {})[key or self.writes] = values

    def add(self, write: Deferrable, keys: tuple[object, ...], counts: Sequence[int]) -> None:
        """Defer a `summing`. One statement cannot change a row twice, so the counts meet here."""
        if earlier := self.deferred(write).get(keys):
            counts = [*map(operator.add, earlier[len(keys) :], counts)]
        self.defer(write, (*keys, *counts), keys)

    def deferred(self, write: Deferrable) -> dict[object, Any]:
        """The values that still wait. Those that are removed from here are never written."""
        return self._deferred.get(write, {})

    def _send_deferred(self, before: str | None = None) -> None:
        for write in [one for one in self._deferred if before is None or one.table in before]:
            self._send(write, self._deferred.pop(write).values())

    def _send(self, write: Deferrable, rows: Iterable[Sequence[Any]]) -> None:
        stored = [[*values] for values in rows]
        if cells := [*itertools.product(stored, write.private)]:
            held = self.database.private([values[at] for values, at in cells])
            for (values, at), one in zip(cells, held, strict=True):
                values[at] = one
        if stored:
            self.database.write(write, stored)

    def value(self, sql: str, *values: object) -> Any:
        rows = self.run(sql, *values)
        return rows[0][0] if rows else None

    def private(self, value: Words) -> Words:
        """Prepare a value for a column in `schema.PRIVATE`. The caller must store it, just once."""
        return None if value is None else self.database.private([value])[0]

    def announce(self, row: Row, event: Event) -> None:
        self.signals.append(Announced(row.id, event))

    def lock(self, wins: Collection[int]) -> list[Row]:
        """Load those that exist, for changing. All nodes go in one order, and do not deadlock."""
        self.load(wins)
        return [self.window(win) for win in sorted(wins) if win in self._rows]

    def lock_found(self, sql: str, *values: object) -> list[Row]:
        """Lock the windows whose ids a query finds."""
        return self.lock([win for (win,) in self.run(sql, *values)])

    def load(self, wins: Collection[int]) -> None:
        wanted = sorted(set(wins) - self._rows.keys())
        for at in range(0, len(wanted), 500):
            some = wanted[at : at + 500]
            sql = f"{SELECT} WHERE id IN ({', '.join('?' * len(some))}) ORDER BY id"
            for found in self.run(sql + self.database.for_update, *some):
                self._rows[found[0]] = Row(*found), tuple(found)

    def peek(self, win: int) -> Row | None:
        """A window that is not to be changed. Locking it out of order could deadlock."""
        if win in self._rows:
            return self._rows[win][0]
        return next(self.peek_where("id = ?", win), None)

    def peek_where(self, condition: str, *values: object) -> Iterator[Row]:
        """Windows as they were last saved, which are not to be changed."""
        return itertools.starmap(Row, self.run(f"{SELECT} WHERE {condition}", *values))

    def window(self, win: int) -> Row:
        if win not in self._rows:
            self.load([win])
        if win not in self._rows:
            raise WindowGone("the window was deleted")
        if (row := self._rows[win][0]) not in self._lent:
            self._lent[row] = values_of(row)
        return row

    def forget(self, row: Row) -> None:
        del self._rows[row.id]

    def may_claim(self, row: Row) -> bool:
        """Whether this node has the window's station, and cannot be buried before the commit."""
        if not self.database.shared:
            return True
        if self._stations is None:
            sql = "SELECT stations FROM nodes WHERE id = ? FOR KEY SHARE"
            self._stations = json.loads(self.value(sql, self.node) or "[]")
        return bool(self._stations) and row.station in (None, *self._stations)

    def fence(self, row: Row) -> None:
        """Refuse a write for a turn that another node has taken over."""
        if row.owner != self.node:
            raise Lost(f"window {row.name!r} has moved to another node")

    def save(self) -> None:
        """Write all that has changed. Call this before a query that reads `windows` itself."""
        self._send_deferred()
        updates = collections.defaultdict(list)
        for win, (row, saved) in self._rows.items():
            if (values := values_of(row)) != saved:
                changed = tuple(map(operator.ne, values, saved))
                updates[changed].append((*itertools.compress(values, changed), win))
                self._rows[win] = row, values
        for changed, rows in updates.items():
            self.writes += 1
            self._send(_update(changed), rows)


@functools.lru_cache(256)
def _update(changed: tuple[bool, ...]) -> Deferrable:
    return update("windows", [*itertools.compress(COLUMNS, changed)])


# An operation's function takes these first, and then the caller's own arguments.
OnStore = Callable[Concatenate[Tx, P], T]
OnWindow = Callable[Concatenate[Tx, Row, P], T]


class Operation(Struct, Generic[T], eq=False):
    """A function to run, the window that it changes, and afterwards what came of it."""

    run: Callable[[Tx], T]
    win: int | None = None
    result: T | None = None
    error: Exception | None = None
    wrote: bool = False  # Its transaction changed something, which proves that the store has room.
    unreachable: bool = False

    def unwrap(self) -> T:
        if self.error:
            raise self.error
        return cast("T", self.result)


def commit(
    begin: Callable[[], Tx], batch: Sequence[Operation[Any]], tries: int = _TRIES
) -> list[Signal]:
    """Run a batch in one transaction, or one by one if any of it spoils the transaction."""
    tx = begin()
    try:
        with tx.database.in_use, tx.database.transaction(tx.signals) as tx.now:
            tx.load([operation.win for operation in batch if operation.win is not None])
            for operation in batch:
                tx.attempt(operation)
            tx.save()
    except Damaged:
        raise
    except Exception as error:
        if isinstance(error, Again) and tries > 1:
            return commit(begin, batch, tries - 1)
        if len(batch) > 1 and not isinstance(error, Unreachable):
            return [signal for operation in batch for signal in commit(begin, [operation])]
        for operation in batch:
            operation.error = _for_caller(error)
            operation.unreachable = isinstance(error, Unreachable)
        return []
    for operation in batch:
        operation.wrote = bool(tx.writes)
    return tx.signals


def _for_caller(error: Exception) -> Exception:
    if isinstance(error, Corrupt) or not isinstance(error, StoreError):
        return error
    return (Stopped if isinstance(error, InDoubt) else StoreError)(*error.args)
