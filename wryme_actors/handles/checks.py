"""The application's input, checked before any of it is stored."""

from wryme_actors.errors import Refused
from wryme_actors.history.text import storable


def text(what: str, value: object, most: int) -> str:
    """Text of at most `most` bytes, as it is."""
    if not isinstance(value, str):
        raise Refused(f"{what} must be text, not {type(value).__name__}")
    if (size := len(value.encode(errors="surrogatepass"))) > most:
        raise Refused(f"{what} has {size} bytes, and the most is {most} (Limits.message_bytes)")
    return value


def words(what: str, value: object, most: int, *, may_be_blank: bool = False) -> str:
    """Text for the model, made storable."""
    found = text(what, value, most)
    if not (may_be_blank or found.strip()):
        raise Refused(f"{what} is empty")
    return storable(found)


def key(value: object) -> str | None:
    if value is None or isinstance(value, str | int):
        return None if value is None else str(value)
    raise Refused(f"a key must be text or a whole number, not {type(value).__name__}")


def count(what: str, value: int | None) -> None:
    if value is not None and not (isinstance(value, int) and value >= 0):
        raise Refused(f"{what} must be a whole number of 0 or more, not {value!r}")
