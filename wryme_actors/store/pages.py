"""The book in the store: its pages, their threads, and which pages each window has open.

A page belongs to a circle, where no other page has the same folded topic. It holds no copy of its
thread. Instead it has spans, each of which is a range of positions in one window's history.

The search index has one row for each span, with the span's id. A page's own topic and lists are
indexed through a span that has no window.

Whatever writes or deletes a page by its topic first locks that topic, because windows on other
nodes share the page.
"""

import datetime
import json
from collections import Counter

import attrs

from wryme_actors.book import terms
from wryme_actors.book.pages import Page, contents, folded, lists, row_text
from wryme_actors.errors import Refused
from wryme_actors.history.entries import Entry, Message
from wryme_actors.history.text import clip
from wryme_actors.store import codec, entries, erasing
from wryme_actors.store.database import Corrupt, Tx
from wryme_actors.store.row import Row, digest

_SELECT = "SELECT topic, lists, inked FROM pages"
# The most entries in a span. It is small so that reading the end of a thread loads little else.
_SPAN = 64
# The most entries that one transaction files, since every other window waits for it.
_FILED_AT_ONCE = 4 * _SPAN
# The most search tokens in a span, which keeps it under PostgreSQL's size limit for a tsvector.
_TOKENS = 5_000
# A search for a term considers only this many of the newest spans that match.
_HITS = 100


def write(tx: Tx, row: Row, page: Page) -> int:
    """Make or replace a page of the window's circle. Its topic keeps its first spelling."""
    if (size := len(contents(page))) > tx.limits.page_chars:
        raise Refused(f"a page holds {tx.limits.page_chars} characters, and this has {size}")
    _hold(tx, row, page.topic)
    inked = page.inked.timestamp() if page.inked else tx.now
    id: int = tx.value(
        "INSERT INTO pages (circle, digest, topic, lists, inked) VALUES (?, ?, ?, ?, ?)"
        " ON CONFLICT (circle, digest) DO UPDATE SET lists = excluded.lists, inked = excluded.inked"
        " RETURNING id",
        *(row.circle, digest(folded(page.topic)), page.topic, json.dumps(lists(page)), inked),
    )
    _drop_spans(tx, "page = ? AND win IS NULL", id)
    words = " ".join([page.topic, *(line for lines in lists(page).values() for line in lines)])
    tokens = _tokens(row, "t", terms.indexed(page.topic)) + _tokens(row, "c", terms.indexed(words))
    _add_span(tx, id, tokens)
    return id


def file(tx: Tx, row: Row, page: int, start: int, stop: int) -> list[str]:
    """Add a range of the window's history to a page's thread, and return the texts filed."""
    rows: list[str] = []
    for first in range(start, stop, _SPAN):
        last = min(first + _SPAN, stop)
        said = [row_text(codec.decode(body)) for body in entries.bodies(tx, row.id, first, last)]
        if any(said):
            tokens = _tokens(row, "c", terms.indexed(" ".join(said)))
            _add_span(tx, page, tokens, row.id, first, last)
            rows += filter(None, said)
    return rows


def file_again(tx: Tx, row: Row, position: int) -> None:
    """An entry has been erased. Each span that holds it is indexed anew, and keeps its place."""
    sql = (
        "SELECT spans.id, page, circle, start, stop FROM spans JOIN pages ON pages.id = page"
        " WHERE win = ? AND start <= ? AND stop > ?"
    )
    for span, page, circle, start, stop in tx.run(sql, row.id, position, position):
        said = [row_text(_readable(body)) for body in entries.bodies(tx, row.id, start, stop)]
        tokens = _tokens(attrs.evolve(row, circle=circle), "c", terms.indexed(" ".join(said)))
        _drop_spans(tx, "page = ? AND win = ? AND start = stop AND stop = ?", page, row.id, stop)
        tx.run("DELETE FROM search WHERE rowid = ?", span)
        tx.database.index(span, tokens[:_TOKENS])
        if tokens[_TOKENS:]:
            _add_span(tx, page, tokens[_TOKENS:], row.id, stop, stop)
        erasing.request(tx, search=True)


