"""The turns that someone should look at: those that failed, and those that were rated."""

from typing import Literal

import attrs

from wryme_actors.replies import Reply
from wryme_actors.store.engine.database import Tx
from wryme_actors.store.history import feed
from wryme_actors.store.prefixes import has_prefix, of_its_window, shortlist

Kind = Literal["failed", "down", "up"]

# Each of these has an index of its own.
_KINDS: dict[Kind, str] = {"failed": "status = 'failed'", "down": "score = -1", "up": "score = 1"}


@attrs.frozen
class EndedTurn:
    """`ended` is in seconds since 1970. The reply's files are left out."""

    reply: Reply
    ended: float | None


def turns(tx: Tx, prefix: str, kind: Kind, before: int, most: int) -> list[EndedTurn]:
    """The latest first. A delegate's turns are left out, since its parent has the outcome."""
    within, *named = has_prefix(prefix)
    found = tx.run(
        f"SELECT win, turn, ended FROM turns WHERE {_KINDS[kind]} AND turns.id < ?"
        f" AND {shortlist(tx, prefix)}"
        f" AND {of_its_window(f'root IS NULL AND draft = 0 AND {within}')}"
        " ORDER BY turns.id DESC LIMIT ?",
        *(before, *named, most),
    )
    return [
        EndedTurn(attrs.evolve(feed.reply(tx, row, turn), files=()), ended or None)
        for win, turn, ended in found
        if (row := tx.peek(win))
    ]
