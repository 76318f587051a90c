"""Where SQLite keeps users' words, so that erasing them leaves no copy in the file.

When SQLite rebalances a b-tree, it leaves old copies of rows in the unused parts of pages, even
with `secure_delete`. Only a row that never moves is safe. So these invariants hold:

- A column in `schema.PRIVATE` holds the number of a *slot*, as a blob, and the slot holds the
  words. The column may also hold plain text that is nobody's words, such as `{}`.
- Slots are only appended, and are never deleted or resized, so no slot ever moves.
- Each slot in use is named by exactly one value. When that value is deleted or replaced, a trigger
  overwrites the slot with zeros, and lists it as free.
- A slot is one of a few sizes, so that free ones are soon used again.

Operations write a value with `tx.private(text)`, and read one with `text_of(column)` or
`bytes_of(column)` in their SQL. On PostgreSQL, all three leave the value as it is.
"""

import functools
import re
import sqlite3
from collections import defaultdict
from collections.abc import Sequence

from wryme_actors.store import schema
from wryme_actors.store.engine.database import Words
from wryme_actors.store.sqlite import bulk

# `used` is text of a fixed width, since a number's width would change the size of the row.
TABLES = """
    CREATE TABLE slots (slot INTEGER PRIMARY KEY, used TEXT NOT NULL, content BLOB NOT NULL);
    CREATE TABLE free_slots (size INTEGER, slot INTEGER, PRIMARY KEY (size, slot)) WITHOUT ROWID
"""
_WORDLESS = frozenset(["", "null", "{}", "[]"])
_SMALLEST_STEP = 32
_FREE = """
    INSERT INTO free_slots SELECT length(content), slot FROM slots WHERE slot = {slot};
    UPDATE slots SET used = '0000000000', content = zeroblob(length(content)) WHERE slot = {slot};
"""
_FIRST_FREE = "SELECT slot FROM free_slots WHERE size = ? ORDER BY slot LIMIT ?"
_APPEND = "INSERT INTO slots (used, content) VALUES {}"
_MOVED_AT_ONCE = 1_000


def fill(connection: sqlite3.Connection, values: Sequence[Words]) -> list[Words]:
    """Put each value in a slot, and return what their columns must hold."""
    held, run = list(values), connection.execute
    by_size = defaultdict[int, dict[int, tuple[str, bytes]]](dict)
    for at, value in enumerate(values):
        if value is not None and (isinstance(value, bytes) or value not in _WORDLESS):
            data = value.encode() if isinstance(value, str) else value
            size = _size_for(len(data))
            by_size[size][at] = f"{len(data):010}", data.ljust(size, b"\0")
    new: dict[int, tuple[str, bytes]] = {}
    for size, filled in by_size.items():
        if free := run(_FIRST_FREE, (size, len(filled))).fetchall():
            run("DELETE FROM free_slots WHERE size = ? AND slot <= ?", (size, *free[-1]))
        for (slot,) in free:
            at, row = filled.popitem()
            run("UPDATE slots SET used = ?, content = ? WHERE slot = ?", (*row, slot))
            held[at] = b"%d" % slot
        new |= filled
    last = bulk.run(connection, _APPEND, [*new.values()])
    for slot, at in enumerate(new, last + 1 - len(new)):  # Each row got the next number.
        held[at] = b"%d" % slot
    return held


def _size_for(length: int) -> int:
    """There are eight sizes between two powers of two, so at most a ninth of a slot is padding."""
    step = max(_SMALLEST_STEP, 1 << max(0, length.bit_length() - 4))
    return max(step, -(-length // step) * step)


@functools.lru_cache(1024)
def resolved(sql: str) -> str:
    """A statement in which each `text_of` and `bytes_of` looks in the column's slot."""

    def look_up(found: re.Match[str]) -> str:
        kind, column = "TEXT" if found["kind"] == "text" else "BLOB", found["column"]
        content = f"SELECT CAST(substr(content, 1, used) AS {kind}) FROM slots"
        return (
            f"CASE typeof({column}) WHEN 'blob'"
            f" THEN ({content} WHERE slot = CAST({column} AS INTEGER)) ELSE {column} END"
        )

    return schema.READ_PRIVATE.sub(look_up, sql)


def install_triggers(connection: sqlite3.Connection) -> None:
    """They belong to the one connection that writes, and are no part of the store's format."""
    for table, columns in schema.PRIVATE.items():
        for column in columns:
            old, free = f"old.{column}", _FREE.format(slot=f"CAST(old.{column} AS INTEGER)")
            for name, event, condition in (
                ("deleted", "DELETE", ""),
                ("replaced", f"UPDATE OF {column}", f"AND {old} IS NOT new.{column}"),
            ):
                connection.execute(
                    f"CREATE TEMP TRIGGER {table}_{column}_{name} AFTER {event} ON main.{table}"
                    f" WHEN typeof({old}) = 'blob' {condition} BEGIN {free} END"
                )


def move_in(connection: sqlite3.Connection, table: str, column: str) -> None:
    """Give each value of a column that has had no slots one. The triggers must not exist yet."""
    run, last = connection.execute, 0
    some = f"SELECT rowid FROM {table} WHERE rowid > ? AND {column} IS NOT NULL ORDER BY 1 LIMIT ?"
    while found := run(some, (last, _MOVED_AT_ONCE)).fetchall():
        for (last,) in found:
            # It is read as bytes, so that a corrupt value is left for its own window to find.
            [(data,)] = run(f"SELECT CAST({column} AS BLOB) FROM {table} WHERE rowid = ?", [last])
            if data.decode("latin-1") not in _WORDLESS:
                sql = f"UPDATE {table} SET {column} = ? WHERE rowid = ?"
                run(sql, (*fill(connection, [data]), last))


def free_bytes(connection: sqlite3.Connection) -> int:
    return int(connection.execute("SELECT total(size) FROM free_slots").fetchall()[0][0])


def drop_free(connection: sqlite3.Connection) -> None:
    """This moves the slots that remain, so a VACUUM must follow before anything is erased."""
    connection.execute("DELETE FROM slots WHERE slot IN (SELECT slot FROM free_slots)")
    connection.execute("DELETE FROM free_slots")
