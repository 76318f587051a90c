"""Promises 1, 2, 4, 5 and 6 under `kill -9`.

Kills come in rounds of 20, each with a fresh store and the next seed. For a longer run:

    WRYME_KILLS=1000 WRYME_SEED=1 .venv/bin/pytest tests/crash -s

A seed fixes the work and the step at which each life is killed, but not how threads interleave.
On PostgreSQL many lives also end while they wait out the last one's lease, with no tool running.
So a round that has not met every case is repeated on the same store, and audited again.
"""

import contextlib
import itertools
import json
import math
import multiprocessing
import os
import random
import signal
from collections import Counter

import psutil
import pytest
import trio

from tests.crash import child
from tests.crash.audit import Audit
from tests.crash.flaky import FlakyModel
from tests.fixtures import KINDS
from wryme_actors import inspect_store
from wryme_actors.testing import open_shop

ROUND = 20
MOST_REPEATS = 3
FIRST_SEED = int(os.environ.get("WRYME_SEED", 0))
ROUNDS = math.ceil(int(os.environ.get("WRYME_KILLS", ROUND)) / ROUND)
MUST_HAPPEN = {"messages", "events", "timers", "notes", "reminders", "tool runs"}
MUST_HAPPEN |= {"jobs finished", "jobs lost in a kill", "calls of unknown outcome"}
MUST_HAPPEN |= {"turns completed", "turns failed", "turns cancelled", "entries withheld"}
MUST_HAPPEN |= {"forks", "rewinds", "delegates that answered"}

# A fresh interpreter would spend most of each life on imports.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["pytest", "httpx", "httpcore", "docstring_parser", child.__name__]
)


@pytest.fixture
def journal(tmp_path):
    made = child.Journal(tmp_path / "journal")
    made.path.touch()
    yield made
    for process in child.commands(made):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


async def exit_code(life, main=child.main):
    process = PROCESSES.Process(target=main, args=[life])
    process.start()
    try:
        with trio.fail_after(120):
            await trio.lowlevel.wait_readable(process.sentinel)
    finally:
        process.kill()
        process.join()
    return process.exitcode


async def note_turns_cut_off(store, journal):
    if journal.read("sent"):  # Before that, there may be no store yet.
        async with inspect_store(store) as stored:
            for info in await stored.windows():
                if info.running:
                    journal.write("cut off", info.name, info.turns)


async def audited_cases(store, journal):
    assert not child.commands(journal)
    assert not journal.read("error")
    async with inspect_store(store) as stored:
        names = [info.name for info in await stored.windows()]
        histories = {name: await (await stored.find(name)).history() for name in names}
    audit = Audit(journal, histories)
    seen = Counter()
    seen.update(audit.what_was_accepted_is_in_history_once())
    seen.update(audit.notes_and_reminders_arrive_once())
    seen.update(audit.no_tool_ran_twice_or_unrecorded())
    seen.update(audit.every_job_has_one_result())
    seen.update(audit.only_what_was_refused_is_withheld_and_once())
    seen.update(audit.a_turn_is_given_up_only_after_too_many_kills())
    seen.update(audit.an_approval_is_refused_only_once_its_turn_has_been_stopped())
    seen.update(audit.a_task_has_one_delegate_which_ends_with_its_call())
    seen.update(audit.every_fork_is_whole())
    seen.update(audit.nothing_rewound_is_seen_again())
    seen.update(audit.the_feed_missed_nothing())
    return seen


@pytest.mark.timeout(900)
@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + ROUNDS))
async def test_kills_at_random_moments_lose_nothing_and_repeat_nothing(store, journal, seed):
    rng, numbers, kills = random.Random(seed), itertools.count(), 0
    async with open_shop(record=False) as fake:
        fake.default = model = FlakyModel(fake, seed)
        shops = [fake.shop(name=name, **settings) for name, settings in KINDS.items()]

        async def live(steps):
            model.calm = steps is None
            return await exit_code(child.Life(store, shops, journal, seed, next(numbers), steps))

        for _ in range(1 + MOST_REPEATS):
            for _ in range(ROUND):
                # One life in five is killed while it still recovers from the last.
                steps = rng.randint(1, 300) if rng.random() < 0.2 else rng.randint(300, 3_000)
                assert await live(steps) == -signal.SIGKILL
                kills += 1
                await note_turns_cut_off(store, journal)
            assert await live(None) == 0
            seen = await audited_cases(store, journal)
            if seen.keys() >= MUST_HAPPEN:
                break

    print(json.dumps({"kills": kills, "requests": model.requests, **seen}, sort_keys=True))
    assert seen.keys() >= MUST_HAPPEN
