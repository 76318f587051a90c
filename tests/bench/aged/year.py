"""A store as a busy bot leaves it after some days.

Each day 55 windows begin, and each gets 50 entries. They are chats of a channel, visitors' chats,
groups and webhooks' windows, with tool calls, heartbeats, reminders, pages, thumbs and failures.
A day follows from its number, counted back from today, so a young store is the end of an old one.

It is written by the store's own operations, with a shop's answers made up. Real turns would take
an hour.
"""

import random
import time

from tests.bench.scale import opened
from tests.bench.search import indexed, sentence
from wryme_actors import Attempt, Delivery, Message, Page, Rating, Result, Status, Step, Usage
from wryme_actors.history.entries import Call, Origin, Words
from wryme_actors.store.book import pages
from wryme_actors.store.history import differences, ratings
from wryme_actors.store.history.traces import Traced
from wryme_actors.store.history.usage import DAY
from wryme_actors.store.queue import items, state
from wryme_actors.store.turns import turns
from wryme_actors.store.windows import windows
from wryme_actors.timers import When

WINDOWS_A_DAY, ENTRIES = 55, 50
RARE = "support/"  # Only today's windows have this prefix.
_FAMILIES = ["pager"] * 6 + ["site"] * 2 + ["group", "hooks"]
_ORIGIN, _USAGE = Origin("mock", "scripted", "responses"), Usage(900, 40, 800, cost=0.001)
_INTAKE = turns.Intake(room=1e6, text_room=1e6, prod=None)


def name_of(day, number):
    family = RARE[:-1] if day == 0 and number < 5 else _FAMILIES[number % len(_FAMILIES)]
    return f"{family}/{day}-{number}"


async def build(store, days, windows_a_day=WINDOWS_A_DAY, now=None):
    now = now or time.time()
    async with opened("http://127.0.0.1:9/v1", store, "scripted") as supervisor:
        await supervisor.drain()  # No window may take a real turn.
        for day in reversed(range(days)):
            await supervisor._writer.commit(_add_day, day, windows_a_day, now)
        supervisor._runtime.searcher._indexer.hurry()
        await indexed(supervisor)


def _add_day(tx, day, count, now):
    chance = random.Random(day)
    for number in range(count):
        tx.now = now - DAY * (day + 1 - number / count)
        _add_window(tx, chance, name_of(day, number), f"person {day}-{number // 2}", now)
    tx.signals.clear()


def _add_window(tx, chance, name, person, now):
    family = name.partition("/")[0]
    shared = {"group": {"circle": name}, "hooks": {}}.get(family, {"person": person})
    row = tx.window(windows.ensure(tx, name, shared))
    state.put(tx, f"channel {family}/past", name, {"thread": ""}, row.id)
    while row.length < ENTRIES - 1:
        tx.now += 5
        _add_turn(tx, row, chance, person, is_hook=family == "hooks")
    if chance.random() < 0.25:
        page = Page(sentence(chance, 2), facts=[sentence(chance, 8) for _ in range(4)])
        pages.rewrite(tx, row, page)
    if chance.random() < 0.05:
        later = When(at=now + DAY * chance.uniform(30, 400))
        items.deliver(tx, row, Delivery("a reminder", "timer"), None, True, later)
    if chance.random() < 0.1:
        ratings.rate(tx, row, row.turns, Rating(chance.choice([1, 1, -1])))


def _add_turn(tx, row, chance, person, *, is_hook):
    key, text, is_beat = str(row.length), sentence(chance, 8), chance.random() < 0.05
    if is_hook or is_beat:
        items.deliver(tx, row, Delivery(text, heartbeat=is_beat), key, True)
    else:
        items.say(tx, row, Message(text, person=person), key, "wait")
    turns.begin(tx, row, lambda row: _INTAKE)
    answer = "NO_REPLY" if is_beat else sentence(chance, 12)
    new = [Step((Words(answer),), _ORIGIN, usage=_USAGE)]
    ending = turns.Ending(Status.COMPLETED, answer)
    if chance.random() < 0.01:
        new, ending = [], turns.Ending(Status.FAILED, error="the shop is down")
    elif not is_beat and chance.random() < 0.5:
        call = Call(f"call_{row.length}", "launch", "{}")
        new[:0] = [Step((call,), _ORIGIN), Result(call.id, call.name, "launched")]
    traced = [_traced(tx, row, text)]
    record = turns.Record(known=row.length, entries=new, traced=traced, warnings=())
    turns.end(tx, row, record, ending, _USAGE)


def _traced(tx, row, text):
    where = {"purpose": "turn", "station": "main", "shop": "mock", "model": "scripted"}
    times = {"start": tx.now, "in_line": 0, "first_delta": 0.3, "seconds": 1}
    attempt = Attempt(**where, **times, status=200, request_id=None, error=None, usage=_USAGE)
    body = differences.Difference([text.encode()], len(text), [])
    return Traced(attempt, differences.encode(body), row.turns, chained=True)
