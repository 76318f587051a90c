"""Making, listing and deleting windows, and notes between those of one circle."""

import json
from collections.abc import Sequence

import attrs

from wryme_actors.errors import Refused
from wryme_actors.history.entries import Delivery
from wryme_actors.history.text import storable
from wryme_actors.store import blobs, erasing, items, pages, usage
from wryme_actors.store.database import Lost, Tx
from wryme_actors.store.row import SELECT, Row, digest
from wryme_actors.store.signals import Deleted

_OWNED = ("entries", "items", "keys", "turns", "approvals", "jobs")


@attrs.frozen(kw_only=True)
class WindowInfo:
    """A window's settings and state. A setting is None where it has the default."""

    name: str
    station: str | None
    circle: str | None
    tools: tuple[str, ...] | None
    turns: int
    entries: int
    pending: int
    running: bool
    waiting: str | None  # why the running turn is parked
    broken: str | None


def find(tx: Tx, name: str) -> int | None:
    return tx.value("SELECT id FROM windows WHERE digest = ?", digest(name))  # type: ignore[no-any-return]


def ensure(
    tx: Tx, name: str, station: str | None, circle: str | None, tools: Sequence[str] | None
) -> int:
    """Get or make a window, and change the settings that are given."""
    if (win := find(tx, name)) and (row := tx.peek(win)):
        given = (station, circle, None if tools is None else tuple(tools))
        stored = (row.station, json.loads(row.circle_json), row.tools)
        if all(new in (None, old) for new, old in zip(given, stored, strict=True)):
            return win
    sql = (
        "INSERT INTO windows (digest, name_json, home)"
        " VALUES (?, ?, (SELECT home FROM nodes WHERE id = ?))"
        " ON CONFLICT (digest) DO UPDATE SET digest = excluded.digest RETURNING id"
    )
    row = tx.window(tx.value(sql, digest(name), json.dumps(name), tx.node))
    if not row.circle:  # It is new.
        row.circle = _alone(row)
        usage.inherit(tx, row)
    if circle is not None and row.circle != digest(circle):
        row.circle, row.circle_json = digest(circle), json.dumps(circle)
        pages.dismiss_all(tx, row)
    if tools is not None:
        row.tools_json = json.dumps(list(tools))
    if station is not None and station != row.station:
        row.station_json = json.dumps(station)
        items.reschedule(tx, row)  # another node may have to run it now
    return row.id


def info(tx: Tx, row: Row) -> WindowInfo:
    return WindowInfo(
        name=row.name,
        station=row.station,
        circle=json.loads(row.circle_json),
        tools=row.tools,
        turns=row.turns,
        entries=row.length,
        pending=row.backlog,
        running=bool(row.running),
        waiting=row.waiting,
        broken=row.broken,
    )


def listing(tx: Tx, skip: int, after: int | None, most: int) -> list[tuple[int, WindowInfo]]:
    """A page of the windows, oldest first. The first page begins after `skip` of them."""
    sql = f"{SELECT} WHERE id > ? ORDER BY id LIMIT ? OFFSET ?"
    found = tx.run(sql, after or 0, most, 0 if after else skip)
    return [(values[0], info(tx, Row(*values))) for values in found]


def delete(tx: Tx, row: Row) -> None:
    pages.forget_window(tx, row, _alone(row))
    blobs.forget_window(tx, row.id)
    usage.keep_nameless(tx, row)
    erasing.request(tx)
    for table in _OWNED:
        tx.run(f"DELETE FROM {table} WHERE win = ?", row.id)
    tx.run("DELETE FROM windows WHERE id = ?", row.id)
    tx.forget(row)
    tx.signals.append(Deleted(row.id))


def neighbours(tx: Tx, row: Row, most: int) -> list[str]:
    sql = "SELECT name_json FROM windows WHERE circle = ? AND id != ? ORDER BY id LIMIT ?"
    return [json.loads(name) for (name,) in tx.run(sql, row.circle, row.id, most)]


def no_neighbour(name: str) -> Refused:
    """The same whether or not such a window exists in some other circle."""
    return Refused(f"there is no other window named {name!r} in this circle; see list_windows")


def send_note(tx: Tx, to: Row, sender: int, text: str) -> bool:
    # The sender is read and not locked, or two nodes sending to each other would deadlock.
    tx.save()
    found = tx.run(f"{SELECT} WHERE id = ? AND owner = ?", sender, tx.node)
    if not found:
        raise Lost("the sending window has moved to another node")
    row = Row(*found[0])
    if row.circle != to.circle or row.id == to.id:
        raise no_neighbour(to.name)
    items.check_room(tx, to, wakes=row.hops < tx.limits.chain)
    return items.pass_on(tx, to, Delivery(text, "note", storable(row.name)), row.hops + 1)


def _alone(row: Row) -> str:
    return f"#{row.id}"
