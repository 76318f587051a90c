"""Forking, exporting and importing a window, in steps that are short enough to stall no other."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import attrs
import trio

from wryme_actors import conversion
from wryme_actors.errors import Refused, WindowGone, WrymeError
from wryme_actors.handles import admission, exports
from wryme_actors.history import attachments, imports
from wryme_actors.history.entries import Delivery, Entry, Message, Nudge, Result
from wryme_actors.hooks import HookContext
from wryme_actors.replies import Reply, Status, Usage
from wryme_actors.store import settings
from wryme_actors.store.book import pages
from wryme_actors.store.engine.database import Tx
from wryme_actors.store.engine.thread import in_thread
from wryme_actors.store.history import feed
from wryme_actors.store.reader import in_pages
from wryme_actors.store.row import Row
from wryme_actors.store.windows import drafts, windows
from wryme_actors.turn.runtime import Runtime

_COPIED_AT_ONCE = 128
_ADDED_AT_ONCE = 64


async def fork(runtime: Runtime, source: int, name: str, before: int | None, at: int | None) -> int:
    writer, reader = runtime.writer, runtime.reader
    if at is None:
        taken = await reader.read_on(source, drafts.snapshot, before)
    else:
        taken = await reader.read_on(source, drafts.snapshot_before, at)
    chosen = settings.as_json(taken.info)
    if taken.info.parent is not None:  # A delegate is kept out of the feed, and its fork is not.
        del chosen["feed"]
    async with _draft(runtime, name, source) as win:
        for first in range(0, max(taken.length, taken.turns + 1), _COPIED_AT_ONCE):
            stop = first + _COPIED_AT_ONCE
            turns = range(first, min(stop, taken.turns + 1 - taken.is_cut))
            await writer.commit_on(win, drafts.copy, source, first, min(stop, taken.length), turns)
        derived = await runtime.scanner.read_on(win, drafts.derive)

        def publish(tx: Tx, row: Row) -> None:
            drafts.check_source(tx, source, taken.edition)
            if taken.is_cut:
                cut: Any = {"status": Status.CANCELLED, "text": "", "error": None, "usage": Usage()}
                feed.put(tx, row, Reply(id=0, window=name, turn=taken.turns, **cut))
            drafts.publish(tx, row, chosen, taken.turns, derived)

        await writer.commit_on(win, publish)
    return win


async def export(runtime: Runtime, win: int) -> dict[str, Any]:
    reader = runtime.reader
    taken = await reader.read_on(win, drafts.snapshot, None, whole=True)
    entries = await reader.entries(win, 0, taken.length, attached=True)
    ended = taken.turns - taken.info.running
    replies = await in_pages(lambda *page: reader.read_on(win, feed.of_window, 1, *page), ended)
    replies = [attrs.evolve(one, files=()) for one in replies]  # The results hold the files.
    waiting = await reader.with_attachments([one.entry for one in taken.queued])
    queued = [attrs.evolve(one, entry=e) for one, e in zip(taken.queued, waiting, strict=True)]
    book = []
    if taken.info.circle is None:  # A circle's book belongs to all its windows.
        book = await in_pages(lambda *page: reader.read_on(win, pages.newest_made, *page))
    return await in_thread(exports.written, taken, entries, replies, queued, book[::-1])


async def import_window(
    runtime: Runtime,
    name: str,
    data: object,
    vet: Callable[[dict[str, Any]], Awaitable[dict[str, Any]]] | None = None,
) -> int:
    """`vet` may change or refuse the settings that the data holds."""
    given = await in_thread(exports.read, data, runtime.limits)
    chosen = settings.checked(await vet(given.settings) if vet else given.settings, runtime)
    context = HookContext(name, chosen.get("data", {}))
    entries = [await _admitted(runtime, context, *numbered) for numbered in given.entries]
    waiting = [
        await _admitted(runtime, context, at, one.entry) for at, one in enumerate(given.queued)
    ]
    urls: dict[str, str] = {}
    entries = await in_thread(_set_apart, entries, urls)
    stored: list[Entry | Reply] = [*entries, *given.all_replies(entries)]
    waiting = await in_thread(_set_apart, waiting, urls)
    queued = [attrs.evolve(one, entry=e) for one, e in zip(given.queued, waiting, strict=True)]
    async with _draft(runtime, name) as win:
        for first in range(0, len(stored), _ADDED_AT_ONCE):
            some = stored[first : first + _ADDED_AT_ONCE]
            await runtime.writer.commit_on(win, drafts.add, some, urls)
        derived = await runtime.scanner.read_on(win, drafts.derive)

        def publish(tx: Tx, row: Row) -> None:
            drafts.publish(tx, row, chosen, given.turns, derived, runtime)
            row.pause(given.paused)
            drafts.restore(tx, row, queued, given.pages, urls, runtime.holder)

        await runtime.writer.commit_on(win, publish)
    return win


async def _admitted(runtime: Runtime, context: HookContext, index: int, entry: Entry) -> Entry:
    """What came from outside is stored here for the first time, so it must pass the hook."""
    try:
        if isinstance(entry, Message | Result) and entry.files:
            files = [await conversion.readable(one, runtime.limits) for one in entry.files]
            entry = attrs.evolve(entry, files=tuple(files))
        if not runtime.hooks.has("before_input") or not isinstance(
            entry, Message | Delivery | Result | Nudge
        ):
            return entry
        context = attrs.evolve(context, sender=entry.sender if isinstance(entry, Message) else None)
        return await admission.admitted(runtime.hooks, context, entry, runtime.limits)
    except Refused as error:
        raise imports.at_fault(index, error) from None


def _set_apart(entries: list[Entry], urls: dict[str, str]) -> list[Entry]:
    apart = [attachments.set_apart(entry) for entry in entries]
    for _, found in apart:
        urls |= found
    return [entry for entry, _ in apart]


@contextlib.asynccontextmanager
async def _draft(runtime: Runtime, name: str, source: int | None = None) -> AsyncIterator[int]:
    with trio.CancelScope(shield=True):
        win = await runtime.writer.commit(drafts.begin, name, source)
    try:
        yield win
    except WindowGone:  # The draft went with its source, or with something that was erased there.
        if source is not None:
            await runtime.reader.read_on(source, windows.info)
        raise Refused("the history was edited while it was being copied; try again") from None
    except BaseException:
        with trio.CancelScope(shield=True), contextlib.suppress(WrymeError):
            async with runtime.eraser.erasing():
                runtime.eraser.abandon(win)
        raise
