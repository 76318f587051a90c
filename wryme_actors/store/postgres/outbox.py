"""How signals reach the other nodes: as rows that commit with the changes that they tell of.

Each row is about one window, so that deleting the window finds what was said in it.

Their id comes from a counter that stays locked until the commit. So ids are in the order of
committing and have no gaps, a reader's cursor is one number, and a gap proves that rows expired
unread. The lock costs little: NOTIFY, which is only the doorbell, takes a global one anyway.
"""

import itertools
import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from wryme_actors.store.engine import codec
from wryme_actors.store.engine.signals import Changed, Missed, Signal

log = logging.getLogger("wryme_actors")

CHANNEL = "wryme"
KEPT = 60.0  # seconds

POST = f"""
    WITH counted AS (UPDATE wryme SET posted = posted + 1 RETURNING posted)
    INSERT INTO signals SELECT posted, part, win, ?, clock_timestamp(), body
    FROM counted, unnest(?::bigint[], string_to_array(?, chr(10)))
        WITH ORDINALITY AS parts (win, body, part)
    RETURNING pg_notify('{CHANNEL}', writer::text)
"""
EXPIRE = """
    DELETE FROM signals WHERE id <= coalesce(
        (SELECT min(id) - 1 FROM signals WHERE at > now() - make_interval(secs => ?)),
        (SELECT posted FROM wryme)
    )
"""
_READ = """
    SELECT posted, id, CASE WHEN writer != ? THEN body END
    FROM wryme LEFT JOIN signals ON id > ? ORDER BY id, part
"""


class Inbox(Struct):
    """One node's place among the signals."""

    writer: int
    cursor: int

    def question(self) -> tuple[str, Sequence[object]]:
        return _READ, (self.writer, self.cursor)

    def merge(self, rows: list[Any], own: list[Signal]) -> list[Signal]:
        """Every node's new signals in the order of committing, given our last transaction's."""
        posted, bodies = rows[0][0], [body for _, id, body in rows if id is not None]
        commits = {id for _, id, _ in rows if id is not None}
        merged: list[Signal] = [] if len(commits) == posted - self.cursor else [Missed()]
        self.cursor = posted
        for body in bodies:
            if body is None:
                merged, own = merged + own, []
            else:
                merged += _decode(body)
        return merged + own


def parts(sent: list[Signal]) -> tuple[list[int], str]:
    """The windows of a commit's rows, and their bodies, one to a line.

    The driver takes seconds to escape an array of large JSON, and the server would end the
    transaction meanwhile.
    """
    runs = [(win, encode(run)) for win, run in itertools.groupby(sent, lambda signal: signal.win)]
    return [win for win, _ in runs], "\n".join(body for _, body in runs)


def encode(sent: Iterable[Signal]) -> str:
    # Not msgspec, because a window's name may hold a lone surrogate.
    return json.dumps([*map(codec.converter().unstructure, sent)], separators=(",", ":"))


def _decode(body: str) -> Iterator[Signal]:
    """A later release may add kinds and fields, which are skipped.

    This runs after a commit, where an exception would have the batch written again.
    """
    try:
        sent = list(json.loads(body))
    except (ValueError, TypeError, RecursionError):
        log.debug("the signals of another node's commit are skipped, since they are no JSON list")
        return
    for fields in sent:
        try:
            yield codec.converter().structure(fields, Signal)  # type: ignore[arg-type]
        except Exception as error:
            log.debug("a signal of another node is skipped (%s)", type(error).__name__)
            match fields:
                case {"win": int(win)}:  # It may have ended a turn that someone here waits for.
                    yield Changed(win)
