"""The share of input tokens that llama-server finds in its cache, under each `prod` setting.

    .venv/bin/python -m tests.real.cache_share

Each setting gets a fresh server and the same 30 messages, with the book on. The counts are the
server's own. The tiny model never files anything, so once the prod is due it comes as often as its
rule allows.
"""

import itertools

import trio

from tests.real.servers import serving
from wryme_actors import Limits, Station, Usage, open_supervisor
from wryme_actors.tools import book

PROMPT = "You help a gardener to plan the year. Answer in one short sentence."
PLANTS = ["tomatoes", "leeks", "beans", "carrots", "apples", "onions"]
QUESTIONS = [
    "I would like to grow {} behind the house this year. When should I start them off?",
    "The soil there is heavy clay, and wet in spring. What do {} need added to it?",
    "We are away for two weeks in July. How much water will the {} want before then?",
    "Last year something ate the leaves of the neighbour's {}. How do I keep it off mine?",
    "If all goes well, when do I harvest the {}, and how long will they keep in a shed?",
]


async def measure(shop, prod):
    """The usage of each turn."""
    station = Station(name="smol", prompt=PROMPT, prod=prod, boldness=0, verbosity=16)
    async with open_supervisor(
        store=":memory:",
        shops=[shop],
        stations=[station],
        tools=[book()],
        limits=Limits(retries=0),
    ) as supervisor:
        window = await supervisor.window("gardener")
        return [
            (await window.ask(question.format(plant))).usage
            for plant, question in itertools.product(PLANTS, QUESTIONS)
        ]


def main():
    print("prod      turns  input tokens  cached  not cached  share")
    for prod in ("prompt", "delivery"):
        with serving("llama") as shop:
            turns = trio.run(measure, shop, prod)
        total = sum(turns, Usage())
        given, cached = total.input_tokens, total.cached_tokens
        print(f"{prod:9}{len(turns):6}{given:14}{cached:8}{given - cached:12}{cached / given:7.1%}")


if __name__ == "__main__":
    main()
