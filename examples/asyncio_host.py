"""A supervisor inside an asyncio program, as it would be in discord.py, Slack Bolt or FastAPI."""

import asyncio

from wryme_actors import Feed, ToolContext, load_config, portal, tool

orders: asyncio.Queue[str] = asyncio.Queue()


@tool
async def order(context: ToolContext, dish: str) -> str:
    """Order a dish from the kitchen."""
    await orders.put(f"{dish} for {context.window}")  # this runs on the program's own loop
    return "Ordered."


async def post(feed: Feed, count: int) -> None:
    """A real bot would post for ever: `async for reply in feed`."""
    for _ in range(count):
        reply = await anext(feed)
        print(f"to {reply.window}: {reply.error or reply.text}")
        await feed.ack(reply)


async def main() -> None:
    config = load_config()
    messages = {"alice": "Soup, please.", "bob": "I would like a pie."}
    async with (
        portal.open_supervisor(
            store=":memory:", shops=config.shops, stations=config.stations, tools=[order]
        ) as supervisor,
        asyncio.TaskGroup() as tasks,
    ):
        tasks.create_task(post(supervisor.feed("chat"), len(messages)))
        for user, text in messages.items():
            window = await supervisor.window(user)
            await window.say(text)

    while not orders.empty():
        print(f"kitchen: {orders.get_nowait()}")


asyncio.run(main())
