"""Choosing windows by the beginning of their names.

A name is a user's words, so no index may hold it. But a window's `family` is a digest of its name
up to the first slash, and that has an index. A prefix with no slash needs a look at every name.
"""

import json

from wryme_actors.store.engine.database import Tx
from wryme_actors.store.row import family_of

_FEW_WINDOWS, _FEW_TURNS = 100, 5_000


class Confined(str):
    """A prefix of windows' names. Their circles and persons must share its first `own` letters."""

    own: int

    def __new__(cls, prefix: str, own: int) -> "Confined":
        made = super().__new__(cls, prefix)
        made.own = own
        return made


def has_prefix(
    prefix: str | None, column: str = "text_of(name_json)", windows: str | None = "windows"
) -> tuple[str, int, str]:
    """A condition on a name, and its two values. `windows` is its table, if it is a window's."""
    opening = json.dumps(prefix or "")[:-1]
    condition = f"substr({column}, 1, CAST(? AS INTEGER)) = ?"
    if windows and isinstance(prefix, Confined):
        condition += f" AND coalesce({windows}.reach >= {prefix.own:d}, TRUE)"
    return condition, len(opening), opening


def within(prefix: str | None) -> tuple[str, list[object]]:
    """`has_prefix` for a query that goes through the windows, and should use their families."""
    if not prefix:
        return "1 = 1", []
    condition, *values = has_prefix(prefix)
    family = family_of(prefix)
    return (f"{condition} AND family = ?", [*values, family]) if family else (condition, [*values])


def next_windows(prefix: str | None, after: int | None) -> tuple[str, list[object]]:
    """What follows WHERE, for the windows within a prefix that are past an id, in their order."""
    condition, *values = has_prefix(prefix)
    if not (family := family_of(prefix or "")):
        return f"{condition} AND draft = 0 AND id > ? ORDER BY id", [*values, after or 0]
    # Asked for an equal family, PostgreSQL would walk all the ids in the hope of meeting it soon.
    past = "(family, id) > (?, ?) AND family <= ? ORDER BY family, id"
    return f"{condition} AND draft = 0 AND {past}", [*values, family, after or 0, family]


def of_its_window(expression: str, condition: str = "TRUE", win: str = "win") -> str:
    """A value of the window that a row belongs to, or NULL if that does not meet the condition.

    With a join, PostgreSQL would take any prefix for a rare one, and begin by reading every name.
    """
    return f"(SELECT {expression} FROM windows WHERE windows.id = {win} AND {condition})"


def shortlist(tx: Tx, prefix: str) -> str:
    """A condition on `win` that lets the database go straight to a small family's rows.

    It may hold for other rows too. A large family's rows are common enough to be met in any order.
    """
    sql = "SELECT id, turns FROM windows WHERE family = ? LIMIT ?"
    if not (family := family_of(prefix)):
        return "1 = 1"
    turns = dict(tx.run(sql, family, _FEW_WINDOWS + 1))
    if len(turns) > _FEW_WINDOWS or sum(turns.values()) > _FEW_TURNS:
        return "1 = 1"
    return f"win IN ({', '.join(map(str, turns)) or 0})"
