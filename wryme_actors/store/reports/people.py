"""The people who have private windows, and how much of each is stored."""

import attrs

from wryme_actors.store.engine.database import Tx
from wryme_actors.store.forgetting import people
from wryme_actors.store.reports.names import contains, first_of_each, matching
from wryme_actors.store.reports.overview import ListedWindow, listed

_SHOWN = 100


@attrs.frozen(kw_only=True)
class ListedPerson:
    person: str
    windows: int
    last_active: float | None  # This is in seconds since 1970.


@attrs.frozen(kw_only=True)
class Holdings:
    """What `forget` would reach. Each list has its first hundred, and `counts` has their lengths.

    `windows` would be deleted. In those that are `shared`, only the person's part would be erased.
    """

    windows: list[ListedWindow]
    shared: list[ListedWindow]
    pages: list[str]
    counts: dict[str, int]


def search(tx: Tx, prefix: str, query: str, start: int, most: int) -> list[ListedPerson]:
    """The query is looked for in the names and the settings of their windows."""
    within, values = matching(prefix, "")
    named, words = contains("text_of(name_json) || text_of(settings_json)", query)
    order = "active_hour DESC, active DESC, id"
    private = f"FROM windows WHERE root IS NULL AND {within} AND person"
    chosen = f"IN (SELECT person {private} != '' AND {named})" if words else "!= ''"
    recent = f"SELECT person, id {private} {chosen} ORDER BY {order}"
    given = [*values, *values, *words] if words else values
    own, plain = matching(prefix, "", by_family=False)
    theirs, found = f"FROM windows WHERE person = ? AND root IS NULL AND {own}", []
    for key, win in first_of_each(tx, recent, given, start, most):
        [(count, active)] = tx.run(f"SELECT count(*), max(active) {theirs}", key, *plain)
        if (row := tx.peek(win)) and (person := row.settings.person):
            found.append(ListedPerson(person=person, windows=count, last_active=active or None))
    return found


def holdings(tx: Tx, prefix: str, person: str) -> Holdings:
    """Windows outside the prefix are counted, and not named."""
    keys = people.keys(tx, person)
    within, values = matching(prefix, "")

    def named(wins: list[int]) -> list[ListedWindow]:
        rows = (tx.peek_where(f"id = ? AND {within}", win, *values) for win in wins[:_SHOWN])
        return [listed(tx, row) for found in rows for row in found]

    own = people.private_windows(tx, keys)
    shared = [win for win, _ in people.shared_windows(tx, keys)]
    topics = [page.topic for page in people.own_pages(tx, keys)]
    counts = {"windows": len(own), "shared": len(shared), "pages": len(topics)}
    return Holdings(windows=named(own), shared=named(shared), pages=topics[:_SHOWN], counts=counts)
