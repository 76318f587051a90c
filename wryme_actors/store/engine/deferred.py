"""Writes that wait for the end of their transaction, so that many are sent at once."""

from collections.abc import Sequence

from wryme_actors.store import schema


class Deferrable:
    """A statement that touches one table and returns nothing. See `Tx.defer`.

    Its first values are for `columns`, and are made private only when it is run.
    """

    def __init__(self, table: str, columns: Sequence[str], sql: str) -> None:
        self.sql = sql
        self.private = [
            at for at, one in enumerate(columns) if one in schema.PRIVATE.get(table, ())
        ]
        self.table = table


def insertion(table: str, columns: Sequence[str], on_conflict: str = "") -> Deferrable:
    marks = ", ".join("?" * len(columns))
    sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks}) {on_conflict}"
    return Deferrable(table, columns, sql)


def summing(table: str, keys: Sequence[str], counts: Sequence[str]) -> Deferrable:
    """Adds to the counts of the row that has these keys, which need not exist yet."""
    sums = ", ".join(f"{count} = {table}.{count} + excluded.{count}" for count in counts)
    on_conflict = f"ON CONFLICT ({', '.join(keys)}) DO UPDATE SET {sums}"
    return insertion(table, [*keys, *counts], on_conflict)