def deem(tx: Tx, row: Row, topic: str, changes: dict[str, list[str]]) -> tuple[int, bool]:
    """Replace the given lists of a page, and file the next batch of unfiled history under it.

    Returns how many messages were filed, and whether the caller must call again to file the rest.
    """
    _hold(tx, row, topic)
    page = attrs.evolve(get(tx, row, topic) or Page(topic), inked=None, **changes)  # type: ignore[arg-type]
    stop = min(row.length, row.filed + _FILED_AT_ONCE)
    rows = file(tx, row, write(tx, row, page), row.filed, stop)
    row.filed = stop
    row.unfiled_rows -= len(rows)
    row.unfiled_bytes -= len("".join(rows).encode())
    return len(rows), stop < row.length


def get(tx: Tx, row: Row, topic: str) -> Page | None:
    found = tx.run(f"{_SELECT} WHERE id = ?", _id(tx, row, topic) or 0)
    return _page(*found[0]) if found else None


def newest_made(tx: Tx, row: Row, before: int | None, most: int) -> list[tuple[int, Page]]:
    """Some of the circle's pages with their ids, for reading all of them a few at a time."""
    sql = "SELECT id, topic, lists, inked FROM pages WHERE circle = ? AND id < ? ORDER BY id DESC"
    found = tx.run(f"{sql} LIMIT ?", row.circle, before or 2**62, most)
    return [(id, _page(*rest)) for id, *rest in found]


def listing(tx: Tx, row: Row, most: int) -> list[Page]:
    sql = f"{_SELECT} WHERE circle = ? ORDER BY inked DESC, id DESC LIMIT ?"
    return [_page(*found) for found in tx.run(sql, row.circle, most)]


