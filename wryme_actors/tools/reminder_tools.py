"""Timers that the model sets for its own window."""

import datetime
from typing import Literal

from wryme_actors.errors import ToolError
from wryme_actors.history.entries import Delivery
from wryme_actors.history.text import clip
from wryme_actors.store import items
from wryme_actors.store.database import Tx
from wryme_actors.store.row import Row
from wryme_actors.store.when import When
from wryme_actors.tools.context import ToolContext
from wryme_actors.tools.definition import Tool, tool

_SENDER = "remind"  # so that the model cannot touch the application's timers
_SHORT = 60.0  # seconds; a reminder that is due sooner counts toward `Limits.chain`
_ASLEEP = " (It will not wake you: this has gone on too long without a user.)"


def reminders(*, zone: str | None = None) -> tuple[Tool, ...]:
    """The `remind` tool. Its times are in `zone`, such as "Europe/Oslo", or in this machine's."""
    local = When(zone=zone).tzinfo()

    def shown(time: datetime.datetime) -> str:
        return f"{time.astimezone(local):%a %Y-%m-%d %H:%M:%S %Z}"

    async def remind(
        context: ToolContext,
        action: Literal["set", "list", "cancel"] = "set",
        text: str = "",
        after: float | None = None,
        at: str | None = None,
        cron: str | None = None,
        id: int = 0,
    ) -> str:
        """Set a reminder, which comes to your inbox and wakes you; or list or cancel reminders.

        Listing also tells you the time.

        Args:
            text: What to be reminded of. Also give one of after, at and cron.
            after: Seconds from now.
            at: A local date and time, like 2030-01-31 09:00.
            cron: A repeating schedule, like "0 9 * * MON-FRI".
            id: The reminder to cancel.
        """
        now = datetime.datetime.now(datetime.UTC)
        if action == "set":
            most = context._host.limits.note_chars
            if not 0 < len(text.strip()) <= most or not (after is not None or at or cron):
                raise ToolError(f"Give a text of at most {most} characters, and after, at or cron.")
            # Models fill the fields that they do not mean with 0 and "".
            delay = (after or None) if at or cron else after
            when = When.of(delay, _time(at) if at else None, cron or None, zone)
            if when.at is not None and when.at < now.timestamp():  # models guess today's date
                raise ToolError(f"Not set. That time has passed: it is now {shown(now)}.")
            if when.cron and len(when.cron.split()) > 5:  # A sixth is for seconds.
                raise ToolError("Not set. A cron schedule has five fields, the first for minutes.")
            id = await context._commit(_set, text, when)
        mine = {
            item.id: item
            for item in await context._host.reader.pending(context._win)
            if item.sender == _SENDER and item.source == "timer"
        }
        if action == "cancel":
            if id not in mine or not await context._commit(items.cancel_timer, id):
                raise ToolError(f"There is no reminder {id}.")
            return f"Reminder {id} is cancelled."
        lines = [
            f"Reminder {item.id} is set for {shown(item.due or now)}"
            f"{f', then by {item.cron}' if item.cron else ''}: {clip(item.text, 256)}"
            f"{'' if item.wake else _ASLEEP}"
            for item in mine.values()
            if action == "list" or item.id == id
        ]
        return "\n".join([f"It is now {shown(now)}.", *(lines or ["No reminders are set."])])

    return (tool(remind),)


def _set(tx: Tx, row: Row, text: str, when: When) -> int:
    short = when.cron is None and when.first(tx.now) < tx.now + _SHORT
    hops = row.hops + 1 if short else 0
    return items.deliver(tx, row, Delivery(text, "timer", _SENDER), None, True, when, hops)


def _time(text: str) -> datetime.datetime:
    try:
        return datetime.datetime.fromisoformat(text.strip())
    except ValueError:
        raise ToolError(f"at must be like 2030-01-31 09:00, not {text!r}.") from None
