"""Routes for the book of a window's circle."""

from typing import Annotated

from msgspec import Meta

from wryme_actors import Page, Window
from wryme_actors.daemon.route import route
from wryme_actors.daemon.routes.parameters import Count

# This only describes a topic. The book checks it, so both kinds of handle give the same error.
_TOPIC_SCHEMA = {"minLength": 1, "maxLength": 200, "pattern": r"[^\s\x1c-\x1f\x85]"}
Topic = Annotated[str, Meta(extra_json_schema=_TOPIC_SCHEMA)]


@route("GET", "/book/pages", needs="read")
async def list_pages(window: Window) -> list[Page]:
    """All the pages, the most recently written first."""
    return await window.book.pages()


@route("GET", "/book/find", needs="read")
async def find_pages(window: Window, query: str, limit: Count = 6) -> list[Page]:
    """The pages that best match some words."""
    return await window.book.find(query, limit=limit)


@route("GET", "/book/page", needs="read")
async def read_page(window: Window, topic: Topic) -> Page | None:
    """The page on a topic, or null."""
    return await window.book.read(topic)


@route("PUT", "/book/page", needs="administer")
async def write_page(
    window: Window,
    topic: Topic,
    *,
    tags: tuple[str, ...] = (),
    people: tuple[str, ...] = (),
    facts: tuple[str, ...] = (),
    plans: tuple[str, ...] = (),
    open: tuple[str, ...] = (),
) -> None:
    """Make a page, or replace its lists. Its thread is kept."""
    page = Page(topic, tags=tags, people=people, facts=facts, plans=plans, open=open)
    await window.book.write(page)


@route("DELETE", "/book/page", needs="administer")
async def delete_page(window: Window, topic: Topic) -> bool:
    """Delete a page. False if there is none on that topic."""
    return await window.book.delete(topic)


@route("GET", "/book/thread", needs="read")
async def read_thread(window: Window, topic: Topic) -> str:
    """The end of what was filed under a topic, as the model reads it."""
    return await window.book.thread(topic)
