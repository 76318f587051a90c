"""`wryme doctor`: what is wrong with the files, the servers and the store. It spends no tokens."""

import contextlib
import difflib
from collections.abc import Iterator, Mapping

import attrs
import click
import trio

from wryme_actors import (
    Config,
    ConfigError,
    Limits,
    Shop,
    Station,
    StoreError,
    Tool,
    inspect_store,
)
from wryme_actors.cli import app as application
from wryme_actors.cli import options, plan
from wryme_actors.cli.options import Options
from wryme_actors.cli.output import line, say, warn
from wryme_actors.cli.runner import Command
from wryme_actors.cli.toolkit import Kit, Toolkit
from wryme_actors.config.document import MAIN, Document
from wryme_actors.config.people import Person, people_in
from wryme_actors.config.roster import Roster, checked
from wryme_actors.config.shop import DEMO_MODEL
from wryme_actors.daemon.channels.accounts import Accounts
from wryme_actors.daemon.channels.config import channels_in
from wryme_actors.daemon.channels.running import examine
from wryme_actors.daemon.webhooks.config import webhooks_in
from wryme_actors.tools import mcp
from wryme_actors.tools.run import sandbox
from wryme_actors.tools.toolbox import Toolbox
from wryme_actors.transport.client import Client
from wryme_actors.transport.contexts import ModelContext
from wryme_actors.transport.routing import find_model, offers
from wryme_actors.wire.faults import Fault

_CHECK_URL = "check its url, which usually ends in /v1"
_SMALL_CONTEXT = 16_000


class _Report:
    def __init__(self, config: Config) -> None:
        self.problems = 0
        self._redact = Roster(config.shops, config.stations).redact

    def ok(self, text: str) -> None:
        say(f"ok   {line(self._redact(text))}")

    def fix(self, text: str) -> None:
        self.problems += 1
        say(f"FIX  {line(self._redact(text))}")

    @contextlib.contextmanager
    def catching(self, kind: type[Exception]) -> Iterator[None]:
        """Such an error ends the block, as one more thing to fix."""
        try:
            yield
        except kind as error:
            self.fix(str(error))


@click.command(cls=Command)
@application.option
@options.models
async def doctor(given: Options, app: str | None) -> None:
    """Check the files, reach each shop, MCP server and chat network, and say what to fix."""
    try:
        Document(given.folder)
    except ConfigError as error:
        say(f"FIX  {line(str(error))}")
        raise
    config = given.load(document := given.read())
    report = _Report(config)
    for path in document.files:
        report.ok(f"{path} is read")
    if not document.files:
        report.ok(f"no {given.folder / MAIN}; wryme init writes one")
    with report.catching(ConfigError):
        checked(Roster(config.shops, config.stations), config.limits)
    with report.catching(ConfigError):
        _check_webhooks(report, document)
    kit = None
    with report.catching(ConfigError):
        kit = Toolkit(given.data).of(document)
        await _check_tools(report, kit, config)

    listed: dict[str, list[str]] = {}
    async with trio.open_nursery() as nursery:
        for shop in config.shops:
            nursery.start_soon(_check_shop, report, shop, listed)
    for station in config.stations:
        if served := _check_station(report, station, config, listed):
            await _check_context(report, station, *served)
    for lone in filter(None, [config.embedder, config.transcriber]):
        if lone.model and lone.shop in listed:  # Servers seldom list such models.
            report.ok(f"the {lone.name} uses {lone.model} at shop {lone.shop!r}")
        else:
            _check_station(report, lone, config, listed)
    with report.catching(ConfigError):
        await _check_channels(report, document, config, kit, application.load(app))
    for warning in document.warnings:
        warn(warning)
    with report.catching(StoreError):
        await _check_store(report, given, config)
    if report.problems:
        raise ConfigError(f"things to fix: {report.problems}")


