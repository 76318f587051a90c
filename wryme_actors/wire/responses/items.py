"""An output item, pieced together from deltas, `done` events and the final output."""

import attrs

from wryme_actors.history.entries import Call, Hosted, Part, Thought, Words
from wryme_actors.history.text import mint_id, storable, wire_name
from wryme_actors.wire import faults, loose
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
_INPUTS = ("arguments", "action", "queries", "code", "input", "operation")
_OUTPUTS = ("output", "result", "results", "outputs", "tools")


@attrs.define
class Growing:
    """Text that comes in deltas and parts, and again as a whole. The fuller version wins."""

    separator: str = ""
    pieces: list[str] = attrs.Factory(list)
    part: object = None
    part_start: int = 0

    def __str__(self) -> str:
        return "".join(self.pieces)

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
        had = "".join(self.pieces[start:])
        if len(whole) <= len(had):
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

    def label(self, key: str) -> str:
        return loose.label(self.fields.get(key))

    def could_be(self, fields: Json) -> bool:
        """Whether the final output's item is this one under another id."""
        name = loose.label(fields.get("name"))
        if name and self.label("name") not in ("", name):
            return False
        ours, theirs = "".join(str(self.text).split()), "".join(body(fields).split())
        return ours in theirs or theirs in ours

    def part(self) -> Part | None:
        text = storable(str(self.text))
        match self.type:
            case "message":
                phase = self.label("phase")
                opaque = {"phase": phase} if phase in ("commentary", "final_answer") else {}
                return Words(text, opaque) if text.strip() else None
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
        if unanswerable := self.type in UNANSWERABLE:
            error = f"this client does not answer {self.type} items"
        return Hosted(
            self.label("call_id") or self.label("id"),
            self.label("name") or self.type,
            loose.source(given),
            faults.describe(error) if error else loose.source(output),
            not error and self.label("status") != "failed",
            () if unanswerable else (fields,),
        )


def body(fields: Json) -> str:
    """What `Item.text` holds, as a whole item gives it."""
    if "arguments" in fields:
        return loose.source(fields["arguments"])
    return loose.words(fields.get("content"))
