"""One classifier for all that a shop can say went wrong, in an HTTP status or in a stream."""

import enum
import html
import re
import string
from collections.abc import Callable

import attrs

from wryme_actors.config.shop import Quirk
from wryme_actors.history.text import storable
from wryme_actors.wire import loose


class Stale(enum.StrEnum):
    """Something in one window's history that the shop will not take. It says nothing of others."""

    CHAIN = "stale-response-id"
    IMAGES = "stale-images"
    REASONING = "stale-reasoning"


Remedy = Quirk | Stale


@attrs.define(eq=False)
class Fault(Exception):
    """The shop's fault, not ours. `remedies` are changes to the request worth trying, in order."""

    cause: str
    advice: str = ""
    status: int | None = None
    passing: bool = False
    overflow: bool = False
    remedies: tuple[Remedy, ...] = ()
    retry_after: float | None = None

    def __str__(self) -> str:
        status = f"HTTP {self.status}: " if self.status else ""
        return status + self.cause + (f" ({self.advice})" if self.advice else "")


def _says(*patterns: str) -> Callable[[str], bool]:
    """Whether a text matches all of the patterns."""
    return lambda text: all(re.search(pattern, text) for pattern in patterns)


_NO_CREDIT = _says(
    r"insufficient.(quota|balance|credit|fund)|credit balance|billing.(hard|not)|spending limit"
    r"|budget_exceeded|exceeded_current_quota"
)
_RATE = _says(r"rate.?limit|too many requests|per (min|hour|day)|\b[tr]p[md]\b|throttl|slow.down")
_OVERFLOW = _says(
    r"context.?(length|size|window|limit)|exceed.{0,40}context|context.{0,20}(exceed|overflow|full)"
    r"|(prompt|input|request|messages?).{0,20}too.(long|large)|maximum (prompt|input|model) length"
    r"|(input|prompt).{0,40}exceed|too many (input )?tokens|token limit|tokens.{0,40}must be <="
    r"|reduce the length|total tokens.{0,30}exceed|input (token count|length)|\bn_ctx\b"
    r"|must have less than \d+ tokens|max_tokens must be at least 1, got -"
)
# These also "exceed" or are "too long", but a shorter conversation would not help.
_NOT_OVERFLOW = _says(
    r"deadline|time.?out|timed.out|t(ook|aking|akes) too long|(id|name)\W+string too"
    r"|maximum value for .max_"
)
_PASSING = _says(r"server.error|internal.error|overloaded|unavailable")
# The shop could not parse what the model wrote, and the model may do better next time.
_GARBLED = _says(r"tool_use_failed|output_parse_failed|\bmodel_error")
_LASTING = _says(
    r"invalid|not.?found|auth|permission|forbidden|bad.?request|filter|policy|(?<!contact )support"
)
_REFUSES = (
    r"support|not (allowed|permitted|enabled|available|implemented|accepted)|unknown|unrecogni"
    r"|unexpected|extra.(input|field|forbid)|requires?\b|cannot|disabled|must be verified"
)
_REMEDIES: tuple[tuple[Callable[[str], bool], tuple[Remedy, ...]], ...] = (
    (_says(r"previous.response", _REFUSES), (Quirk.NO_WARM,)),
    (_says(r"max_completion_tokens", _REFUSES), (Quirk.MAX_COMPLETION_TOKENS,)),
    (_says(r"stream_options|include_usage"), (Quirk.NO_STREAM_OPTIONS,)),
    (_says(r"temperature", _REFUSES + "|only|deprecated"), (Quirk.NO_TEMPERATURE,)),
    (_says(r"alternate|role .?user.? after|expected last role"), (Quirk.STRICT_ALTERNATION,)),
    (
        _says(r"reasoning_content", r"missing|passed back|required"),
        (Quirk.NEEDS_REASONING_CONTENT, Quirk.NO_INBOX_CALLS),
    ),
    (
        _says(r"thought.?signature|function call turn|thinking block|start with a thinking"),
        (Quirk.NO_INBOX_CALLS,),
    ),
    (_says(r"encrypted|\brs_|type .?reasoning|\bitem ", r"verif|decrypt|not found|without|invalid"),
     (Stale.REASONING,)),
    (
        _says(r"reasoning(_content|_details| item)|encrypted|(messages|input)\W.*reasoning"),
        (Quirk.NO_REASONING_REPLAY,),
    ),
    (_says(r"reasoning.summar", _REFUSES), (Quirk.NO_REASONING_SUMMARY,)),
    (
        _says(r"reasoning|thinking|think value",
              _REFUSES + r"|(must|should) be|invalid (reasoning|think)"),
        (Quirk.NO_REASONING, Quirk.NO_REASONING_REPLAY),
    ),
    (
        # Before the tools, which some shops refuse only together with a schema.
        _says(r"response.(format|mime)|json_schema|json mode|text\.format|structured",
              _REFUSES + "|unavailable"),
        (Quirk.NO_SCHEMA,),
    ),
    (_says(r"tool.choice", _REFUSES), (Quirk.NO_TOOL_CHOICE,)),
    (
        # Not "tools[2]" or "tools.2": one faulty tool is the user's to mend.
        _says(r"(?<!hosted )\b(tools\b(?!\[|\.\d)|tool.(use|call(ing|s))|function.calling"
              r"|tool choice)",
              r"support|not enabled|requires --|unknown (field|param)|unrecogni|extra.input"),
        (Quirk.NO_TOOLS,),
    ),
    (_says(r"image|vision|multi.?modal", r"support|not a multi", r"^(?!.*(format|mime|uploaded))"),
     (Quirk.NO_IMAGES,)),
    (_says(r"image"), (Stale.IMAGES,)),
)  # fmt: skip
_ADVICE = {
    401: "check the shop's key",
    403: "check the shop's key and what it may use",
    404: "check the shop's url and protocol, and the station's model",
    405: "check the shop's url and protocol",
}
_LONGEST_CAUSE = 2_000
_KEY_CHARACTERS = string.ascii_letters + string.digits + string.punctuation


