"""Whatever happens to a history, its request is valid, and holds all thinking that still is."""

import json

import attrs
import hypothesis
from hypothesis import strategies as st

import spec
from spec.fixtures import Messages
from spec.messages import Cache
from tests.wire.helpers import ANTHROPIC, CHAT, TOOL, answered, decode, request
from wryme_actors.history import view
from wryme_actors.history.entries import Delivery, Message, Step, Words
from wryme_actors.history.transcript import Transcript
from wryme_actors.testing import Call, Think
from wryme_actors.testing.messages import Signer, blocks_in
from wryme_actors.wire.renderer import Renderer

BLOCKS = ("think", "think", "redacted", "words", "call", "many calls", "search", "open search")
ODD_BLOCKS = ("blank", "broken call", "odd thinking", "odd words", "odd id")
APPENDS = ("nothing", "message", "delivery", "foreign")
EDITS = ("prompt", "tools", "rewind", "cut", "withhold", "restart")


class Conversation:
    """Plays both ends: the shop signs what it writes, and the history is changed in between."""

    def __init__(self):
        self.units, self.system, self.tools = [[Message("hi")]], "A", [TOOL]
        self.restart()

    def restart(self):
        self.renderer = Renderer()
        self.transcript = Transcript(0, [entry for unit in self.units for entry in unit])

    def append(self, *entries):
        self.units.append(list(entries))
        self.transcript.extend(entries)

    def change(self, how, n):
        at = n % len(self.units)
        match how:
            case "message":
                self.append(Message("more"))
            case "delivery":
                self.append(Delivery("news", id=f"d{n}"))
            case "foreign":
                self.append(*answered(CHAT, [Words("A person wrote this.")]))
            case "prompt":
                self.system = "B" if self.system == "A" else "A"
            case "tools":
                self.tools = [] if self.tools else [TOOL]
            case "rewind":
                del self.units[at + 1 :]
            case "cut":
                del self.units[:at]
            case "withhold":
                parts = [*view.parts_of(self.units[at][0])] or [view.TEXT]
                self.units[at][0] = view.without(self.units[at][0], [parts[n % len(parts)]])
        if how in ("rewind", "cut", "withhold", "restart"):
            self.restart()

    def render(self):
        asked = request(ANTHROPIC, system=self.system, tools=self.tools)
        rendered = self.renderer.render(self.transcript, asked)
        assert rendered.body == Renderer().render(self.transcript.plus([]), asked).body
        spec.check_request("anthropic", rendered.body)
        return rendered

    def answer(self, rendered, kinds, n):
        stream, sent = Messages(request=rendered.body), [*blocks_in(json.loads(rendered.body))]
        done = {block.get("tool_use_id") for _, block in sent}
        for _, block in sent:
            if block.get("type") == "server_tool_use" and block["id"] not in done:
                stream.found(block["id"], "https://example.com/late")
        for index, kind in enumerate(kinds):
            add(stream, kind, f"x{n}_{index}")
        calls = any("call" in kind or kind == "odd id" for kind in kinds)
        paused = "open search" in kinds and not calls
        body = stream.stopped("pause_turn") if paused else stream.add("End.").body()
        parts = decode(ANTHROPIC, body, seal=rendered.expected.seal).parts
        self.append(*answered(ANTHROPIC, parts))
        while thinking_in(stream.output[-1:]):  # Reasoning with nothing after it is never sent.
            stream.output.pop()
        return stream.output


def add(stream, kind, id):
    match kind:
        case "search":
            url = f"https://example.com/{id}"
            stream.search(id, "tides").found(id, url).cited("High.", url)
        case "open search":
            stream.search(id, "tides")
        case "many calls":
            stream.add(*[Call("f")] * 25)
        case _:
            stream.add(
                {
                    "think": Think(id),
                    "redacted": Think(encrypted="x"),
                    "words": "So.",
                    "call": Call("f", {"b": 1, "a": "é"}),
                    "blank": "\n",
                    "broken call": Call("f", "{"),
                    "odd thinking": Think("\0"),
                    "odd words": "\ud800",
                    "odd id": Call("no such tool", id="a:b"),
                }[kind]
            )