def find(tx: Tx, row: Row, query: str, most: int) -> list[Page]:
    """Return the pages that best match a query.

    An exact topic ranks first, then a topic with all the terms, then lists or a thread with all of
    them. If those are too few, pages with only some terms follow. Ties go to the last one written.
    """
    if not query.strip():
        return listing(tx, row, most)
    asked = terms.asked(query)
    inked: dict[int, float] = {}

    def hits(field: str, wanted: list[str]) -> dict[int, float]:
        condition, value = tx.database.matching(_tokens(row, field, wanted))
        found = dict(
            tx.run(
                f"SELECT pages.id, inked FROM (SELECT rowid FROM search WHERE {condition}"
                f" ORDER BY rowid DESC LIMIT {_HITS}) AS hits JOIN spans ON spans.id = hits.rowid"
                " CROSS JOIN pages WHERE pages.id = page AND circle = ?",
                *(value, row.circle),
            )
        )
        inked.update(found)
        return found

    def some(field: str) -> Counter[int]:
        weights = Counter[int]()
        for found in (hits(field, [term]) for term in asked):
            weights.update({id: _HITS // len(found) for id in found})  # rare terms weigh more
        return weights

    sql = "SELECT id, inked FROM pages WHERE circle = ? AND digest = ?"
    exact = dict(tx.run(sql, row.circle, digest(folded(query.strip()[:200]))))
    inked.update(exact)
    tiers = [exact, hits("t", asked), hits("c", asked)] if asked else [exact]
    loose = [some("t"), some("c")] if len(inked) < most and len(asked) > 1 else []
    best = sorted(
        inked,
        key=lambda id: (*(id in tier for tier in tiers), *(w[id] for w in loose), inked[id], id),
        reverse=True,
    )
    return [_page(*found) for id in best[:most] for found in tx.run(f"{_SELECT} WHERE id = ?", id)]


def thread(tx: Tx, row: Row, topic: str, most: int) -> str:
    """The end of what was said under a topic, in at most about `most` characters."""
    sql = "SELECT win, start, stop FROM spans WHERE page = ? AND win IS NOT NULL ORDER BY id DESC"
    lines: list[str] = []
    room = most
    for span in tx.run(sql, _id(tx, row, topic) or 0):
        for entry in map(_readable, reversed(entries.bodies(tx, *span))):
            if text := row_text(entry):
                who = "user" if isinstance(entry, Message) else "assistant"
                line = f"{who}: {clip(text, most // 2)}"
                if (room := room - len(line) - 1) < 0:
                    return "\n".join(["[earlier rows are left out]", *reversed(lines)])
                lines.append(line)
    return "\n".join(reversed(lines))


def opened(tx: Tx, row: Row) -> list[Page]:
    sql = f"{_SELECT} JOIN open_pages ON page = pages.id WHERE win = ? ORDER BY open_pages.id"
    return [_page(*found) for found in tx.run(sql, row.id)]


def open_page(tx: Tx, row: Row, page: Page) -> None:
    topics = [other.topic for other in opened(tx, row)]
    if page.topic in topics:
        return
    if len(topics) >= tx.limits.open_pages:
        raise Refused(f"too many pages are open; first dismiss one of: {', '.join(topics)}")
    tx.run("INSERT INTO open_pages (win, page) VALUES (?, ?)", row.id, _id(tx, row, page.topic))


def dismiss(tx: Tx, row: Row, topic: str) -> bool:
    sql = "DELETE FROM open_pages WHERE win = ? AND page = ? RETURNING 1"
    return bool(tx.value(sql, row.id, _id(tx, row, topic) or 0))


def dismiss_all(tx: Tx, row: Row) -> None:
    tx.run("DELETE FROM open_pages WHERE win = ?", row.id)


def delete(tx: Tx, row: Row, topic: str) -> bool:
    _hold(tx, row, topic)
    if id := _id(tx, row, topic):
        _delete(tx, id)
    return bool(id)


def forget_window(tx: Tx, row: Row, own_circle: str) -> None:
    dismiss_all(tx, row)
    erasing.request(tx, search=_drop_spans(tx, "win = ?", row.id))
    for (id,) in tx.run("SELECT id FROM pages WHERE circle = ?", own_circle):
        _delete(tx, id)


def _delete(tx: Tx, page: int) -> None:
    erasing.request(tx, search=_drop_spans(tx, "page = ?", page))
    tx.run("DELETE FROM open_pages WHERE page = ?", page)
    tx.run("DELETE FROM pages WHERE id = ?", page)


def _add_span(
    tx: Tx, page: int, tokens: list[str], win: int | None = None, start: int = 0, stop: int = 0
) -> None:
    """Add a span and index it. Tokens past one index row's limit go in extra, empty spans."""
    sql = "INSERT INTO spans (page, win, start, stop) VALUES (?, ?, ?, ?) RETURNING id"
    for at in range(0, len(tokens) or 1, _TOKENS):
        span = tx.value(sql, page, win, stop if at else start, stop)
        tx.database.index(span, tokens[at : at + _TOKENS])


def _drop_spans(tx: Tx, condition: str, *values: int) -> bool:
    """Returns whether there were any."""
    dropped = tx.run(f"DELETE FROM spans WHERE {condition} RETURNING id", *values)
    for (span,) in dropped:
        tx.run("DELETE FROM search WHERE rowid = ?", span)
    return bool(dropped)


def _readable(body: str) -> Entry:
    """The whole circle reads a thread, so one window's corrupt entry must not spoil it."""
    try:
        return codec.decode(body)
    except Corrupt as error:
        return Message(f"[{error}]")


def _hold(tx: Tx, row: Row, topic: str) -> None:
    """Lock a topic until the transaction ends.

    The window's own lock is not enough: another window of the circle may be changing the same page
    on another node.
    """
    tx.database.exclude(f"{row.circle} {folded(topic)}")


def _id(tx: Tx, row: Row, topic: str) -> int | None:
    sql = "SELECT id FROM pages WHERE circle = ? AND digest = ?"
    return tx.value(sql, row.circle, digest(folded(topic)))  # type: ignore[no-any-return]


def _tokens(row: Row, field: str, words: list[str]) -> list[str]:
    """Prefix each word with its circle and its field: "t" for the topic, "c" for all contents.

    This gives each circle its own tokens, so a search costs the same however many circles exist.
    """
    prefix = digest(row.circle)[:8] + field
    return [prefix + word for word in words]


def _page(topic: str, stored: str, inked: float) -> Page:
    time = datetime.datetime.fromtimestamp(inked, datetime.UTC)
    return Page(topic, **json.loads(stored), inked=time)
