"""A meter on the work that a schema causes, which `Limits.schema_steps` bounds.

References and unions let a small schema stand for a vast one, so its size says nothing of its cost.
Whatever walks a schema therefore spends steps as it goes. A step is a few microseconds of work.
Steps are counted and not timed, so a busy machine gives the same verdict as an idle one.
"""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from wryme_actors.config.limits import DEFAULTS
from wryme_actors.errors import ConfigError

CHARACTERS_PER_STEP = 100
ITEMS_PER_STEP = 10


class TooMuchWork(ConfigError):
    """A schema, or a value that is checked against it, takes more than its steps."""


class Meter(Struct):
    most: int
    outer: "Meter | None"
    spent: float = 0
    depth: int = 0  # of the subschemas that are being checked, one inside another
    patterns: dict[tuple[str, int], Any] = field(default_factory=dict)  # compiled, and paid for


_current = contextvars.ContextVar[Meter | None]("meter", default=None)


@contextlib.contextmanager
def metered(steps: int | None = None) -> Iterator[Meter]:
    """Allow the block so many steps, which also count against any meter around it.

    With no number, it shares the meter around it, or else gets the default.
    """
    outer = _current.get()
    meter = outer if outer and steps is None else Meter(steps or DEFAULTS.schema_steps, outer)
    token = _current.set(meter)
    try:
        yield meter
    except RecursionError:
        raise too_deep() from None
    finally:
        _current.reset(token)


def current() -> Meter:
    meter = _current.get()
    assert meter, "a schema is walked only under a meter"
    return meter


def spend(steps: float) -> None:
    """Pay for work before it is done. What cannot be paid for is not charged."""
    meters = [current()]
    while meters[-1].outer:
        meters.append(meters[-1].outer)
    for meter in meters:
        if steps > meter.most - meter.spent:
            raise TooMuchWork(f"the schema takes over {meter.most} steps (Limits.schema_steps)")
    for meter in meters:
        meter.spent += steps


def spend_on_table(schema: dict[str, Any]) -> None:
    """Pay for one look at a schema's keywords, and at the members of each."""
    members = sum(len(value) for value in schema.values() if isinstance(value, list | dict))
    reference = schema.get("$ref") or schema.get("$dynamicRef")
    path = len(reference) if isinstance(reference, str) else 0
    spend(1 + (len(schema) + members + path) / ITEMS_PER_STEP)


def too_deep() -> TooMuchWork:
    return TooMuchWork("the schema is nested too deeply, or refers to itself without end")
