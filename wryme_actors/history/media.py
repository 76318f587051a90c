"""The kinds of file that a model can be given, by media type."""

import functools
import mimetypes
import re
from typing import Literal

PDF = "application/pdf"
Kind = Literal["pdf", "picture", "text"]

_WORD = r"[a-z0-9.+_-]{1,127}"
_TEXT = re.compile(
    rf"text/{_WORD}|{_WORD}/{_WORD}\+(json|xml|yaml)|message/rfc822"
    r"|application/(x-)?(csv|javascript|json|jsonl|latex|ndjson|sh|sql|tex|toml|xml|yaml)"
)
_UNSTATED = ("", "application/octet-stream")


def kind_of(media_type: str) -> Kind | None:
    if media_type == PDF:
        return "pdf"
    if _TEXT.fullmatch(media_type):  # This takes in SVG, which no shop reads as a picture.
        return "text"
    return "picture" if re.fullmatch(f"image/{_WORD}", media_type) else None


def type_and_charset(stated: str, name: str) -> tuple[str, str | None]:
    """Read a type as an upload states it, such as `text/csv; charset=latin-1`.

    Browsers state no type for Markdown, and Excel's for CSV, so the name counts where the type is
    of no use. If neither says anything, as for `Makefile`, the file has to be text.
    """
    import email.message  # It is slow to import, and most programs send no file.

    header = email.message.Message()
    header["content-type"] = stated
    media_type = stated.partition(";")[0].strip().lower()
    if not kind_of(media_type):
        named = _extensions().guess_type(name.strip(), strict=False)[0] or ""
        if kind_of(named) or media_type in _UNSTATED:
            media_type = named or "text/plain"
    return media_type, header.get_content_charset()


@functools.cache
def _extensions() -> mimetypes.MimeTypes:
    """Python's own table, since the machine's would make a file's kind differ between nodes."""
    table = mimetypes.MimeTypes()
    table.add_type("text/markdown", ".md")
    table.add_type("image/webp", ".webp")
    return table
