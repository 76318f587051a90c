"""A window's settings. To add one, add a field to `Settings`, with its check and its description.

All else follows from the fields: the arguments of `supervisor.window`, `WindowInfo`, the store,
forks, exports, the daemon's route, its client, the console's form and the manual's reference.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

import attrs
from msgspec import Struct

from wryme_actors import checks
from wryme_actors.config.limits import Limits
from wryme_actors.config.roster import Roster
from wryme_actors.errors import Refused
from wryme_actors.timers import When
from wryme_actors.value import Value

_LONGEST_DEBOUNCE = 86_400


class Toolbox(Protocol):
    def names(self, tools: Iterable[object], /) -> list[str]: ...

    def select(self, names: Any, external: Any = ..., /) -> object: ...


class Known(Protocol):
    """What a setting is checked against."""

    @property
    def limits(self) -> Limits: ...
    @property
    def roster(self) -> Roster: ...
    @property
    def toolbox(self) -> Toolbox: ...


# Each check returns the value to store, or raises `Refused`.


def _station(value: Any, known: Known) -> str:
    return known.roster.choose(value).name


def _circle(value: object, known: Known) -> str | None:
    return checks.text("a circle's name", value, known.limits.message_bytes) or None


def _person(value: object, known: Known) -> str | None:
    return None if value == "" else checks.person_id(value)


def _tools(value: object, known: Known) -> list[str]:
    return known.toolbox.names(_list("tools", value, "tools or of their names"))


def _allowed(value: object, known: Known) -> list[str]:
    names = _list("allowed", value, "the names of tools")
    return [checks.text("a tool's name", name, known.limits.message_bytes) for name in names]


def _prompt(value: object, known: Known) -> str | None:
    return checks.words("the prompt", value, known.limits.message_bytes, may_be_blank=True) or None


def _data(value: object, known: Known) -> Any:
    return checks.json_object("data", value, known.limits.message_bytes)


def _debounce(value: object, known: Known) -> float | None:
    if (seconds := checks.seconds("debounce", value)) > _LONGEST_DEBOUNCE:
        raise Refused(f"debounce must be at most {_LONGEST_DEBOUNCE} seconds")
    return seconds or None


def _dials(value: object, known: Known) -> Any:
    if dials := checks.json_object("dials", value, known.limits.message_bytes):
        known.roster.with_dials(dials)
    return dials


def _external_tools(value: object, known: Known) -> Any:
    declared = _list("external_tools", value, "dicts")
    plain = checks.json_value("external_tools", declared, known.limits.message_bytes)
    known.toolbox.select([], plain)  # They are compiled here, where no other write waits for it.
    return plain


def _budget(value: object, known: Known) -> Any:
    budget = checks.json_object("budget", value, known.limits.message_bytes) or {}
    for kind, amount in budget.items():
        if kind not in ("tokens", "cost") or type(amount) not in (int, float) or amount < 0:
            raise Refused('a budget has "tokens", "cost" or both, each a number of 0 or more')
    return budget


def _feed(value: object, known: Known) -> bool:
    return checks.instance("feed", value, bool)


def _zone(value: object, known: Known) -> str | None:
    return When.of(zone=checks.instance("zone", value, str) or None).zone


def _list(what: str, value: object, items: str) -> list[Any]:
    if isinstance(value, str | dict) or not isinstance(value, Iterable):
        raise Refused(f"{what} must be a list of {items}")
    return [*value]


def _setting(check: Callable[[Any, Known], object], about: str) -> dict[str, object]:
    return {"check": check, "about": about}


# The converters say what an application may pass, where that is more than is kept.


def _names(tools: Iterable[Any] | None) -> tuple[str, ...] | None:
    return None if tools is None else tuple(tools)


def _texts(names: Iterable[str] | None) -> tuple[str, ...]:
    return tuple(names or ())


def _declarations(tools: Iterable[dict[str, Any]] | None) -> tuple[dict[str, Any], ...]:
    return tuple(tools or ())


def _object(fields: Mapping[str, Any] | None) -> dict[str, Any]:
    return dict(fields or {})


@attrs.frozen(kw_only=True)
class Settings(Value):
    """What the application has chosen for a window."""

    station: str | None = attrs.field(
        default=None, metadata=_setting(_station, "The name of its station. By default, the first.")
    )
    circle: str | None = attrs.field(
        default=None,
        metadata=_setting(_circle, "Windows of one circle share a book, and can send notes."),
    )
    tools: tuple[str, ...] | None = attrs.field(
        default=None,
        converter=_names,
        metadata=_setting(_tools, "Some of the supervisor's tools. By default, it has them all."),
    )
    prompt: str | None = attrs.field(
        default=None,
        metadata=_setting(_prompt, "Instructions for this window, which follow the station's."),
    )
    data: dict[str, Any] = attrs.field(
        factory=dict,
        converter=_object,
        hash=False,
        metadata=_setting(_data, "A JSON object for tools and hooks. The model never sees it."),
    )
    debounce: float | None = attrs.field(
        default=None,
        metadata=_setting(_debounce, "The seconds to wait for more input before a turn begins."),
    )
    dials: dict[str, Any] = attrs.field(
        factory=dict,
        converter=_object,
        hash=False,
        metadata=_setting(
            _dials, "Any of the station's dials, such as boldness, stop or extra, over its own."
        ),
    )
    external_tools: tuple[dict[str, Any], ...] = attrs.field(
        default=(),
        converter=_declarations,
        hash=False,
        metadata=_setting(
            _external_tools,
            "Tools whose results the application gives: each a name, description and parameters.",
        ),
    )
    budget: dict[str, int | float] = attrs.field(
        factory=dict,
        converter=_object,
        hash=False,
        metadata=_setting(_budget, "The tokens, the cost or both that it may spend in a UTC day."),
    )
    feed: bool = attrs.field(
        default=True, metadata=_setting(_feed, "Whether its replies reach the feeds.")
    )
    zone: str | None = attrs.field(
        default=None,
        metadata=_setting(
            _zone, "A time zone such as Europe/Oslo, for its timers and the time that it is told."
        ),
    )
    person: str | None = attrs.field(
        default=None,
        metadata=_setting(
            _person,
            "The id of the person to whom it is private. Their windows share recall and reminders,"
            " and those that are in no circle share a book.",
        ),
    )
    allowed: tuple[str, ...] = attrs.field(
        default=(),
        converter=_texts,
        metadata=_setting(_allowed, "The tools that are allowed for good, and so never ask."),
    )


FIELDS = attrs.fields_dict(Settings)


@attrs.frozen(kw_only=True)
class Kept(Settings):
    """The settings as a window's row has them."""

    # A delegate has the names of the windows that it works for, from the root to its parent.
    ancestors: list[str] = attrs.Factory(list)


