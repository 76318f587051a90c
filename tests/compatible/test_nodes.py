"""Two daemons on one PostgreSQL store."""

import pytest
import trio

from tests.compatible.talking import WEATHER, Talk
from wryme_actors.testing import Call, Say, Stall

pytestmark = [pytest.mark.postgres, pytest.mark.parametrize("store", ["postgres"], indirect=True)]


@pytest.mark.parametrize("headers", [{}, {"Wryme-Window": "w"}])
async def test_each_request_of_a_conversation_may_go_to_another_node(served, fake, headers):
    fake.script([Say("Let me see.", pieces=3), Call("weather")], Say("It rains.", pieces=3))
    async with served() as one, served() as other:
        talk = Talk(one.sdk, "responses stream", [WEATHER])
        assert await talk.say("hi", extra_headers=headers) == "Let me see."
        talk.sdk = other.sdk
        assert await talk.give("rain", extra_headers=headers) == "It rains."
        response = await one.sdk.responses.create(input="more", extra_headers=headers)
        assert await other.sdk.responses.retrieve(response.id) == response


async def test_a_node_leaves_the_scratch_windows_of_a_living_one_alone(served, fake):
    fake.script([Stall(release := trio.Event()), "Still here."])
    async with served() as one:
        stream = await one.sdk.responses.create(input="hi", stream=True)
        await fake.request(0)
        async with served() as other:
            await other.sdk.responses.create(input="hi")
            while len(await other.local.windows()) > 1:
                await other.swept().wait()
        release.set()
        *_, last = [event async for event in stream]
    assert last.response.output_text == "Still here."