async def _check_tools(report: _Report, kit: Kit, config: Config) -> None:
    every: list[Tool] = []
    for one in kit.values():
        every += await _reach(report, one) if isinstance(one, mcp) else one
    with report.catching(ConfigError):
        Toolbox(every)  # It refuses two tools of one name.
    report.ok(f"the tool sets are: {', '.join(kit) or 'none'}")
    hosted = (f"hosted {tool['type']}" for station in config.stations for tool in station.hosted)
    asking = [t for t in every if not (t.harmless or t.needs_approval)]
    groups = {
        "bring in outside text": [*(t.name for t in every if t.outside), *dict.fromkeys(hosted)],
        "ask a person once a window has read outside text": [
            t.name + " (for an address that the model made up)" * bool(t.fetches) for t in asking
        ],
        "always ask a person": [t.name for t in every if t.needs_approval],
    }
    for what, names in groups.items():
        report.ok(f"tools that {what}: {', '.join(names) or 'none'}")
    if isinstance(why := sandbox.find(), str):
        report.ok(f"there is no sandbox here, since {why}; a shell asks before each command")
    else:
        report.ok("there is a sandbox here, for a shell that [tools] names")


async def _reach(report: _Report, server: mcp) -> list[Tool]:
    try:
        async with attrs.evolve(server, required=True) as offered:
            report.ok(f"MCP server {server.name!r} answers; tools offered: {len(offered)}")
            return offered
    except ConfigError as error:
        if server.required:
            report.fix(str(error))
        else:
            report.ok(f"a supervisor will start without {error}")
    return []


async def _check_channels(
    report: _Report, document: Document, config: Config, kit: Kit | None, app: application.App
) -> None:
    channels, roster = channels_in(document, app.networks), Roster(config.shops, config.stations)
    with report.catching(ConfigError):
        people = people_in(document)
        accounts = plan.checked_accounts(document, channels, people)
        channels = [one.channel for one in accounts]
        _list_people(report, people, accounts)
        tools = {**(kit or {}), **app.tools}
        for problem in [] if kit is None else plan.unknown_tools(document, tools, channels, people):
            report.fix(f"{problem} (unless --app brings it)")
        for one in accounts:
            plan.check_budgets(document, roster, one)
    for channel in channels:
        for wrong, finding in await examine(channel, roster.stations, config.limits):
            (report.fix if wrong else report.ok)(f"channel {channel.name!r}: {finding}")


def _list_people(report: _Report, people: list[Person], accounts: list[Accounts]) -> None:
    found: dict[str, list[str]] = {person.name: [] for person in people}
    for one in accounts:
        for user in dict.fromkeys([*one.claimed, *one.channel.allow]):
            if user == "*":
                continue
            terms = "only a guest" if one.is_guest(user) else "not let in"
            closed = "" if one.is_member(user) else f" (not in its allow, so {terms})"
            found.setdefault(one.person(user), []).append(f"{user} on {one.channel.name}{closed}")
    zones = {person.name: f"; their zone is {person.zone}" for person in people if person.zone}
    for name, ids in found.items():
        report.ok(f"person {name!r} is {', '.join(ids) or 'on no channel'}{zones.get(name, '')}")


def _check_webhooks(report: _Report, document: Document) -> None:
    """Nothing is posted, since an endpoint might act on it."""
    hooks = webhooks_in(document)
    for one in hooks.incoming:
        path = f"/webhooks/{one.name}"
        how = f"{one.signature} signatures{'' if one.wake else ', waking nothing'}"
        how += "; its bodies are outside text"
        how += f"; tools if it makes that window: {', '.join(one.tools) or 'none'}"
        report.ok(f"incoming webhook {path} delivers to window {one.window!r}, with {how}")
    for hook in hooks.outgoing:
        whose = f"windows named {hook.prefix!r}..." if hook.prefix else "all windows"
        events = " and ".join(sorted(hook.events))
        report.ok(f"outgoing webhook {hook.name!r} posts each {events} of {whose} to {hook.host}")


