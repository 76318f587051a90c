"""What rehearsals keep: the answers that were paid for, and sets of turns under a name.

An answer is made from its turn's requests, so it is stored only while those are, and
`traces.erase_from` deletes it with them. It is `finished` once a whole report has had it.
"""

from collections.abc import Iterable

from msgspec import Struct

from wryme_actors.errors import Refused
from wryme_actors.memory.hits import Period
from wryme_actors.store.engine.database import Tx
from wryme_actors.store.prefixes import has_prefix
from wryme_actors.store.row import Row, digest

_ONE = "WHERE win = ? AND turn = ? AND digest = ?"


class Choice(Struct, frozen=True, kw_only=True):
    prefix: str | None
    window: str | None
    period: Period | None
    rating: int | None
    failed: bool
    kept: str | None


def turns(tx: Tx, choice: Choice, after: int, most: int) -> list[tuple[int, int, int]]:
    """A page of the chosen turns: each id, window and number."""
    conditions: list[tuple[object, ...]] = [has_prefix(choice.prefix), ("turns.id > ?", after)]
    if choice.window is not None:
        conditions.append(("windows.digest = ?", digest(choice.window)))
    if period := choice.period:
        conditions.append(("coalesce(ended, 0) BETWEEN ? AND ?", *period))
    if choice.rating:
        conditions.append(("score = ?", choice.rating))
    if choice.failed:
        conditions.append(("status IN ('failed', 'incomplete')",))
    if choice.kept is not None:
        same = "k.win = turns.win AND k.turn = turns.turn AND k.digest = ?"
        conditions.append(
            (f"EXISTS (SELECT 1 FROM kept_turns k WHERE {same})", digest(choice.kept))
        )
    return tx.run(
        "SELECT turns.id, win, turn FROM turns JOIN windows ON windows.id = win"
        f" WHERE draft = 0 AND root IS NULL AND {' AND '.join(str(c[0]) for c in conditions)}"
        " ORDER BY turns.id LIMIT ?",
        *(value for _, *values in conditions for value in values),
        most,
    )


def is_kept(tx: Tx, name: str) -> bool:
    return bool(tx.run("SELECT 1 FROM kept_turns WHERE digest = ? LIMIT 1", digest(name)))


def keep(tx: Tx, name: str, chosen: list[tuple[int, int]]) -> None:
    """Replace the set of that name."""
    there = {row.id for row in tx.lock({win for win, _ in chosen})}
    tx.run("DELETE FROM kept_turns WHERE digest = ?", digest(name))
    for win, turn in chosen:
        if win in there:
            sql = "INSERT INTO kept_turns VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
            tx.run(sql, win, turn, digest(name))


def check_recorded(tx: Tx, row: Row, turn: int) -> None:
    sql = "SELECT 1 FROM traces WHERE win = ? AND turn = ? AND chained = 1 AND request IS NULL"
    if tx.run(sql, row.id, turn):
        raise Refused("something that its request may have held was erased")


def answer(tx: Tx, row: Row, turn: int, key: str, *, reuse: bool) -> str | None:
    """Raises `Refused` if the turn may no longer be sent."""
    check_recorded(tx, row, turn)
    sql = f"SELECT text_of(body) FROM rehearsed {_ONE} AND finished <= ?"
    body: str | None = tx.value(sql, row.id, turn, key, int(reuse))
    return body


def put(tx: Tx, row: Row, turn: int, key: str, body: str) -> None:
    check_recorded(tx, row, turn)
    tx.run(
        "INSERT INTO rehearsed VALUES (?, ?, ?, ?, 0, ?) ON CONFLICT (win, turn, digest)"
        " DO UPDATE SET at = excluded.at, finished = 0, body = excluded.body",
        *(row.id, turn, key, tx.now, tx.private(body)),
    )


def finish(tx: Tx, answers: Iterable[tuple[int, int, str]]) -> None:
    for one in sorted(answers):
        tx.run(f"UPDATE rehearsed SET finished = 1 {_ONE}", *one)


def expire(tx: Tx) -> None:
    tx.run("DELETE FROM rehearsed WHERE at < ?", tx.now - tx.limits.rehearsal_retention)
