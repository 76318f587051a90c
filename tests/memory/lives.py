"""A bot that is killed while people talk in private and in groups, and are forgotten.

Each person's words bear their id, and the name of the place where they were said: their own, or a
group's. The model repeats whatever it can, but only from the turn that it is in.
"""

import itertools
import random
import re

import trio

from tests.crash import child
from wryme_actors import Limits, Refused, Station, WindowGone, open_supervisor
from wryme_actors.testing import Call
from wryme_actors.tools import book, delegates, notes, recall, reminders

GROUPS = ["redgroup", "bluegroup"]
_WORDS = re.compile(r"said(?:by|in)\w+")


def people(life):
    """Each life has one new person, and may forget any."""
    return [f"person{n}z" for n in range(life + 3)]


def places_in(text):
    return set(re.findall(r"saidin(person\d+z|\w+group)", text))


class Model:
    def __init__(self, seed):
        self.rng, self.mixed, self.calls = random.Random(seed), [], set()

    def __call__(self, request):
        if len(places := places_in(request.body.decode())) > 1:
            self.mixed.append(places)
        texts = [line[-1] for line in request.lines]
        if "Now write the summary" in texts[-1]:
            self.calls.add("summary")
            return " ".join([*dict.fromkeys(_WORDS.findall(texts[-1]))][-12:]) or "nothing"
        self.calls |= {"offer" for text in texts if text.startswith("[Recalled")}
        inputs = [at for at, text in enumerate(texts) if re.match(r"ASK|\[(timer|note)", text)]
        if not inputs or request.lines[-1][0] == "assistant":
            return "ok"
        # Appended chatter follows the question if that is asked again, and is no part of its turn.
        turn = [text for text in texts[inputs[-1] :] if not text.startswith("my kumquat")]
        words = " ".join([*dict.fromkeys(_WORDS.findall(" ".join(turn)))][-8:]) or "nothing"
        if len(turn) > 5 or not turn[0].startswith("ASK") or self.rng.random() < 0.25:
            return f"kumquat {words}"
        topic = self.rng.choice(["Fruit", "Trees"])
        call = self.rng.choice(
            [
                Call("recall", {"query": "kumquat"}),
                Call("recall", {"around": "#2"}),
                Call("book", {"action": "deem", "topic": topic, "facts": words.split()}),
                Call("book", {"action": self.rng.choice(["read", "open"]), "topic": topic}),
                Call("book", {"action": "find", "query": "kumquat"}),
                Call("delegate", {"task": f"ASK {words}"}),
                Call("remind", {"text": words, "after": self.rng.choice([0.01, 3600])}),
                Call("remind", {"action": "list"}),
                *(Call("send_note", {"to": to, "text": words}) for to in places_in(words)),
            ]
        )
        self.calls.add(call.name)
        return call if call.name in request.tools else words


def opened(store, shops):
    return open_supervisor(
        store=store,
        shops=shops,
        stations=[
            Station(name=s.name, model="scripted", shop=s.name, context=3_000) for s in shops
        ],
        tools=[book(), recall(), notes(), reminders(), delegates(tools=["recall"])],
        limits=Limits(backoff=0, wake_backoff=0, drain=0, index_delay=0.05, resumes=100, chain=2),
    )


def main(life):
    child.main(life, _live)


async def _live(life):
    rng, journal = random.Random(f"{life.seed} {life.number}"), life.journal
    present = [one for one in people(life.number) if [one] not in journal.read("forgetting")]
    speaking = trio.Lock()  # Nobody says more once they have asked to be forgotten.

    async def talk():
        for n in itertools.count():
            async with speaking:
                who = rng.choice(present)
                place = rng.choice([who, *GROUPS])
                name = place if place in GROUPS else f"{who}/{rng.randrange(2)}"
                settings = {"circle": place} if place in GROUPS else {"person": who}
                station = life.shops[sum(name.encode()) % len(life.shops)].name
                window = await supervisor.window(name, station=station, **settings)
                await supervisor.state("known").set(who, True, person=who)
                journal.write("known", who)
                text = f"my kumquat saidby{who} saidin{place} " + "and so on " * rng.randrange(60)
                if rng.random() < 0.2:
                    await window.append(text, person=who)
                else:
                    await window.say(f"ASK {text}", person=who, data=f"saidby{who}")
                journal.write("said", who, name)
            try:
                await window.idle()
                if rng.random() < 0.1:
                    fork = await window.fork(f"{name} fork {life.number} {n} {rng.random()}")
                    await fork.say(f"ASK about my kumquat saidin{place}")
            except (WindowGone, Refused):  # Someone was forgotten meanwhile.
                pass

    async with opened(life.store, life.shops) as supervisor, trio.open_nursery() as nursery:
        for _ in range(3):
            nursery.start_soon(talk)
        replies = supervisor.feed(f"life {life.number}")
        for _ in range(len(await replies.unacknowledged(10_000)) + rng.randrange(2, 8)):
            await anext(replies)
        async with speaking:
            who = present.pop(rng.randrange(len(present)))
            journal.write("forgetting", who)
        await supervisor.forget(who)
        journal.write("forgot", who)
