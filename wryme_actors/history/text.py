"""Text is made storable once, on entry, so that what is stored is what is sent."""

import re
import secrets
import string
from typing import Any


def storable(text: str) -> str:
    """Join surrogate pairs, and replace lone surrogates and NUL with U+FFFD."""
    if not text.isascii():
        text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return text.replace("\0", "\ufffd")


def storable_json(value: Any, depth: int = 100) -> Any:
    """Raise ValueError past `depth`: deeper data might be read here and overflow another stack."""
    if depth < 0:
        raise ValueError("the JSON is nested too deeply")
    match value:
        case str():
            return storable(value)
        case list():
            return [storable_json(item, depth - 1) for item in value]
        case dict():
            return {storable(key): storable_json(item, depth - 1) for key, item in value.items()}
    return value


def clip(text: str, most: int) -> str:
    """Keep the head and the tail, `most` characters in all with the words that state the cut."""
    if len(text) <= most:
        return text
    # Under a tiny limit the statement is extra, or no text would be left at all.
    kept = most - 32 if most >= 256 else most
    head, tail = text[: kept - kept // 2], text[len(text) - kept // 2 :]
    return f"{head}\n[{len(text) - kept} characters cut]\n{tail}"


def wire_name(name: str) -> str:
    """A tool's name as both specs allow it, whatever the model called it."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "unnamed"


def mint_id() -> str:
    """Nine letters and digits, the one form of call id that every known shop accepts."""
    alphabet = string.ascii_letters + string.digits
    return "".join(secrets.choice(alphabet) for _ in range(9))