def plans(blocks, changes):
    answers = st.lists(st.sampled_from(blocks), max_size=4)
    between = st.lists(st.sampled_from(changes), max_size=2)
    return st.lists(st.tuples(answers, between), min_size=2, max_size=6)


def thinking_in(blocks):
    return [block for block in blocks if "thinking" in block.get("type", "")]


def left_out_though_valid(body, answers):
    """The shop's thinking that its own check would take at some place in the request."""
    blocks = [*blocks_in({"messages": body["messages"]})]
    sent, signer = thinking_in(block for _, block in blocks), Signer(body)
    missing = [block for answer in answers for block in thinking_in(answer) if block not in sent]
    for role, block in blocks:
        for one in missing if role == "assistant" and not thinking_in([block]) else ():
            if one.get("signature", one.get("data")) == signer.signature(one.get("thinking", "")):
                yield one
        signer.add(role, block)


@hypothesis.given(plans(BLOCKS + ODD_BLOCKS, APPENDS + EDITS))
def test_no_change_of_prompt_tools_or_history_makes_a_request_invalid(plan):
    conversation = Conversation()
    for n, (kinds, changes) in enumerate(plan):
        conversation.answer(conversation.render(), kinds, n)
        for index, how in enumerate(changes):
            conversation.change(how, 2 * n + index)
    conversation.render()


@hypothesis.given(plans(BLOCKS, (*APPENDS[:3], "prompt", "tools", "cut", "restart")))
def test_thinking_that_the_shop_would_take_is_never_left_out(plan):
    conversation, answers = Conversation(), {}
    for n, (kinds, changes) in enumerate(plan):
        blocks = conversation.answer(conversation.render(), kinds, n)
        answers[id(conversation.units[-1])] = conversation.units[-1], blocks
        for index, how in enumerate(changes):
            conversation.change(how, 2 * n + index)
        kept = [answers[id(unit)][1] for unit in conversation.units if id(unit) in answers]
        assert not [*left_out_though_valid(json.loads(conversation.render().body), kept)]


@hypothesis.given(plans([kind for kind in BLOCKS if kind != "open search"], APPENDS[:3]))
def test_each_request_reads_from_the_cache_all_that_the_last_one_wrote(plan):
    conversation, cache, written, thinking = Conversation(), Cache(), 0, []
    for n, (kinds, changes) in enumerate(plan):
        body = json.loads((rendered := conversation.render()).body)
        blocks = [block for _, block in blocks_in(body)]
        assert (cache.read(body), thinking_in(blocks)) == (written, thinking)
        written = len(blocks)
        thinking += thinking_in(conversation.answer(rendered, kinds, n))
        for index, how in enumerate(changes):
            conversation.change(how, 2 * n + index)


def test_thinking_comes_back_when_the_prompt_that_it_was_made_under_does():
    conversation = Conversation()
    for n in range(3):
        conversation.answer(conversation.render(), ["think"], n)
        conversation.change("message", n)
        conversation.change("prompt", n)
    sent = []
    for _ in range(2):
        blocks = [block for _, block in blocks_in(json.loads(conversation.render().body))]
        sent.append([block["thinking"] for block in thinking_in(blocks)])
        conversation.change("prompt", 0)
    assert sent == [["x1_0"], ["x0_0", "x2_0"]]


def test_words_that_were_changed_after_the_answer_go_back_as_they_now_are():
    conversation = Conversation()
    conversation.answer(conversation.render(), ["search"], 0)
    hosted, words = conversation.units[-1][0].parts
    conversation.units[-1] = [Step((hosted, attrs.evolve(words, text="Censored.")), ANTHROPIC)]
    conversation.restart()
    answer = json.loads(conversation.render().body)["messages"][1]
    assert answer["content"][-1] == {"type": "text", "text": "Censored."}
