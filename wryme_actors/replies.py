"""How a turn ended, and what it used. These are plain values that every layer may name."""

import enum

import attrs


@attrs.frozen
class Usage:
    """Tokens, as the shop counted them. Cached ones are among input, reasoning among output."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
        )


@attrs.frozen
class Citation:
    """A source that the model's words rest on, such as a page that a web search found."""

    url: str
    title: str = ""


class Status(enum.StrEnum):
    COMPLETED = "completed"
    INCOMPLETE = "incomplete"
    CANCELLED = "cancelled"
    FAILED = "failed"


@attrs.frozen(kw_only=True)
class Reply:
    """How a turn ended. `id` is unique in the store, and rises in the order of ending."""

    id: int
    window: str
    turn: int
    status: Status
    text: str
    error: str | None
    usage: Usage
    warnings: tuple[str, ...] = ()  # Each is a sentence about something that the turn went without.
    citations: tuple[Citation, ...] = ()