async def _check_shop(report: _Report, shop: Shop, listed: dict[str, list[str]]) -> None:
    if not shop.url:
        listed[shop.name] = [DEMO_MODEL]
        report.ok(f"shop {shop.name!r} is the scripted demo, with no model behind it")
        return
    where = f"shop {shop.name!r} at {shop.url.partition('?')[0]}"
    try:
        async with contextlib.aclosing(Client(shop, Limits())) as client:  # as a turn connects
            models = await client.models()
    except Fault as fault:
        if fault.status in (404, 405) and shop.models:
            listed[shop.name] = list(shop.models)
            report.ok(f"{where} answers but lists no models, so its models line stands in")
        elif fault.status in (401, 403):
            wrong = "refuses its key: check" if shop.key else "wants a key: set"
            report.fix(f"{where} {wrong} key or key_env (HTTP {fault.status})")
        elif fault.status and not fault.passing:
            report.fix(f"{where} gives no list of models (HTTP {fault.status}): {_CHECK_URL}")
        else:
            report.fix(f"{where}: {fault}")
    else:
        listed[shop.name] = offers(shop, models)
        report.ok(f"{where} answers; models listed: {len(models)}")


def _check_station(
    report: _Report, station: Station, config: Config, listed: Mapping[str, list[str]]
) -> tuple[Shop, str] | None:
    """Returns the station's shop and its model, if they are found."""
    shops = [station.shop] if station.shop else [shop.name for shop in config.shops]
    shops = shops if station.model else shops[:1]
    for shop in shops:
        models = listed.get(shop, [])
        if model := find_model(station.model, models) if station.model else next(iter(models), ""):
            report.ok(f"station {station.name!r} uses {model} at shop {shop!r}")
            return next(one for one in config.shops if one.name == shop), model
    if not all(shop in listed for shop in shops):
        report.fix(f"station {station.name!r} has no model until its shop answers")
    elif station.model is None:
        report.fix(f"station {station.name!r}: shop {shops[0]!r} lists no model, so set model")
    else:
        offered = [model for shop in shops for model in listed[shop]]
        near = difflib.get_close_matches(station.model, offered, n=5, cutoff=0)
        choices = f"; the nearest are {', '.join(near)}" if near else ""
        report.fix(f"station {station.name!r}: no shop of its lists {station.model!r}{choices}")
    return None


async def _check_context(report: _Report, station: Station, shop: Shop, model: str) -> None:
    """A small context is no fault, since compaction makes do with it."""
    if not shop.url:
        return
    async with contextlib.aclosing(Client(shop, Limits())) as client:
        context = ModelContext(client, shop, model, Limits())
        await context.ask()
    size, own = context.size, station.context
    has = f"station {station.name!r} has a context of"
    if size and not (own and own < size.tokens):
        finding = f"{has} {size.tokens:,} tokens, as its shop says"
        finding += f", and not the {own:,} that it sets" if own and own > size.tokens else ""
        if size.tokens < _SMALL_CONTEXT:
            finding += f". That is small, so history is often summarised: {size.how_to_raise}"
    elif own:
        finding = f"{has} {own:,} tokens, as it sets"
        finding += f"; its shop allows {size.tokens:,}" if size else ""
    else:
        when = " until the model is loaded" if context.unloaded else ""
        finding = f"station {station.name!r}: its shop does not tell the size of the context{when}"
        finding += "; set context, to have history summarised before it is full"
    report.ok(finding)


async def _check_store(report: _Report, given: Options, config: Config) -> None:
    if given.store_is_missing:
        report.ok(f"no store at {given.store} yet; the first chat makes it")
        return
    async with inspect_store(given.store) as supervisor:
        await supervisor.check()
        windows = await supervisor.windows()
    report.ok(f"the store is readable; windows: {len(windows)}")
    roster = Roster(config.shops, config.stations)
    for window in windows:
        if window.broken:
            report.fix(f"window {window.name!r} is broken ({window.broken}): /retry in its chat")
        if not roster.find(window.station):
            report.fix(
                f"window {window.name!r} has the station {window.station!r}, which the files lack:"
                " add it, or open the window with another --station"
            )
        elif "cost" in window.budget:
            with report.catching(ConfigError):
                roster.check_priced(window.station, f"the cap on cost of window {window.name!r}")