def from_body(status: int | None, body: str) -> Fault:
    """Classify an error body, which may be JSON of any shape, HTML or plain text."""
    try:
        return classify(status, loose.parse(body))
    except (ValueError, RecursionError):
        plain = re.sub(r"(?is)<(style|script)\b.*?(</\1>|$)|<[^<>]*>", " ", body)
        return classify(status, html.unescape(plain))


def classify(status: int | None, error: object) -> Fault:
    """Classify an error. Inside a stream there is no status, unless the error names one."""
    message, codes = _unwrap(error)
    # Cut between words, so that the first half of an echoed key cannot slip past redaction.
    cause = " ".join(storable(message).split()) or "no reason was given"
    if len(cause) > _LONGEST_CAUSE:
        cause = cause[:_LONGEST_CAUSE].rstrip(_KEY_CHARACTERS).rstrip() + "…"
    # A validator goes on to echo our request or to list every field, and those may say anything.
    text = " ".join([re.split(r"'input': |, expected one of", cause)[0], *codes]).lower()
    code = status or next((int(code) for code in codes if re.fullmatch(r"[45]\d\d", code)), 0)

    if code == 402 or _NO_CREDIT(text):
        return Fault(cause, "add credit or raise the account's quota", status)
    if code == 429 or _RATE(text):
        return Fault(cause, "try later, or lower the shop's max_streams", status, passing=True)
    if code == 413 or (code != 401 and _OVERFLOW(text) and not _NOT_OVERFLOW(text)):
        advice = "shorten the input, or set the station's context"
        return Fault(cause, advice, status, overflow=True)
    passing = code in (408, 425, 498) or (code >= 500 and code != 501) or _GARBLED(text)
    if not (code or passing):
        passing = _PASSING(" ".join(codes).lower()) or not _LASTING(text)
    advice = "try later" if passing else "check the station's settings"
    if 300 <= code < 400:
        advice = "set the shop's url to the address that it redirects to"
    remedies = [remedy for says, found in _REMEDIES if says(text) for remedy in found]
    expired = re.search(r"not.found|expired|no longer|exist|no tool", text) or code == 404
    if not passing or expired or "previous" in text:
        # The response id is only a cache, so any refusal is worth one try without it.
        remedies.append(Stale.CHAIN if expired or "previous" not in text else Quirk.NO_WARM)
    useful = () if code in (401, 403, 502, 503, 504) else tuple(dict.fromkeys(remedies))
    return Fault(cause, _ADVICE.get(code, advice), status, passing, remedies=useful)


def _unwrap(error: object) -> tuple[str, list[str]]:
    """An error's words, and the codes around them, at whatever depth they are."""
    if isinstance(error, list):
        found = [_unwrap(item) for item in error[:5]]
        return "; ".join(words for words, _ in found), [c for _, codes in found for c in codes]
    if not isinstance(error, dict):
        return loose.source(error), []
    keys = ("code", "status", "status_code", "type", "param")
    codes = [loose.label(error.get(key))[:100] for key in keys]
    inner = [
        error.get(key) for key in ("loc", "message", "msg", "error", "detail", "content", "text")
    ]
    message, more = _unwrap(
        [*filter(None, [*inner, loose.table(error.get("metadata")).get("raw")])]
    )
    return message or loose.source(error or None), codes + more


def describe(error: object) -> str:
    return storable(_unwrap(error)[0])
