"""An output item, pieced together from deltas, `done` events and the final output."""

import attrs
from msgspec import Struct, field

from wryme_actors.history.entries import Call, Hosted, Part, Thought, Words
from wryme_actors.history.text import mint_id, storable, wire_name
from wryme_actors.wire import faults, loose, openai
from wryme_actors.wire.loose import Json

# Items that ask the client for something that we never offer. Replayed without their answer they
# would spoil every later request, so they are shown and stored, but not carried.
UNANSWERABLE = frozenset(
    {
        "apply_patch_call",
        "computer_call",
        "custom_tool_call",
        "local_shell_call",
        "mcp_approval_request",
    }
)
_OUTPUT_OF = {
    "tool_search_call": "tool_search_output",
    **{
        f"{tool}_call": f"{tool}_call_output"
        for tool in ("apply_patch", "computer", "custom_tool", "local_shell", "shell")
    },
}
_PARTNER = _OUTPUT_OF | {output: call for call, output in _OUTPUT_OF.items()}
_INPUTS = ("arguments", "action", "queries", "code", "input", "operation")
_OUTPUTS = ("output", "result", "results", "outputs", "tools")


class Growing(Struct):
    """Text that comes in deltas and parts, and again as a whole. The fuller version wins."""

    separator: str = ""
    pieces: list[str] = field(default_factory=list)
    part: object = None
    part_start: int = 0
    arguments: bool = False  # whose deltas may each repeat all that came before

    def __str__(self) -> str:
        return self.joined()

    def joined(self, start: int = 0, *, cut_short: bool = False) -> str:
        if self.arguments:
            return loose.joined_arguments(self.pieces[start:], cut_short=cut_short)
        return "".join(self.pieces[start:])

    def add(self, part: object, delta: str) -> str:
        """Each of these methods returns the text that is new."""
        if part != self.part and part is not None:
            self.part, self.part_start = part, len(self.pieces)
            if self.pieces and self.separator:
                self.pieces.append(self.separator)
                self.part_start += 1
                self.pieces.append(delta)
                return self.separator + delta
        self.pieces.append(delta)
        return delta

    def settle_part(self, part: object, whole: str) -> str:
        if part is None or part == self.part:
            return self.settle(whole, self.part_start)
        return "" if whole in str(self) else self.add(part, whole)

    def settle(self, whole: str, start: int = 0) -> str:
        had = self.joined(start)
        # A proxy may make its whole by joining deltas that repeat each other.
        if len(whole) <= len(had) or whole == "".join(self.pieces[start:]):
            return ""
        self.pieces[start:] = [whole]
        self.part_start = start
        return whole[len(had) :] if whole.startswith(had) else ""


@attrs.define(eq=False)
class Item:
    type: str
    fields: Json = attrs.Factory(dict)
    done: bool = False
    shown: bool = False
    text: Growing = attrs.Factory(Growing)  # a message's words, raw reasoning, or arguments
    summary: Growing = attrs.Factory(lambda: Growing("\n\n"))
    result: "Item | None" = None  # of a function call that the server ran
    sources: dict[str, str] = attrs.Factory(dict)  # the title of each URL that a message cites

    def __attrs_post_init__(self) -> None:
        self.text.arguments = self.type in ("function_call", "mcp_call")

    def label(self, key: str) -> str:
        return loose.label(self.fields.get(key))

    def could_be(self, fields: Json) -> bool:
        """Whether the final output's item is this one under another id."""
        name = loose.label(fields.get("name"))
        if name and self.label("name") not in ("", name):
            return False
        ours, theirs = "".join(str(self.text).split()), "".join(body(fields).split())
        return ours in theirs or theirs in ours

    def part(self, *, cut_short: bool = False) -> Part | None:
        text = storable(self.text.joined(cut_short=cut_short))
        match self.type:
            case "message":
                phase = self.label("phase")
                opaque = {"phase": phase} if phase in ("commentary", "final_answer") else {}
                return Words(text, opaque, openai.citations(self.sources)) if text.strip() else None
            case "reasoning":
                return self._thought(storable(str(self.summary)), text)
            case "function_call" if self.result is None and "output" not in self.fields:
                id = self.label("call_id") or self.label("id")
                return Call(id, self.label("name"), text) if text or self.label("name") else None
            case "function_call":
                return self._run_by_server(text)
            case "function_call_output":
                return None  # it is shown with its call
        return self._hosted(text) if self.done else None

    def _thought(self, brain: str, heart: str) -> Thought | None:
        opaque: Json = {}
        if isinstance(secret := self.fields.get("encrypted_content"), str) and secret:
            texts = [loose.words(part) for part in loose.tables(self.fields.get("summary"))]
            opaque = {
                "id": self.label("id") or f"rs_{mint_id()}",
                "summary": [{"type": "summary_text", "text": text} for text in texts],
                "encrypted_content": secret,
            }
        return Thought(brain, heart, opaque) if brain or heart or opaque else None

    def _run_by_server(self, text: str) -> Hosted:
        output = (self.result or self).fields.get("output")
        said = (isinstance(output, list) and loose.words(output)) or loose.source(output)
        id, name = self.label("call_id") or self.label("id") or mint_id(), self.label("name")
        arguments, whole = loose.arguments(text)
        wire_id = id if len(id) <= 64 else mint_id()
        call = {
            "call_id": wire_id,
            "name": wire_name(name),
            "arguments": arguments if whole else "{}",
        }
        items = (
            {"type": "function_call", **call},
            {"type": "function_call_output", "call_id": wire_id, "output": said or "(no output)"},
        )
        ok = self.label("status") != "failed"
        return Hosted(id, name, arguments, said, ok, items)

    def _hosted(self, text: str) -> Hosted:
        fields = self.fields | ({"arguments": text or "{}"} if self.type == "mcp_call" else {})
        given = next((fields[key] for key in _INPUTS if fields.get(key)), None)
        output = next((fields[key] for key in _OUTPUTS if fields.get(key)), None)
        error = fields.get("error")
        if unanswerable := asks_client(fields):
            error = f"this client does not answer {self.type} items"
        return Hosted(
            self.label("call_id") or self.label("id"),
            self.label("name") or self.type,
            loose.source(given),
            faults.describe(error) if error else loose.source(output),
            not error and self.label("status") != "failed",
            () if unanswerable else (fields,),
        )


def asks_client(fields: Json) -> bool:
    """Whether an item says that it is the client's to run or to answer."""
    type = loose.label(fields.get("type"))
    local = type == "shell_call" and loose.table(fields.get("environment")).get("type") == "local"
    search = type == "tool_search_call" and fields.get("execution") == "client"
    return type in UNANSWERABLE or local or search


def paired(items: list[Json]) -> list[Json]:
    """One step's items, less each hosted call without its output, and each output without its call.

    A call may not say who is to run it, and an answer may be cut off between the two.
    """
    keys = [(loose.label(item.get("type")), loose.label(item.get("call_id"))) for item in items]
    present = set(keys)
    return [
        item
        for item, (type, id) in zip(items, keys, strict=True)
        if type not in _PARTNER or (_PARTNER[type], id) in present
    ]


def body(fields: Json) -> str:
    """What `Item.text` holds, as a whole item gives it."""
    if "arguments" in fields:
        return loose.source(fields["arguments"])
    return loose.words(fields.get("content"))
