"""A response's content blocks, pieced together from their deltas, and the parts that they make."""

import itertools
import re
from collections.abc import Iterator, Sequence

import attrs

from wryme_actors.history.entries import Call, Hosted, Part, Thought, Words
from wryme_actors.history.text import storable, storable_json
from wryme_actors.replies import Citation
from wryme_actors.wire import faults, loose
from wryme_actors.wire.anthropic import content, seals
from wryme_actors.wire.body import present
from wryme_actors.wire.decoder import known
from wryme_actors.wire.loose import Json

_USABLE_ID = re.compile(r"[A-Za-z0-9_-]+")
_KEPT_OF_A_CALL = ("caller", "toolset_name")


@attrs.define(eq=False)
class Block:
    type: str
    fields: Json = attrs.Factory(dict)  # These came with its start.
    pieces: list[str] = attrs.Factory(list)  # They make its text, its thinking or its input.
    signature: str = ""
    citations: list[Json] = attrs.Factory(list)
    stopped: bool = False
    partner: "Block | None" = None  # This links a hosted call and its result.

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    @property
    def is_hosted(self) -> bool:
        return self.type not in ("text", "tool_use", *content.THINKING)

    def arguments(self, *, cut_short: bool = False) -> str:
        streamed = loose.joined_arguments(self.pieces, cut_short=cut_short)
        return streamed or loose.source(self.fields.get("input"))

    def whole(self) -> Json:
        """The block as the shop holds it, before any of it is made storable."""
        match self.type:
            case "text":
                return content.text(self.text) | present(citations=self.citations)
            case "thinking":
                return {"type": self.type, "thinking": self.text, "signature": self.signature}
            case "redacted_thinking":
                return {"type": self.type, "data": loose.source(self.fields.get("data"))}
        if not self.type.endswith("tool_use"):
            return self.fields
        arguments, is_object = loose.arguments(self.arguments())
        fields = {key: value for key, value in self.fields.items() if value is not None}
        return fields | {"input": loose.parse(arguments) if is_object else arguments}


def parts(blocks: Sequence[Block], seal: str, *, cut_short: bool) -> list[Part]:
    """`seal` is that of the request. Each run of text blocks is one message, cut at citations."""
    made: list[Part] = []
    for type, group in itertools.groupby(blocks, lambda block: block.type):
        run = [block for block in group if block.text or type != "text"]
        if type == "text":
            made += _words(run, seal)
        for block in run:
            seal = seals.after_blocks(seal, [block.whole()])
            if type in content.THINKING:
                made += _thought(block, seal)
            elif type == "tool_use":
                made.append(_call(block, cut_short))
            elif block.is_hosted and block.stopped:
                _add_hosted(made, block)
    return made


def _words(run: list[Block], seal: str) -> Iterator[Words]:
    texts = [storable(block.text) for block in run]
    if not (text := "".join(texts)).strip():
        return
    spans: list[Json] = []
    blank = 0  # The shop refuses a blank block, so each joins the next, or else the last.
    for block, piece in zip(run, texts, strict=True):
        if piece.strip():
            spans.append(present(length=blank + len(piece), citations=block.citations))
        blank = 0 if piece.strip() else blank + len(piece)
    spans[-1]["length"] += blank
    cited = [citation for block in run for citation in block.citations]
    titles = {loose.label(one.get("url")): loose.label(one.get("title")) for one in cited}
    citations = tuple(Citation(url, title) for url, title in titles.items() if url)
    plain = len(spans) == 1 and not cited
    opaque = {} if plain else {"spans": spans, "seal": seals.after(seal, text.encode())}
    yield Words(text, opaque, citations)


def _thought(block: Block, seal: str) -> Iterator[Thought]:
    """Thinking without a signature is shown and stored, but cannot be sent back."""
    fields = storable_json(block.whole())
    brain = fields.pop("thinking", "")
    if fields.get("signature") or fields.get("data"):
        yield Thought(brain, opaque={"block": fields, "seal": seal})
    elif brain:
        yield Thought(brain)


def _call(block: Block, cut_short: bool) -> Call:
    id, name = (loose.label(block.fields.get(key)) for key in ("id", "name"))
    opaque = known({key: block.fields.get(key) for key in _KEPT_OF_A_CALL})
    arguments = storable(block.arguments(cut_short=cut_short))
    return Call(id if _USABLE_ID.fullmatch(id) else "", name, arguments, opaque=opaque)


def _add_hosted(made: list[Part], block: Block) -> None:
    """A result is shown with its call, but every block must go back in its own place."""
    item = block.whole()
    items = (item,) if isinstance(item.get("input", {}), dict) else ()
    has_call = block.partner and content.result_id(item)
    if has_call and made and isinstance(last := made[-1], Hosted):
        made[-1] = attrs.evolve(last, items=last.items + items)
    else:
        made.append(attrs.evolve(hosted(block), items=items))


def hosted(block: Block) -> Hosted:
    """A hosted call with its result, given either. The other may be in another response."""
    id = content.use_id(block.fields) or content.result_id(block.fields)
    other = block.partner or block
    call, result = (block, other.fields) if content.use_id(block.fields) else (other, block.fields)
    name = loose.label(call.fields.get("name")) or block.type.removesuffix("_tool_result")
    output = result.get("content")
    error = loose.table(output).get("error_code")
    said = faults.describe(error) if error else loose.source(_readable(output))
    return Hosted(id, name, storable(call.arguments()), said, not (error or result.get("is_error")))


def _readable(value: object) -> object:
    if isinstance(value, dict):
        return {k: _readable(v) for k, v in value.items() if not k.startswith("encrypted_")}
    return [*map(_readable, value)] if isinstance(value, list) else value
