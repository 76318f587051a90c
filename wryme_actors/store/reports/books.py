"""A searchable list of the books that have pages."""

import json

import attrs

from wryme_actors.store.engine.database import Tx
from wryme_actors.store.prefixes import has_prefix
from wryme_actors.store.reports.names import contains, first_of_each, matching
from wryme_actors.value import Value


@attrs.frozen(kw_only=True)
class ListedBook(Value):
    """A book that has pages, with one of the windows through which it can be read.

    A window's own book has no `circle`. A circle's book outlasts its windows, and then has no
    `window`.
    """

    circle: str | None
    window: str | None
    pages: int
    inked: float


def listed_books(tx: Tx, prefix: str, query: str, start: int, most: int) -> list[ListedBook]:
    """The most recently written first. A circle's name must be within the prefix too."""
    where, values = matching(prefix, "", by_family=False)
    circle = "text_of(books.name_json)"
    window = "coalesce(text_of(windows.name_json), 'null')"
    in_circle, *circle_values = has_prefix(prefix, circle, None) if prefix else ("1 = 1",)
    named, name_values = contains(f"{window} || {circle}", query)
    found = first_of_each(
        tx,
        f"SELECT pages.circle, {circle}, {window}, inked FROM pages"
        " CROSS JOIN books LEFT JOIN windows"
        f" ON windows.id = (SELECT min(id) FROM windows WHERE circle = pages.circle AND {where})"
        f" WHERE books.circle = pages.circle AND {named} AND CASE {circle} WHEN 'null'"
        f" THEN windows.id IS NOT NULL ELSE {in_circle} END ORDER BY inked DESC, pages.circle",
        [*values, *name_values, *circle_values],
        *(start, most),
    )
    return [
        ListedBook(
            circle=json.loads(circle),
            window=json.loads(name),
            pages=tx.value("SELECT count(*) FROM pages WHERE circle = ?", key),
            inked=inked,
        )
        for key, circle, name, inked in found
    ]
