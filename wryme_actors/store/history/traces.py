"""Each turn's attempts and calls, and the bodies of its requests.

A body is stored as its difference from the latest *chained* one, which is a turn's own request and
not a probe's or a summary's. Its `chain` is the turn of a body that refers to no other, from which
all since can be rebuilt in order.
"""

import operator
from collections.abc import Sequence
from typing import TypeVar

import attrs
import msgspec
from msgspec import Struct

from wryme_actors.errors import Refused
from wryme_actors.history.view import ERASED, NAMELESS
from wryme_actors.replies import Usage
from wryme_actors.store.engine.database import Tx
from wryme_actors.store.engine.deferred import insertion
from wryme_actors.store.history import feed, usage
from wryme_actors.store.row import Row
from wryme_actors.traces import Attempt, CallTrace, Trace

T = TypeVar("T", Attempt, CallTrace)
_IN_ORDER = {
    kind: operator.attrgetter(*attrs.fields_dict(kind)) for kind in (Attempt, CallTrace, Usage)
}
_INSERT = insertion("traces", ("win", "turn", "number", "body", "chain", "chained", "request"))


class Traced(Struct, frozen=True, eq=False):
    """An attempt with its body, or a call."""

    what: Attempt | CallTrace
    request: bytes | None = None
    chain: int | None = None  # Only an attempt has one.
    chained: bool = False


def add(tx: Tx, row: Row, traced: Sequence[Traced]) -> None:
    """Attempts are also what usage is counted from."""
    for one in traced:
        place = row.id, row.turns, row.next_trace()
        tx.defer(_INSERT, (*place, _encode(one.what), one.chain, int(one.chained), one.request))
        if isinstance(one.what, Attempt):
            usage.count(tx, row, one.what.model, one.what.usage)


def of_turn(tx: Tx, row: Row, turn: int) -> Trace:
    if not 0 < turn <= row.turns:
        raise Refused(f"window {row.name!r} has no turn {turn}; it has had {row.turns}")
    found = _rows(tx, row, turn)
    start, seconds, reply = row.began or None, None, None
    if turn < row.next_to_run:
        sql = "SELECT ended - seconds, seconds FROM turns WHERE win = ? AND turn = ?"
        [(start, seconds)], reply = tx.run(sql, row.id, turn), feed.reply(tx, row, turn)
    return Trace(
        window=row.name,
        turn=turn,
        start=start,
        seconds=seconds,
        attempts=tuple(one for one in found if isinstance(one, Attempt)),
        calls=_calls(found),
        reply=reply,
    )


def spent(tx: Tx, row: Row) -> Usage:
    """What the running turn and its delegates have used so far."""
    return sum((what.usage for what in _rows(tx, row, row.turns)), Usage())


def request(tx: Tx, row: Row, turn: int, attempt: int) -> list[bytes]:
    """The differences that make up the body of one attempt, in order."""
    if not (count := len(of_turn(tx, row, turn).attempts)):
        raise Refused(
            f"no request of turn {turn} is recorded: it has made none, or it came from a fork or"
            " an import"
        )
    if not -count <= attempt < count:
        raise Refused(f"turn {turn} has {count} attempts, so there is none at index {attempt}")
    sql = "SELECT number, chain FROM traces WHERE win = ? AND turn = ? AND chain IS NOT NULL"
    number, chain = tx.run(f"{sql} ORDER BY number", row.id, turn)[attempt]
    if not (found := _differences(tx, row, chain, turn, number)):
        raise Refused("that request is gone, since something that it may have held was erased")
    return found


def latest_request(tx: Tx, row: Row) -> tuple[int, list[bytes]]:
    """The chain and the differences of the body that the next one is compared with."""
    sql = "SELECT chain, turn, number FROM traces WHERE win = ? AND chained = 1"
    for chain, turn, number in tx.run(f"{sql} ORDER BY turn DESC, number DESC LIMIT 1", row.id):
        return chain, _differences(tx, row, chain, turn, number)
    return 0, []


