"""A rehearsal's arguments, checked, and the stations and turns that they choose."""

import collections
import heapq
import json
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import attrs

from wryme_actors import checks
from wryme_actors.config.roster import Roster, checked
from wryme_actors.config.shop import Shop
from wryme_actors.config.station import Station
from wryme_actors.errors import ConfigError, Refused, WindowGone
from wryme_actors.rehearsal.report import Skipped
from wryme_actors.store.engine.database import Tx
from wryme_actors.store.history import rehearsals
from wryme_actors.store.prefixes import Confined
from wryme_actors.store.row import Row, digest
from wryme_actors.tools.periods import Moment, period
from wryme_actors.transport.routing import Router
from wryme_actors.turn.runtime import Runtime
from wryme_actors.turn.stage import scenes
from wryme_actors.turn.stage.scenes import Past
from wryme_actors.turn.stage.understudy import Understudy

T = TypeVar("T", Shop, Station)
Given = Station | str | dict[str, Any]

_PAGE = 1_000
# A shop runs its hosted tools itself. These cannot act on anything outside the request.
_HARMLESS = (
    *("web_search", "web_fetch", "file_search", "tool_search"),
    *("code_interpreter", "code_execution", "image_generation"),
)


@attrs.frozen(kw_only=True, eq=False)
class Plan:
    """The arguments of `Supervisor.rehearse`."""

    station: Given
    prefix: str | None
    since: Moment | None
    until: Moment | None
    limit: int
    judge: Given | None
    baseline: Given | bool
    rating: int | None
    failed: bool
    answered_by: str | None
    seed: int
    keep: str | None
    kept: str | None
    shops: Iterable[Shop | dict[str, Any]] = attrs.field(repr=False)
    max_tokens: int | None
    max_cost: float | None
    pause_after: float | None
    reuse: bool
    window: str | None
    window_prompt: str | None

    @property
    def tenant(self) -> str:
        """The prefix of the token that asks, if any. It has its own spending and kept sets."""
        return self.prefix[: self.prefix.own] if isinstance(self.prefix, Confined) else ""

    def own(self, name: str) -> str:
        return json.dumps([self.tenant, name])

    def check(self, runtime: Runtime) -> None:
        if checks.count("limit", self.limit) > (most := runtime.limits.rehearsal_turns):
            raise Refused(f"limit must be at most {most} (Limits.rehearsal_turns)")
        if self.rating not in (None, 1, -1):
            raise Refused(f"a rating is 1 or -1, not {self.rating!r}")
        checks.instance("the seed", self.seed, int)
        checks.count("max_tokens", self.max_tokens or 0)
        checks.seconds("pause_after", self.pause_after or 0)
        if type(cost := self.max_cost or 0) not in (int, float) or not cost >= 0:
            raise Refused(f"max_cost must be a number of 0 or more, not {cost!r}")
        for name in ("prefix", "answered_by", "keep", "kept", "window", "window_prompt"):
            if (text := getattr(self, name)) is not None:
                checks.text(name, text, runtime.limits.message_bytes)


class Cast:
    """Makes understudies. A shop that the plan brings takes the place of a live one of its name."""

    def __init__(self, runtime: Runtime, plan: Plan) -> None:
        self._runtime, self._plan = runtime, plan
        self._live, self._router = runtime.roster, runtime.setup.router
        brought = [one if isinstance(one, Shop) else _built(Shop, one) for one in plan.shops]
        new = [shop for shop in brought if shop != self._live.shops.get(shop.name)]
        if not all(shop.url for shop in new):
            raise ConfigError("a shop that is only rehearsed on needs a url")
        self._brought = Roster(brought, (), self._live.secrets).shops
        self._own = Router(new, runtime.limits, self._live.secrets)

    async def aclose(self) -> None:
        await self._own.aclose()

    def is_live(self, shop: str) -> bool:
        """Whether that name means the server that it does for live turns."""
        live = self._live.shops.get(shop)
        return live is not None and self._brought.get(shop, live).url == live.url

    def changed(self, given: Given) -> Understudy:
        others = (shop for name, shop in self._live.shops.items() if name not in self._brought)
        return self._understudy(given, [*self._brought.values(), *others], self._own)

    def unchanged(self, given: Given) -> Understudy:
        return self._understudy(given, self._live.shops.values())

    def _understudy(self, given: Given, shops: Iterable[Shop], *lenders: Router) -> Understudy:
        station = attrs.evolve(self._station(given), fallback=None)
        acting = [
            str(t["type"]) for t in station.hosted if not str(t["type"]).startswith(_HARMLESS)
        ]
        if acting := acting + [key for key in station.extra if key == "mcp_servers"]:
            raise ConfigError(
                f"station {station.name!r} has {acting[0]}, whose tools the shop would really run;"
                " rehearse it without that"
            )
        roster = checked(Roster(shops, [station], self._live.secrets), self._runtime.limits)
        if self._plan.max_cost is not None:
            roster.check_priced(None, "max_cost")
        return Understudy(self._runtime, roster, [self._router, *lenders])

    def _station(self, given: Given) -> Station:
        """A table has a station's fields. With `like`, they change those of that live station."""
        match given:
            case Station():
                return given
            case str():
                return self._live.choose(given)
            case {"like": str(like)}:
                fields = attrs.asdict(self._live.choose(like), recurse=False) | given
                del fields["like"]
                return _built(Station, fields)
        return _built(Station, given)


def _built(kind: type[T], fields: object) -> T:
    what = kind.__name__.lower()
    if not (
        isinstance(fields, Mapping) and "name" in fields and (kind is Station or "url" in fields)
    ):
        raise ConfigError(f"a {what} must be a {kind.__name__}, or a table of its fields")
    if unknown := fields.keys() - attrs.fields_dict(kind):
        raise ConfigError(f"a {what} has no field {unknown.pop()!r}")
    return kind(**fields)


async def choose(runtime: Runtime, plan: Plan) -> tuple[list[Past], list[Skipped]]:
    """Turns are drawn in the order of a seeded digest, so new ones hardly change the sample."""
    reader, dated = runtime.scanner, (plan.since, plan.until) != (None, None)
    kept = None if plan.kept is None else plan.own(plan.kept)
    if kept and not await reader.read(rehearsals.is_kept, kept):
        raise Refused("no turns are kept under that name")
    choice = rehearsals.Choice(
        prefix=plan.prefix,
        window=plan.window,
        period=period(plan.since, plan.until, None) if dated else None,
        rating=plan.rating,
        failed=plan.failed,
        kept=kept,
    )
    drawn: list[tuple[str, int, int]] = []
    after = 0
    while page := await reader.read(rehearsals.turns, choice, after, _PAGE):
        drawn += ((digest(f"{plan.seed} {w} {turn}"), w, turn) for _, w, turn in page)
        drawn, after = heapq.nsmallest(runtime.limits.rehearsal_turns, drawn), page[-1][0]
    chosen: list[Past] = []
    skipped: list[Skipped] = []
    waiting = collections.deque(drawn)
    while waiting and len(chosen) < plan.limit:
        _, win, turn = waiting.popleft()
        try:
            found = await reader.read_on(win, _looked_at, turn)
        except WindowGone:
            continue
        if isinstance(found, Skipped):
            skipped.append(found)
        elif plan.answered_by in (None, found.station):
            chosen.append(found)
    return chosen, skipped


def _looked_at(tx: Tx, row: Row, turn: int) -> Past | Skipped:
    try:
        return scenes.past(tx, row, turn)
    except Refused as why:
        return Skipped(row.name, turn, str(why))
