"""One statement for many rows.

Python lets go of its lock at each step of SQLite, and `executemany` takes a step for each row.
While the event loop is busy, getting the lock back costs more than the step.
"""

import itertools
import sqlite3
from collections.abc import Sequence

_ROWS_AT_ONCE = 64  # Each number of rows is another statement to prepare and to keep.


def run(connection: sqlite3.Connection, sql: str, rows: Sequence[Sequence[object]]) -> int:
    """Run a statement that has a list of rows in `{}`. Returns the last rowid that it made."""
    last = 0
    for at in range(0, len(rows), _ROWS_AT_ONCE):
        some = rows[at : at + _ROWS_AT_ONCE]
        marks = ", ".join([f"({', '.join('?' * len(some[0]))})"] * len(some))
        last = connection.execute(sql.format(marks), [*itertools.chain(*some)]).lastrowid or 0
    return last