def erase_from(tx: Tx, row: Row, turn: int) -> None:
    """Any request since that turn may hold what is erased, and any error or rehearsal quote it."""
    tx.run("DELETE FROM rehearsed WHERE win = ? AND turn >= ?", row.id, turn)
    since = "WHERE win = ? AND turn >= ? AND chain IS NOT NULL"
    tx.run(f"UPDATE traces SET request = NULL {since} AND request IS NOT NULL", row.id, turn)
    found = tx.run(f"SELECT turn, number, text_of(body) FROM traces {since}", row.id, turn)
    for later, number, body in found:
        if (attempt := _decode(body, Attempt)).error:
            _overwrite(tx, row, later, number, attrs.evolve(attempt, error=ERASED))


def erase_failed_names(tx: Tx, row: Row, turn: int) -> None:
    """The model may have made up the name of a call that failed."""
    sql = "SELECT number, text_of(body) FROM traces WHERE win = ? AND turn = ? AND chain IS NULL"
    for number, body in tx.run(sql, row.id, turn):
        if not (call := _decode(body, CallTrace)).ok:
            _overwrite(tx, row, turn, number, attrs.evolve(call, name=NAMELESS))


def _overwrite(tx: Tx, row: Row, turn: int, number: int, what: Attempt | CallTrace) -> None:
    sql = "UPDATE traces SET body = ? WHERE win = ? AND turn = ? AND number = ?"
    tx.run(sql, tx.private(_encode(what)), row.id, turn, number)


def _calls(found: Sequence[Attempt | CallTrace]) -> tuple[CallTrace, ...]:
    """A call has a row for each stop that it lasted through. All before its last run is a wait."""
    calls: dict[str, CallTrace] = {}
    for call in sorted((one for one in found if isinstance(one, CallTrace)), key=lambda c: c.start):
        start = calls.get(call.id, call).start
        waited = round(call.start - start + call.waited, 6)
        calls[call.id] = attrs.evolve(call, start=start, waited=waited)
    return tuple(calls.values())


def _differences(tx: Tx, row: Row, chain: int, turn: int, number: int) -> list[bytes]:
    """Returns none if the last was erased. An earlier one that was is no part of its chain."""
    rows = tx.run(
        "SELECT bytes_of(request) FROM traces WHERE win = ? AND turn BETWEEN ? AND ?"
        " AND chain = ? AND (number = ? OR (number < ? AND chained = 1))"
        " ORDER BY turn, number",
        *(row.id, chain, turn, chain, number, number),
    )
    return [bytes(one) for (one,) in rows if one] if rows[-1][0] else []


def latest_attempts(tx: Tx, turns: int) -> list[Attempt]:
    """Those of so many of the turns that ended last, and of as many that are running."""
    ended = "SELECT win, turn FROM turns ORDER BY id DESC LIMIT ?"
    running = "SELECT id, turns FROM windows WHERE owner IS NOT NULL LIMIT ?"
    found = tx.run(
        "SELECT text_of(body)"
        f" FROM (SELECT * FROM ({ended}) AS a UNION SELECT * FROM ({running}) AS b)"
        " AS chosen CROSS JOIN traces"
        " WHERE traces.win = chosen.win AND traces.turn = chosen.turn AND chain IS NOT NULL",
        *(turns, turns),
    )
    return sorted((_decode(body, Attempt) for (body,) in found), key=lambda one: one.start)


def _rows(tx: Tx, row: Row, turn: int) -> list[Attempt | CallTrace]:
    sql = "SELECT chain, text_of(body) FROM traces WHERE win = ? AND turn = ? ORDER BY number"
    found = tx.run(sql, row.id, turn)
    return [
        _decode(body, CallTrace) if chain is None else _decode(body, Attempt)
        for chain, body in found
    ]


def _encode(what: Attempt | CallTrace) -> str:
    """The names would be half of its size, so fields go by their order, and may only be added."""
    fields = _IN_ORDER[type(what)](what)
    plain = [_IN_ORDER[Usage](one) if type(one) is Usage else one for one in fields]
    return msgspec.json.encode(plain).decode()


def _decode(body: str, kind: type[T]) -> T:
    fields = dict(zip(attrs.fields_dict(kind), msgspec.json.decode(body), strict=False))
    fields["usage"] = dict(zip(attrs.fields_dict(Usage), fields["usage"], strict=False))
    return msgspec.convert(fields, kind)
