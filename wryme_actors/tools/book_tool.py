"""The `book` tool: the model's way to its circle's long-term memory."""

from typing import Literal

from wryme_actors.book.pages import Page, age, contents
from wryme_actors.errors import ToolError
from wryme_actors.history.text import clip
from wryme_actors.store import pages
from wryme_actors.store.database import Tx
from wryme_actors.store.row import Row
from wryme_actors.tools.context import ToolContext
from wryme_actors.tools.definition import Tool, tool

_FOUND = 6
_EXCERPT = 256


def book() -> tuple[Tool, ...]:
    """The `book` tool, with `find`, `open`, `read`, `deem` and `dismiss`."""
    return (tool(_book, name="book", safe_to_rerun=True),)


def has_book(tools: dict[str, Tool]) -> bool:
    """A window with the book also has open pages and the prod."""
    return "book" in tools and tools["book"].function is _book


async def _book(
    context: ToolContext,
    action: Literal["find", "open", "read", "deem", "dismiss"],
    topic: str = "",
    query: str = "",
    tags: list[str] | None = None,
    people: list[str] | None = None,
    facts: list[str] | None = None,
    plans: list[str] | None = None,
    open: list[str] | None = None,
) -> str:
    """Your long-term memory: one page for each topic.

    find: search the pages for a query.
    open: keep a page in front of you from now on, and read its thread.
    read: read a page and its thread without opening it.
    deem: file the recent conversation under a topic. Each list that you give replaces the old one.
    dismiss: put an open page away.

    Args:
        open: For deem, the questions that are still open.
    """
    match action:
        case "find":
            await context._commit(_consult, None)
            return await context._read(_find, query or topic)
        case "open" | "read":
            text = await context._read(_read, topic)
            await context._commit(_consult, topic if action == "open" else None)
            return text
        case "dismiss":
            was_open = await context._commit(pages.dismiss, topic)
            return f"{topic!r} is put away." if was_open else f"{topic!r} was not open."
        case "deem":
            given = {"tags": tags, "people": people, "facts": facts, "plans": plans, "open": open}
            changes = {name: lines for name, lines in given.items() if lines is not None}
            filed, more = 0, True
            while more:
                rows, more = await context._commit(pages.deem, topic, changes)
                filed += rows
            return f"Filed {filed} rows under {topic!r}."


def _consult(tx: Tx, row: Row, keep_open: str | None) -> None:
    """A model that has just used its book need not be reminded of it."""
    if keep_open is not None and (page := pages.get(tx, row, keep_open)):
        pages.open_page(tx, row, page)
    row.quiet_rows = 0


def _find(tx: Tx, row: Row, query: str) -> str:
    def line(page: Page) -> str:
        excerpt = contents(page) or pages.thread(tx, row, page.topic, 2 * _EXCERPT)
        return f"{page.topic} ({age(page, tx.now)}): {' '.join(clip(excerpt, _EXCERPT).split())}"

    return "\n".join(map(line, pages.find(tx, row, query, _FOUND))) or "No page matches."


def _read(tx: Tx, row: Row, topic: str) -> str:
    if (page := pages.get(tx, row, topic)) is None:
        raise ToolError(
            f"There is no page {topic!r}. Use find to look for one, or deem to make it."
        )
    thread = pages.thread(tx, row, topic, tx.limits.thread_chars)
    head = f"{page.topic}, inked {age(page, tx.now)}"
    return "\n".join(filter(None, [head, contents(page), thread and f"Thread:\n{thread}"]))
