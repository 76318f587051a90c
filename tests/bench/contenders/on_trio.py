import trio

run = trio.run


async def gather(functions):
    async with trio.open_nursery() as nursery:
        for function in functions:
            nursery.start_soon(function)
