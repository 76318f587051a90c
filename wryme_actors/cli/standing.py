"""Which of a window's entries still stand, since no edit has taken them from the model."""

from wryme_actors import Entry, Omission, Summary
from wryme_actors.api import Window
from wryme_actors.history.transcript import voids

_PAGE = 100


async def last_standing(
    window: Window, stop: int, count: int, kind: type = object
) -> list[tuple[int, Entry]]:
    """Up to `count` entries of a kind from before position `stop`, in order, with positions."""
    found: list[tuple[int, Entry]] = []
    edits: list[Omission] = []
    for end in range(stop, 0, -_PAGE):
        start = max(0, end - _PAGE)
        page = await window.history(start, limit=end - start)
        for position, entry in reversed([*enumerate(page, start)]):
            if isinstance(entry, Omission) and entry.removes:
                if entry.reason == "cleared":
                    return found[::-1]
                edits.append(entry)
            elif isinstance(entry, kind) and not any(_takes(e, position, entry) for e in edits):
                found.append((position, entry))
                if len(found) == count:
                    return found[::-1]
    return found[::-1]


async def seen(window: Window, stop: int, count: int) -> list[Entry]:
    """The end of what the model sees. A summary comes first, in place of what it stands for."""
    recent = await last_standing(window, stop, count)
    summaries = [one for _, one in recent if isinstance(one, Summary) and not one.erased][-1:]
    start = summaries[0].start if summaries else 0
    rest = [one for position, one in recent if position >= start and not isinstance(one, Summary)]
    return [*summaries, *rest]


def _takes(edit: Omission, position: int, entry: Entry) -> bool:
    return voids(edit, entry) if isinstance(entry, Summary) else edit.start <= position < edit.stop
