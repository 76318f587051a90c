"""What a tool's function returns, as the words and the images that the model gets."""

import dataclasses
from typing import Any

import attrs
import msgspec

from wryme_actors.history.entries import Image


def words_and_images(value: object) -> tuple[str, list[Image]]:
    """Each image leaves a numbered mark in the words, where it was."""
    if value is None or isinstance(value, str):
        return "done" if value is None else value, []
    images: list[Image] = []
    parts = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(part, Image) for part in parts):
        return "\n".join(p if isinstance(p, str) else _words(p, images) for p in parts), images
    return _words(value, images), images


def _words(value: object, images: list[Image]) -> str:
    if isinstance(value, Image):
        return str(_lifted(value, images))
    try:
        text = msgspec.json.encode(value, enc_hook=_plain).decode()
        if '{"url":"' in text:  # Only then can it hold an image, and the search for one is slow.
            text = msgspec.json.encode(_lifted(value, images), enc_hook=_plain).decode()
    except (TypeError, ValueError, RecursionError):
        return repr(value)
    return text


def is_model(kind: object) -> bool:
    """Pydantic's models are known by their methods, so that it need not be installed."""
    return hasattr(kind, "model_dump")


def _plain(value: Any) -> Any:
    """msgspec asks about each value that it does not know."""
    if is_model(type(value)):
        try:
            return value.model_dump(mode="json")
        except ValueError:  # It has a field that Pydantic cannot write either.
            return dict(value)
    if hasattr(type(value), "__fields__") and hasattr(type(value), "dict"):  # Pydantic 1
        return value.dict()
    return str(value)


def _lifted(value: Any, images: list[Image]) -> Any:
    """The value with marks in place of its images, which are added to `images`."""
    if isinstance(value, Image):
        images.append(value)
        return f"[image {len(images)}]"
    if isinstance(value, dict):
        return {key: _lifted(item, images) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_lifted(item, images) for item in value]
    before = len(images)
    fields = _lifted(_fields(value), images) if _fields(value) else None
    return fields if len(images) > before else value


def _fields(value: Any) -> dict[str, Any]:
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if attrs.has(type(value)):
        return attrs.asdict(value, recurse=False)
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    dumped = _plain(value) if is_model(type(value)) else None
    return dumped if isinstance(dumped, dict) else {}
