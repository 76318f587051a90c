"""Forks and imports, which fill a new window in short steps and then give it its name in one.

Until then the window is a draft, which nothing finds or lists. It is deleted when the node that
fills it is buried, and when anything is erased from the window that it copies.
"""

import secrets
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
from msgspec import Struct

from wryme_actors.errors import Refused
from wryme_actors.history.entries import Delivery, Entry, Message, Step, sources_of
from wryme_actors.history.files import Reference
from wryme_actors.history.sources import Sources, person
from wryme_actors.history.standing import first_sent
from wryme_actors.memory.pages import Page
from wryme_actors.replies import Reply
from wryme_actors.store import changes
from wryme_actors.store.book import pages
from wryme_actors.store.cause import Caller
from wryme_actors.store.engine import codec
from wryme_actors.store.engine.database import Tx
from wryme_actors.store.history import blobs, entries, feed, sourced, usage
from wryme_actors.store.queue import items
from wryme_actors.store.row import Row, digest
from wryme_actors.store.settings import Known
from wryme_actors.store.windows import windows
from wryme_actors.store.windows.windows import WindowInfo
from wryme_actors.timers import When


@attrs.frozen(eq=False)
class Queued:
    """Something that waits in a window's queue. `due` is 0 unless it is a timer."""

    entry: Entry
    wake: bool = True
    due: float = 0
    cron: str | None = None
    zone: str | None = None


class Snapshot(Struct, frozen=True, eq=False):
    """A window at one moment, as far as it is to be copied."""

    info: WindowInfo
    edition: int
    turns: int
    length: int
    queued: list[Queued]
    is_cut: bool = False  # Its last turn lacks the answer.


class Derived(NamedTuple):
    """What a window's row says about its whole history."""

    start: int
    exposure: Sources


def snapshot(tx: Tx, row: Row, before: int | None, *, whole: bool = False) -> Snapshot:
    """A fork copies the turns `before` one, or all that have ended. An export copies it `whole`."""
    info = windows.info(tx, row)
    if whole:
        sql = "SELECT text_of(body), wake, due, cron, zone FROM items WHERE win = ? ORDER BY id"
        rows = tx.run(sql, row.id)
        queued = [Queued(codec.decode(body), bool(wake), *rest) for body, wake, *rest in rows]
        return Snapshot(info, row.edition, row.turns, row.length, queued)
    if (before := before or row.next_to_run) > row.next_to_run:
        raise Refused(f"window {row.name!r} has not yet ended turn {before - 1}")
    return Snapshot(info, row.edition, before - 1, entries.first_of_turn(tx, row, before), [])


def snapshot_before(tx: Tx, row: Row, position: int) -> Snapshot:
    """A fork can also copy all that is before a message."""
    if not isinstance(message := entries.at(tx, row, position), Message):
        raise Refused(f"window {row.name!r} has no message at position {position}")
    turns = getattr(entries.at(tx, row, position - 1), "turn", 0)
    rest = entries.rest_of_turn(tx, row, position, turns) if turns == message.turn else []
    is_cut = turns >= row.next_to_run or any(isinstance(entry, Step) for _, entry in rest)
    return Snapshot(windows.info(tx, row), row.edition, turns, position, [], bool(turns) and is_cut)


def begin(tx: Tx, name: str, source: int | None) -> int:
    _check_free(tx, name)
    if source is not None:
        tx.window(source)  # With this lock, whoever erases from the source will see the draft.
    row = windows.insert(tx, secrets.token_hex(), name)
    row.become_draft(tx.node, source)
    return row.id


def copy(tx: Tx, row: Row, source: int, start: int, stop: int, turns: range) -> None:
    """Copy some of another window's entries, and its replies for some turns."""
    some = tx.run(
        "SELECT text_of(body), revises, lull FROM entries"
        " WHERE win = ? AND position >= ? AND position < ? ORDER BY position",
        *(source, start, stop),
    )
    for body, revises, lull in some:
        entries.insert_stored(tx, row, body, revises, lull)
        if f'"{Reference.PREFIX}' in body:
            blobs.share(tx, row.id, codec.decode(body))
    feed.copy(tx, row, source, turns)


def add(tx: Tx, row: Row, some: Sequence[Entry | Reply], urls: Mapping[str, str]) -> None:
    """Add entries, which keep their turns and times, and replies."""
    for one in some:
        if isinstance(one, Reply):
            feed.put(tx, row, one)
            sourced.note(tx, row, person(one.rating.person if one.rating else None))
            continue
        blobs.keep(tx, row.id, one, urls)
        sourced.note(tx, row, sources_of(one))
        entries.insert(tx, row, attrs.evolve(one, at=one.at or tx.now))


def check_source(tx: Tx, source: int, edition: int) -> None:
    if tx.window(source).edition != edition:
        raise Refused("the history was edited while it was being forked; try again")


def derive(tx: Tx, row: Row) -> Derived:
    """This may read the whole history, so it is kept out of the writer's transaction."""
    return Derived(first_sent(entries.revisions(tx, row.id)), changes.exposure(tx, row))


def publish(
    tx: Tx,
    row: Row,
    settings: Mapping[str, Any],
    turns: int,
    derived: Derived,
    known: Known | None = None,
) -> None:
    tx.database.exclude(f"name {digest(row.name)}")
    _check_free(tx, row.name)
    tx.run("UPDATE windows SET digest = ? WHERE id = ?", digest(row.name), row.id)
    if row.source is not None:
        sourced.copy(tx, row.source, row)
    row.publish(turns, derived.start)
    changes.rebuild(tx, row, derived.exposure)
    usage.inherit(tx, row)
    windows.configure(tx, row, settings, known)


def restore(
    tx: Tx,
    row: Row,
    queued: Sequence[Queued],
    book: Sequence[Page],
    urls: Mapping[str, str],
    holder: str | None,
) -> None:
    """Give an imported window the rest of what its export held."""
    for page in book:
        pages.write(tx, row, page)
    for one in queued:
        when = When(cron=one.cron, zone=one.zone) if one.cron else When(at=one.due)
        turn = None if isinstance(one.entry, Delivery) else row.turns + 1
        blobs.keep(tx, row.id, one.entry, urls)
        items.insert(
            tx, row, one.entry, turn=turn, wake=one.wake, when=when, caller=Caller(holder=holder)
        )


def discard(tx: Tx, wins: Collection[int]) -> None:
    for row in tx.lock(wins):
        if row.draft:
            windows.delete(tx, row)


def _check_free(tx: Tx, name: str) -> None:
    if windows.find(tx, name):
        raise Refused(f"there is already a window named {name!r}")
