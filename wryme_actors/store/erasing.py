"""Removing what deleted rows leave behind in a SQLite file.

`secure_delete` overwrites a row where it stands. Copies remain in the search index, which only
marks a deletion, in the write-ahead log, and in the unused middle of pages that were rearranged.

An operation that deletes calls `request`, so the debt commits with the deletion and outlives a
crash. `steps` pays all that is owed, in pieces that are short enough for writes to go on between
them. It may be abandoned after any piece, and started again.
"""

from collections.abc import Iterator

from wryme_actors.store import schema
from wryme_actors.store.database import Tx
from wryme_actors.store.sqlite import SQLite

_INDEXED_AT_ONCE = 200_000  # characters


def request(tx: Tx, *, search: bool = False) -> None:
    """Pass `search` if rows have left the search index."""
    if tx.database.erases:
        tx.run("INSERT INTO erasures (search) VALUES (?)", int(search))


def owed(tx: Tx) -> bool:
    return tx.database.erases and bool(tx.run("SELECT 1 FROM erasures LIMIT 1"))


def steps(database: SQLite) -> Iterator[bool]:
    """Yields after each piece: True if it is done, and False if a reader is in its way."""
    with database.transaction([]):
        sql = "SELECT max(id), max(search), max(free_pages) FROM erasures"
        [(last, search, free_pages)] = database.execute(sql)
    if search:
        yield from _index_afresh(database, last)
    if free_pages:
        database.vacuum()
        with database.transaction([]):
            database.execute("UPDATE erasures SET free_pages = 0")
    yield from database.wipe()
    with database.transaction([]):
        database.execute("DELETE FROM erasures WHERE id <= ?", [last])


def _index_afresh(database: SQLite, last: int) -> Iterator[bool]:
    """Fill a second index, and put it in the place of the first.

    FTS5's `rebuild` would hold up every write. Its `optimize` may keep a deleted term, and in
    SQLite 3.40 it adds levels to the index each time, until the index cannot be read.
    """
    run = database.execute
    with database.transaction([]):
        run("DROP TABLE IF EXISTS next_search")
        run(schema.FTS5.format(name="next_search"))
    copied = 0
    while True:
        with database.transaction([]):
            sql = "SELECT rowid, length(words) FROM search WHERE rowid > ? ORDER BY rowid LIMIT 500"
            first, room = copied, _INDEXED_AT_ONCE
            for span, size in run(sql, [copied]):
                if room > 0:
                    copied, room = span, room - size
            run(
                "INSERT INTO next_search (rowid, words)"
                " SELECT rowid, words FROM search WHERE rowid > ? AND rowid <= ?",
                [first, copied],
            )
            if not run(sql, [copied]):
                # Whatever deleted these meanwhile has a request of its own, if it needs one.
                gone = "SELECT id FROM next_search_docsize EXCEPT SELECT id FROM spans"
                run(f"DELETE FROM next_search WHERE rowid IN ({gone})")
                run("DROP TABLE search")
                run("ALTER TABLE next_search RENAME TO search")
                run("UPDATE erasures SET search = 0 WHERE id <= ?", [last])
                return
        yield True