def checked(given: Mapping[str, object], known: Known) -> dict[str, Any]:
    """Check each setting by itself. One that is None is left out, and so stays as it is."""
    if unknown := given.keys() - FIELDS.keys():
        raise TypeError(f"a window has no setting {unknown.pop()!r}; it has {', '.join(FIELDS)}")
    checks_and_values = ((name, FIELDS[name].metadata["check"], given[name]) for name in given)
    return {name: check(one, known) for name, check, one in checks_and_values if one is not None}


class Changes(Struct, frozen=True, eq=False):
    """New values by path, which is a setting's name or such as `budget.tokens`."""

    values: dict[str, Any]
    seen: Mapping[str, Any]

    @classmethod
    def of(cls, values: object, seen: object, known: Known) -> "Changes":
        """Whole settings are checked here, where no other write waits for that."""
        most, found = known.limits.message_bytes, {}
        for path, value in checks.instance("the changes", values, dict).items():
            name, is_part, _ = checks.text("a setting's name", path, most).partition(".")
            if name not in FIELDS or (is_part and not isinstance(getattr(Settings(), name), dict)):
                raise Refused(f"a window has no setting {path!r}; it has {', '.join(FIELDS)}")
            found[path] = value if is_part else checked({name: value}, known).get(name)
        return cls(found, checks.json_object("seen", seen, 2 * most) or {})

    def applied(self, before: Settings, known: Known) -> dict[str, Any]:
        """The settings that change. A value that is already as it is wanted is no conflict."""
        old, usual, new = as_json(before), as_json(Settings()), dict[str, Any]()
        for path, value in self.values.items():
            name, is_part, part = path.partition(".")
            if is_part:
                now, whole = old[name].get(part), new.get(name, old[name]) | {part: value}
                if value is None:
                    del whole[part]
                new |= checked({name: whole}, known)
            else:
                now = old[name]
                new[name] = value = usual[name] if value is None else value
            if now not in (self.seen.get(path, now), value):
                raise Refused(f"someone else has changed {path} meanwhile, so nothing was saved")
        return new


def check_together(settings: Settings, known: Known) -> None:
    """Refuse settings that are each good, but with which every turn would fail."""
    if settings.external_tools:
        known.toolbox.select(settings.tools, settings.external_tools)
    if "cost" in settings.budget:
        known.roster.check_priced(settings.station, "a window's cap on cost")


def as_json(settings: Settings) -> dict[str, Any]:
    plain: dict[str, Any] = json.loads(json.dumps({n: getattr(settings, n) for n in FIELDS}))
    return plain
