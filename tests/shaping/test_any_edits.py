"""Whatever is done to a window, the model sees what a plain list would hold, and we can say so.

The conftest checks that each request is valid. The shop's answers name their questions, so that a
summary can be checked to be of only what still stands.
"""

import re
import uuid

import hypothesis
import trio
from hypothesis import strategies as st

from tests.fixtures import KINDS
from wryme_actors import Image, Limits, Message, Refused, Station, open_supervisor, tool
from wryme_actors.testing import Call, Cut, Fail, Think, open_shop

MOVES = [
    *("ask", "ask", "long", "long", "call", "picture", "flaky", "fall back", "heartbeat"),
    *("append", "answer", "rewind", "regenerate", "clear", "erase", "fork", "export"),
    *("prompt", "restart"),
]


def marks(text):
    return re.findall(r"mark\d+\b", text)


def model(request):
    if "keep the notes" in request.system:
        return " ".join(dict.fromkeys(marks(repr(request.lines)))) or "nothing"
    return "NO_REPLY" if "routine check" in request.lines[-1][-1] else [Think(heart="hm"), "ok"]


@hypothesis.settings(max_examples=20, suppress_health_check=list(hypothesis.HealthCheck))
@hypothesis.given(
    kinds=st.lists(st.sampled_from(list(KINDS)), min_size=2, max_size=2),
    plan=st.lists(st.tuples(st.sampled_from(MOVES), st.integers(0, 99)), min_size=8, max_size=24),
)
def test_any_edits_leave_the_right_history_and_each_request_can_be_had_again(store, kinds, plan):
    trio.run(play, store, kinds, plan)


async def play(store, kinds, plan):
    async with open_shop(default=model) as fake:
        game, left = Game(fake), list(enumerate([*plan, ("ask", 0)]))
        while left:
            async with opened(store, fake, kinds) as supervisor:
                game.window = await supervisor.window(game.name)
                while left and left[0][1][0] != "restart":
                    number, (move, choice) = left.pop(0)
                    await game.move(supervisor, move, f"mark{number}", choice)
                del left[:1]
        async with opened(store, fake, kinds) as supervisor:
            await game.check_requests(supervisor)
            assert supervisor.statistics().restarts == 0


def opened(store, fake, kinds):
    settings = {"model": "scripted", "context": 3_000, "patience": "quick"}
    return open_supervisor(
        store=store,
        shops=[fake.shop(name=str(at), **KINDS[kind]) for at, kind in enumerate(kinds)],
        stations=[
            Station(name="main", shop="0", fallback="spare", **settings),
            Station(name="spare", shop="1", **settings),
        ],
        tools=[tool(lambda: "acted", name="act")],
        limits=Limits(retries=1, backoff=0, drain=0),
    )


class Game:
    def __init__(self, fake):
        self.fake = fake
        self.name = uuid.uuid4().hex
        self.window = None
        self.standing = []  # Each is the turn and the mark of a message that the model should see.
        self.sent = {}  # the bodies that the shop got, by window and turn
        self.erased_from = {}  # for each window and turn, whether an erase has reached it

    async def move(self, supervisor, move, mark, choice):
        window = self.window
        turns = (await window.info()).turns
        match move:
            case "append":
                await window.append(mark)
                await window.append("noted", role="assistant")
                self.standing.append((turns, mark))
            case "answer":
                await window.pause()
                await window.say(mark)
                self.standing.append(((await window.answer("by hand")).turn, mark))
                await window.resume()
            case "rewind" if turns:
                await window.rewind(turn := 1 + choice % turns)
                self.standing = [one for one in self.standing if one[0] < turn]
            case "clear":
                await window.clear()
                self.standing = []
            case "regenerate" if self.standing:
                await self.turn(window.regenerate)
            case "erase" if history := await window.history():
                await window.erase(position := choice % len(history))
                entry = history[position]
                gone = marks(entry.text) if isinstance(entry, Message) else []
                self.standing = [one for one in self.standing if one[1] not in gone]
                self.erased_from |= {
                    key: True for key in self.sent if key[0] == self.name and key[1] >= entry.turn
                }
            case "fork":
                before, self.name = 1 + choice % (turns + 1), uuid.uuid4().hex
                self.window = await window.fork(self.name, before=before)
                self.standing = standing_in(await self.window.history())
            case "export":
                self.name = uuid.uuid4().hex
                self.window = await supervisor.import_window(self.name, await window.export())
            case "prompt":
                await supervisor.window(self.name, prompt=f"Prompt {choice}")
            case "heartbeat":
                await self.turn(lambda: window.deliver("beat", heartbeat=True))
            case "ask" | "long" | "call" | "picture" | "flaky" | "fall back":
                scripts = {"call": [Call("act")], "flaky": [["half", Cut()]]}
                self.fake.script(*(scripts | {"fall back": [Fail(503)] * 2}).get(move, []))
                text = mark + ' é"' * (900 if move == "long" else 1)
                data = bytes([choice]) * 400
                images = [Image.from_bytes(data, "image/png")] * (move == "picture")
                self.standing.append((turns + 1, mark))
                await self.turn(lambda: window.say(text, images=images))

    async def turn(self, begin):
        before = len(self.fake.requests)
        await begin()
        await self.window.idle()
        requests = self.fake.requests[before:]
        self.sent[self.name, (await self.window.info()).turns] = [one.body for one in requests]
        last = repr(requests[-1].lines)
        assert marks(last) == [mark for _, mark in self.standing]
        assert "beat" not in last or "routine check" in requests[-1].lines[-1][-1]

    async def check_requests(self, supervisor):
        for (name, turn), bodies in self.sent.items():
            window = await supervisor.window(name)
            assert len((await window.trace(turn)).attempts) == len(bodies)
            for index, body in enumerate(bodies):
                try:
                    found = await window.request(turn, index)
                except Refused:
                    found = None
                assert found == (None if (name, turn) in self.erased_from else body)


def standing_in(history):
    """A fork has the edits that were made before its turn, and not the later ones."""
    removed = {at for e in history if getattr(e, "removes", False) for at in range(e.start, e.stop)}
    said = [e for at, e in enumerate(history) if isinstance(e, Message) and at not in removed]
    return [(entry.turn, mark) for entry in said for mark in marks(entry.text)]
