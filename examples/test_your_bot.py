"""Testing a bot with a scripted shop, and no model. It needs pytest and pytest-trio.

pytest examples/test_your_bot.py
"""

import pytest

from wryme_actors import Shop, Station, ToolContext, open_supervisor, tool
from wryme_actors.testing import Call, Fail, Stall, open_shop


def open_bot(shop: Shop, store, basket: list):
    """The bot under test. It takes its shop and its store, so that a test can give it others."""

    @tool
    async def buy(context: ToolContext, item: str) -> str:
        """Put an item in the user's basket."""
        basket.append((context.window, item))
        return "It is in the basket."

    station = Station(name="grocer", prompt="You sell groceries.")
    return open_supervisor(store=store, shops=[shop], stations=[station], tools=[buy])


@pytest.mark.trio
async def test_an_item_is_bought_once_even_if_the_shop_stumbles():
    basket = []
    script = [Call("buy", {"item": "milk"}), Fail(503), "Anything else?"]
    async with open_shop(*script) as fake, open_bot(fake.shop(), ":memory:", basket) as bot:
        reply = await (await bot.window("alice")).ask("Milk, please.")

    assert reply.text == "Anything else?"
    assert basket == [("alice", "milk")]
    assert fake.requests[0].system == "You sell groceries."


@pytest.mark.trio
async def test_a_question_is_answered_after_a_restart(tmp_path):
    async with open_shop(Stall(), "We have eggs.") as fake:
        async with open_bot(fake.shop(), tmp_path / "bot.db", []) as bot:
            await (await bot.window("alice")).say("Any eggs?")
            await fake.request(0)

        async with open_bot(fake.shop(), tmp_path / "bot.db", []) as bot:
            reply = await anext(bot.feed("test"))

    assert (reply.window, reply.text) == ("alice", "We have eggs.")
