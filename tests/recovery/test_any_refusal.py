"""Whatever is refused, wherever it is and in whatever words, only that is withheld."""

import re
import uuid

import hypothesis
import trio
from hypothesis import strategies as st

from tests.fixtures import KINDS, starter
from wryme_actors import Image, tool
from wryme_actors.testing import Call, Fail, open_shop

MOVES = ("message", "step", "call", "result", "delivery", "image")
MISLEADING = (
    "context length exceeded",
    "rate limit",
    "tools are not supported",
    "image input is not supported",
    "insufficient_quota",
    "temperature",
    "previous response not found",
    "overloaded",
)
refusals = st.builds(
    Fail,
    st.sampled_from([400, 400, 401, 402, 403, 404, 409, 413, 415, 422, 429, 451, 500]),
    st.text(max_size=20) | st.sampled_from(MISLEADING),
)


@hypothesis.settings(max_examples=80, suppress_health_check=list(hypothesis.HealthCheck))
@hypothesis.given(
    kind=st.sampled_from(list(KINDS)),
    moves=st.lists(st.sampled_from(MOVES), min_size=1, max_size=12),
    planted=st.sets(st.integers(0, 11), min_size=1, max_size=3),
    refusal=refusals,
)
def test_a_window_answers_again_within_two_turns_without_only_what_was_refused(
    store, kind, moves, planted, refusal
):
    trio.run(play, store, KINDS[kind], moves, {n % len(moves) for n in planted}, refusal)


def marks(request):
    return {int(n) for n in re.findall(r"mark(\d+)k", f"{request.body}{request.lines}")}


async def play(store, kind, moves, planted, refusal):
    fetch = tool(lambda key="", n=-1: f"mark{n}k" if n >= 0 else "done", name="fetch")
    async with (
        open_shop(default="ok") as fake,
        starter(fake, store)(fetch, shop=kind) as supervisor,
    ):
        window = await supervisor.window(uuid.uuid4().hex)
        for n, move in enumerate(moves):
            mark = f"mark{n}k"
            replies = {"step": mark, "call": Call("fetch", {"key": mark})}
            fake.script((replies | {"result": Call("fetch", {"n": n})}).get(move, "ok"))
            if move == "delivery":
                await window.deliver(mark, wake=False)
            images = [Image(f"https://example.com/{mark}.png")] if move == "image" else []
            await window.ask(mark if move == "message" else "Go on.", images=images)

        fake.forget()  # A warm shop is sent the whole history again.
        fake.default = lambda request: refusal if marks(request) & planted else "ok"
        for _ in range(2):
            if (reply := await (await window.say("Still there?")).wait()).status == "completed":
                break
        assert reply.status == "completed"
        assert marks(fake.requests[-1]) == set(range(len(moves))) - planted
        assert len(await window.withheld()) == len(reply.warnings) == len(planted)
        assert fake.requests[-1].tools == ["fetch", "inbox"]
        assert supervisor.statistics().restarts == 0
        await window.delete()
