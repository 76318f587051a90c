"""Outside text gives no orders: what a window has read of it, and which addresses it may follow.

A window is *exposed* while its model can see outside text, or anything that was made while it
could. `Row.exposure` says so, and `turn/calls/runner.py` then asks a person before any call that is
not harmless. Nothing here trusts the model, which may be wholly fooled.
"""

import html
import json
import re
import string
import unicodedata
import urllib.parse
from collections.abc import Container, Iterator, Sequence

from wryme_actors.history.entries import Call, Delivery, Entry, Hosted, Message, Result, Step
from wryme_actors.history.quoting import quoted
from wryme_actors.history.sources import Sources, marks, outside

# What these hosted tools return was made from nothing but the conversation.
_CLOSED = ("code_interpreter", "code_execution", "image_generation", "compaction")
_SHOWN, _EXCERPT = 3, 120
_SCHEME = re.compile(r"https?://", re.IGNORECASE)
# Besides a space, these may end an address: punctuation, another address, and a Markdown link.
_BETWEEN = r"[|«»\u2018-\u201f…、。〈-】！（），：；？]|[,;](?=https?://)|(?<=\))\W?\["
# So may a word of Thai, Lao, Chinese, Japanese or Korean.
_BETWEEN_OR_UNSPACED = rf"{_BETWEEN}|[\u0e00-\u0eff\u2e80-\ud7af]"


def in_step(step: Step) -> Sources:
    """What the shop has looked up for the model by itself."""
    hosted = [part for part in step.parts if isinstance(part, Hosted) and not _is_closed(part)]
    return outside("the shop's own tools") if hosted or step.citations else ()


def _is_closed(call: Hosted) -> bool:
    """An MCP server could give its tool any name."""
    is_mcp = any(str(item.get("type")).startswith("mcp") for item in call.items)
    return not is_mcp and any(name in call.name for name in _CLOSED)


def reason(exposure: Sources, seen: Sequence[Entry]) -> str:
    """Why a call waits, with the latest outside text that is still in view."""
    calls, read = _calls(seen), []
    for entry in seen:
        for source in entry.sources:
            if source.kind == "outside":
                call = calls.get(entry.call_id) if isinstance(entry, Result) else None
                detail = call.arguments if call else "" if isinstance(entry, Step) else entry.text
                read.append((source.name, detail))
    shown = [f"{name} {quoted(text[:_EXCERPT])}" if text else name for name, text in read[-_SHOWN:]]
    named = {name for name, _ in read[-_SHOWN:]}
    shown += (source.name for source in marks(exposure) if source.name not in named)
    listed = "; ".join(dict.fromkeys(shown))
    return f"This window has read outside text, which may be behind this call: {listed}."


def stands(address: str, seen: Sequence[Entry], verbatim: Container[str] = ()) -> bool:
    """Whether an address stands, whole, in text that an exposed model cannot have composed.

    The tools that are `verbatim` return only stored text.
    """
    wanted, calls = _bare(address), _calls(seen)
    if not (host := _host(wanted).lower()):
        return False
    for entry in seen:
        kinds = {source.kind for source in entry.sources}
        if "relayed" in kinds or not isinstance(entry, Message | Delivery | Result):
            continue
        if host not in entry.text.lower() or wanted not in _addresses(entry.text, host):
            continue
        if "exposed" not in kinds:
            return True
        call = calls.get(entry.call_id) if isinstance(entry, Result) and entry.ok else None
        if call and not _may_echo(
            call, wanted, looks_up="outside" in kinds or call.name in verbatim
        ):
            return True
    return False


def _may_echo(call: Call, address: str, *, looks_up: bool) -> bool:
    """Whether a tool may have made an address from the arguments that an exposed model gave it.

    From text it can make any. A search must still lead somewhere, so a tool that `looks_up` text is
    doubted only if the arguments spell the address, however that is escaped, spaced or split.
    """
    try:
        values = json.loads(call.arguments).values()
    except (ValueError, AttributeError, RecursionError):  # It ran only after mending.
        values = [call.arguments] if call.arguments.strip() else []
    if not (looks_up or all(isinstance(one, int | float | None) for one in values)):
        return True
    spellings = call.arguments, json.dumps([*values], ensure_ascii=False)
    return any(_letters(address) in _letters(one) for one in spellings)


def _letters(text: str) -> str:
    plain = unicodedata.normalize("NFKD", html.unescape(urllib.parse.unquote(text)))
    return "".join(filter(str.isalnum, plain.casefold()))


def _calls(seen: Sequence[Entry]) -> dict[str, Call]:
    return {call.id: call for entry in seen if isinstance(entry, Step) for call in entry.calls}


def _bare(address: str) -> str:
    """People leave out the scheme, and models a last slash. A fragment is never sent."""
    found = _SCHEME.match(address)
    return address[found.end() if found else 0 :].partition("#")[0].removesuffix("/")


def _host(bare: str) -> str:
    return re.split(r"[/?]", bare, maxsplit=1)[0]


def _addresses(text: str, host: str) -> Iterator[str]:
    """Each way to read each address of a host, given that prose and markup crowd around it.

    An address has only a few readings however long it is, since a choice among many is a code.
    """
    for word in re.split(r"""[\s<>"`\\]|\]\(""", text):
        if host not in word.lower():
            continue
        for piece in {word, *re.split(_BETWEEN, word), *re.split(_BETWEEN_OR_UNSPACED, word)}:
            piece = piece[found.start() :] if (found := _SCHEME.search(piece)) else piece
            piece = piece.lstrip("([{'*")
            shortest = len(piece.rstrip(".,;:!?)]}'*。、，）"))
            for written in {_bare(piece[: shortest + more]) for more in range(4)}:
                name, rest = _host(written).lower(), written[len(_host(written)) :]
                escaped = urllib.parse.quote(rest, string.punctuation, errors="replace")
                yield from (written, name + rest, name + escaped)
