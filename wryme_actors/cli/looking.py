"""Commands that read a store, also one that is in use, and copy it."""

import datetime
import json
from collections.abc import Iterator

import attrs
import click

from wryme_actors import (
    Delivery,
    Entry,
    Message,
    Nudge,
    Result,
    Step,
    Summary,
    Usage,
    WindowInfo,
)
from wryme_actors.cli import options
from wryme_actors.cli.options import FIRST_WINDOW, Options
from wryme_actors.cli.output import cited, line, local_time, origin, say, table
from wryme_actors.cli.running import existing, in_trio, reading
from wryme_actors.history.entries import Call, Hosted, Thought, Words

_PAGE = 500  # entries held at once


@click.command()
@options.places
@in_trio
async def windows(given: Options) -> None:
    """List the windows."""
    async with reading(given) as supervisor:
        found = await supervisor.windows()
    table(
        ["window", "station", "circle", "turns", "entries", "queued", "state"],
        (
            [w.name, w.station or "-", w.circle or "-", w.turns, w.entries, w.pending, _state(w)]
            for w in found
        ),
    )


def _state(info: WindowInfo) -> str:
    if info.broken:
        return f"broken: {info.broken}"
    return f"waiting: {info.waiting}" if info.waiting else "in a turn" if info.running else "idle"


@click.command()
@click.argument("name", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print a JSON array of the entries.")
@click.option("--last", type=click.IntRange(0), metavar="N", help="Only the last N entries.")
@options.window
@options.places
@in_trio
async def history(given: Options, name: str | None, as_json: bool, last: int | None) -> None:
    """Print a window's history."""
    name = next(one for one in (name, given.window, FIRST_WINDOW) if one is not None)
    async with reading(given) as supervisor:
        window = await existing(supervisor, name)
        stop = (await window.info()).entries
        first = 0 if last is None else max(0, stop - last)
        if as_json:
            say("[")
        for start in range(first, stop, _PAGE):
            entries = await window.history(start, limit=min(_PAGE, stop - start))
            for number, entry in enumerate(entries, start + 1):
                say(_json(entry) + "," * (number < stop) if as_json else _readable(entry))
        if as_json:
            say("]")


def _json(entry: Entry) -> str:
    """Every field, and in ASCII, so that the text is exact and no terminal acts on it."""
    whole = attrs.asdict(entry) | {"kind": type(entry).__name__}
    if isinstance(entry, Step):
        parts = [attrs.asdict(part) | {"kind": type(part).__name__} for part in entry.parts]
        whole |= {"parts": parts, "text": entry.text}
    return json.dumps(whole)


def _readable(entry: Entry) -> str:
    time = local_time(datetime.datetime.fromtimestamp(entry.at, datetime.UTC))
    said = (f"{time} {line(who)}: {text}".rstrip() for who, text in _speeches(entry))
    return "\n".join(text.replace("\n", "\n    ") for text in said)


def _speeches(entry: object) -> Iterator[tuple[str, str]]:
    match entry:
        case Message(text, images):
            yield "user", text + " [image]" * len(images)
        case Delivery(text, source, sender):
            yield origin(source, sender), text
        case Result(_, name, text, ok):
            yield f"{'result' if ok else 'error'} of {name}", text
        case Nudge(text) | Summary(text):
            yield type(entry).__name__.lower(), text
        case Step(parts, _, outcome):
            mark = "" if outcome == "completed" else f" ({outcome})"
            for part in parts:
                match part:
                    case Words(text, _, citations):
                        yield f"assistant{mark}", text
                        yield from (("source", cited(one)) for one in citations)
                    case Thought(brain, heart):
                        yield f"thought{mark}", "\n".join(filter(None, [brain, heart]))
                    case Call(_, name, arguments):
                        yield f"call to {name}{mark}", arguments
                    case Hosted(_, name, arguments, output):
                        yield f"hosted call to {name}{mark}", f"{arguments}\n{output}"
        case _:
            yield "note", getattr(entry, "text", type(entry).__name__)


@click.command()
@click.argument("name", required=False)
@options.window
@options.places
@in_trio
async def queue(given: Options, name: str | None) -> None:
    """List the messages, deliveries, timers and approvals that wait."""
    name = given.window if name is None else name
    rows = []
    async with reading(given) as supervisor:
        busy = [w.name for w in await supervisor.windows() if w.pending or w.waiting]
        for one in busy if name is None else [name]:
            window = await existing(supervisor, one)
            for call in await window.approvals():
                text = f"{call.name} {call.arguments}"
                rows.append([one, call.call_id, "approval", "now", line(text, 80)])
            for item in await window.pending():
                due = local_time(item.due) if item.due else "now" if item.wake else "next turn"
                due += f" ({item.cron})" if item.cron else ""
                what = origin(item.source, item.sender)
                rows.append([one, str(item.id), what, due, line(item.text, 80)])
    table(["window", "id", "what", "due", "text"], rows)


@click.command()
@click.argument("name", required=False)
@click.option("--day", type=click.DateTime(["%Y-%m-%d"]), help="Only this day.")
@options.window
@options.places
@in_trio
async def usage(given: Options, name: str | None, day: datetime.datetime | None) -> None:
    """List tokens by window and UTC day."""
    name = given.window if name is None else name
    async with reading(given) as supervisor:
        if name is not None:
            await existing(supervisor, name)
        found = await supervisor.usage(window=name, day=day.date() if day else None)
    rows = [[one.day, one.window, *attrs.astuple(one.usage)[:4]] for one in found]
    total = ["total", "", *attrs.astuple(sum((one.usage for one in found), Usage()))[:4]]
    table(["day", "window", "input", "output", "cached", "reasoning"], [*rows, total])


@click.command()
@click.argument("target", type=options.place)
@options.places
@in_trio
async def backup(given: Options, target: str) -> None:
    """Copy a SQLite store to a new file, also while it is in use."""
    async with reading(given) as supervisor:
        await supervisor.backup(target)
    say(f"Backed up to {target}.")


@click.group(no_args_is_help=False)
def store() -> None:
    """Move a store."""


@store.command()
@click.argument("source", type=options.place)
@click.argument("target")
def copy(source: str, target: str) -> None:
    """Copy a stopped SQLite store into an empty PostgreSQL one."""
    from wryme_actors.store.copying import copy_store

    table(["table", "rows"], copy_store(source, target).items())
