import asyncio

# The usual five seconds to connect are not enough for a loop that 1,000 streams keep busy.
CLIENT = {"api_key": "none", "timeout": 600, "max_retries": 0}


def run(function, *arguments):
    return asyncio.run(function(*arguments))


async def gather(functions):
    await asyncio.gather(*(function() for function in functions))
