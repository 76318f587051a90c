"""An entry's attachments. In the store and in a window's memory, their URLs are `Reference`s."""

from collections.abc import Collection, Iterable, Mapping
from typing import TypeVar

import attrs

from wryme_actors.history.entries import Entry, Image, Message, Reference, Result

E = TypeVar("E", bound=Entry)

_LONGEST_LINK = 2_048  # A link that is longer than this is kept apart, as data is.


def of(entry: Entry) -> tuple[Image, ...]:
    return entry.images if isinstance(entry, Message | Result) else ()


def size(entry: Entry) -> int:
    """The bytes that they add to a request."""
    return sum(a.url.size if isinstance(a.url, Reference) else len(a.url) for a in of(entry))


def references(entries: Iterable[Entry]) -> list[Reference]:
    return [a.url for entry in entries for a in of(entry) if isinstance(a.url, Reference)]


def with_urls(entry: E, urls: Mapping[str, str]) -> E:
    """The entry, with each URL that is a key of `urls` replaced by its value."""
    if not of(entry):
        return entry
    assert isinstance(entry, Message | Result)
    images = tuple(attrs.evolve(a, url=urls[a.url]) if a.url in urls else a for a in entry.images)
    return attrs.evolve(entry, images=images)


def set_apart(entry: E) -> tuple[E, dict[str, str]]:
    """The entry with references in place of its bulky URLs, and the URL for each reference."""
    bulky = (a.url for a in of(entry) if a.url.startswith("data:") or len(a.url) > _LONGEST_LINK)
    found: dict[str, str] = {url: Reference.to(url) for url in bulky}
    return with_urls(entry, found), {reference: url for url, reference in found.items()}


def without(entry: E, indexes: Collection[int] | None = None) -> E:
    """The entry with a line of text in the place of each of these attachments, or of all."""
    if not (indexes := range(len(of(entry))) if indexes is None else indexes):
        return entry
    lines = [entry.text, *("[an image that cannot be shown]" for _ in indexes)]
    kept = tuple(one for index, one in enumerate(of(entry)) if index not in indexes)
    return attrs.evolve(entry, text="\n".join(filter(None, lines)), images=kept)  # type: ignore[arg-type]
