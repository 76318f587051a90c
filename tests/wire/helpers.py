import json

import spec
from wryme_actors.config.limits import Limits
from wryme_actors.config.station import Station
from wryme_actors.history.entries import Call, Hosted, Origin, Result, Step, Thought, Words
from wryme_actors.history.transcript import Transcript
from wryme_actors.transport.response import ResponseBody
from wryme_actors.wire.anthropic.decoder import MessagesDecoder
from wryme_actors.wire.chat.decoder import ChatDecoder
from wryme_actors.wire.decoder import Expected
from wryme_actors.wire.faults import Fault
from wryme_actors.wire.renderer import Renderer
from wryme_actors.wire.request import Request
from wryme_actors.wire.responses.decoder import ResponsesDecoder

RESPONSES = Origin("shop", "model", "responses")
CHAT = Origin("shop", "model", "chat-completions")
ANTHROPIC = Origin("shop", "model", "anthropic")
DECODERS = {RESPONSES: ResponsesDecoder, CHAT: ChatDecoder, ANTHROPIC: MessagesDecoder}
ORIGINS = list(DECODERS)
TOOL = {"name": "f", "description": "Does it.", "parameters": {"type": "object"}}


def origin_of(recording):
    return {"responses": RESPONSES, "chat": CHAT, "messages": ANTHROPIC}[recording.split("-")[1]]


def request(origin, dials=None, remedies=(), **fields):
    station = Station(name="s", **dials or {})
    return Request(origin=origin, station=station, remedies=frozenset(remedies), **fields)


def render(origin, entries, dials=None, **fields):
    """The request's body, once it has passed the spec checks."""
    body = Renderer().render(Transcript(0, entries), request(origin, dials, **fields)).body
    spec.check_request(origin.protocol, body)
    return json.loads(body)


def items(origin, entries, dials=None, **fields):
    return render(origin, entries, dials, **fields)["input" if origin is RESPONSES else "messages"]


def roles(items):
    return [item.get("role") or item["type"] for item in items]


class Reading(ResponseBody):
    """A decoder that is fed bytes, as a protocol stream puts the two together."""

    def __init__(self, origin, limits=None, **expected):
        super().__init__(DECODERS[origin](Expected(**expected)), limits or Limits())

    def __getattr__(self, name):
        return getattr(self._decoder, name)


def fed(origin, body, limits=None, **expected):
    decoder = Reading(origin, limits, **expected)
    decoder.feed(body)
    return decoder


def decode(origin, body, **expected):
    return fed(origin, body, **expected).finish()


def plain(parts):
    """Parts without the ids that are minted at random."""
    return [_plain(part) for part in parts]


def _plain(part):
    match part:
        case Words(text):
            return text
        case Thought(brain, heart):
            return "thought", brain, heart
        case Call(_, name, arguments, whole):
            return "call" if whole else "broken", name, arguments
        case Hosted(_, name, arguments, output, ok):
            return "hosted" if ok else "failed", name, arguments, output


def outcome(origin, chunks, limits=None, **expected):
    """All that a decoder makes of some chunks: what was shown, and the answer or the fault."""
    decoder, shown, hosted = Reading(origin, limits, **expected), {}, []
    try:
        for chunk in chunks:
            try:
                decoder.feed(chunk)
            finally:
                for live in decoder.take_live():
                    if isinstance(live, Hosted):
                        hosted.append(_plain(live))
                    else:
                        shown[live[0]] = shown.get(live[0], "") + live[1]
        answer = decoder.finish()
    except Fault as fault:
        return shown, hosted, plain(decoder.partial()), str(fault), fault.passing
    return shown, hosted, plain(answer.parts), answer.usage, answer.cut_short


def answered(origin, parts, text="42", turn=0, **fields):
    """A step, and a result for each of its calls."""
    step = Step(tuple(parts), origin, turn=turn, **fields)
    return [step, *(Result(call.id, call.name, text, turn=turn) for call in step.calls)]
