"""Writes that wait for the end of their transaction, so that many are sent at once."""

from collections.abc import Sequence

from wryme_actors.store import schema


class Deferrable:
    """A write to one table, which returns nothing. See `Tx.defer`.

    It has a value for each of `columns`, which is made private only when the write is sent. `sql`
    takes one row of values. `for_many` takes a list of rows in `{}`.
    """

    def __init__(
        self,
        table: str,
        columns: Sequence[str],
        sql: str,
        for_many: str,
        *,
        many_needs_postgres: bool = False,
    ) -> None:
        self.table, self.sql, self.for_many = table, sql, for_many
        self.many_needs_postgres = many_needs_postgres
        self.private = [
            at for at, one in enumerate(columns) if one in schema.PRIVATE.get(table, ())
        ]


def insertion(table: str, columns: Sequence[str], on_conflict: str = "") -> Deferrable:
    sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES {{}} {on_conflict}"
    return Deferrable(table, columns, sql.format(f"({', '.join('?' * len(columns))})"), sql)


def summing(table: str, keys: Sequence[str], counts: Sequence[str]) -> Deferrable:
    """Adds to the counts of the row that has these keys, which need not exist yet. See `Tx.add`."""
    sums = ", ".join(f"{count} = {table}.{count} + excluded.{count}" for count in counts)
    on_conflict = f"ON CONFLICT ({', '.join(keys)}) DO UPDATE SET {sums}"
    return insertion(table, [*keys, *counts], on_conflict)


def update(table: str, columns: Sequence[str]) -> Deferrable:
    """The last value is the row's id. No two writes that wait together may have the same one."""
    names = [*columns, "id"]
    # A first row of nulls, which matches nothing, tells PostgreSQL each column's type.
    types = ", ".join(f"(NULL::{table}).{name}" for name in names)
    return Deferrable(
        table,
        names,
        f"UPDATE {table} SET {', '.join(f'{name} = ?' for name in columns)} WHERE id = ?",
        f"UPDATE {table} SET {', '.join(f'{name} = given.{name}' for name in columns)}"
        f" FROM (VALUES ({types}), {{}}) AS given ({', '.join(names)}) WHERE {table}.id = given.id",
        many_needs_postgres=True,
    )


def deletion(table: str, key: str) -> Deferrable:
    sql = f"DELETE FROM {table} WHERE {key} IN ({{}})"
    return Deferrable(table, [key], sql.format("?"), sql)
