"""Conditions that choose windows and circles by their names, and paging through the choice."""

import json
import re
from collections.abc import Sequence
from typing import Any

from wryme_actors.store.engine.database import Tx
from wryme_actors.store.prefixes import has_prefix, within


def matching(prefix: str, query: str, *, by_family: bool = True) -> tuple[str, list[object]]:
    """Without `by_family`, the database is not tempted to go through the whole family."""
    inside, values = within(prefix)
    if prefix and not by_family:
        inside, *values = has_prefix(prefix)
    named, name_values = contains("text_of(name_json)", query)
    return f"draft = 0 AND {inside} AND {named}", [*values, *name_values]


def first_of_each(tx: Tx, sql: str, values: Sequence[object], start: int, most: int) -> list[Any]:
    """A page of those rows of an ordered query whose first column has a value for the first time.

    Grouping would read every row. This reads only about as far as the page reaches.
    """
    limit = min(2 * (start + most), 2**62)
    while True:
        firsts: dict[object, Any] = {}
        for row in (rows := tx.run(f"{sql} LIMIT ?", *values, limit)):
            firsts.setdefault(row[0], row)
        if len(firsts) >= start + most or len(rows) < limit:
            return [*firsts.values()][start : start + most]
        limit *= 4


def contains(column: str, query: str) -> tuple[str, list[str]]:
    """A condition that a column of JSON holds each of the query's words.

    The column escapes all but ASCII, so other letters are looked for in each usual case.
    """
    conditions, values = ["1 = 1"], []
    for word in query.split():
        cases = (word, word.lower(), word.upper(), word.title())
        spellings = sorted({json.dumps(one)[1:-1].lower() for one in cases})
        like = " OR ".join([f"lower({column}) LIKE ? ESCAPE '!'"] * len(spellings))
        conditions.append(f"({like})")
        values += ["%" + re.sub(r"[!%_]", r"!\g<0>", one) + "%" for one in spellings]
    return " AND ".join(conditions), values
