"""People, groups, summaries, recall, pages, forks, delegates, forgetting and kills, all at once.

For a longer run: WRYME_KILLS=200 WRYME_SEED=1 .venv/bin/pytest tests/memory/test_any_lives.py
"""

import math
import os
import random
import signal

import pytest

from tests.crash.child import Journal, Life
from tests.crash.test_kills import exit_code
from tests.fixtures import KINDS, places_of
from tests.memory import lives
from wryme_actors import Message, Status
from wryme_actors.testing import open_shop

ROUND = 6
FIRST_SEED = int(os.environ.get("WRYME_SEED", 0))
ROUNDS = math.ceil(int(os.environ.get("WRYME_KILLS", ROUND)) / ROUND)


@pytest.mark.timeout(300)
@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + ROUNDS))
async def test_no_window_recalls_anothers_words_and_the_forgotten_leave_none(store, tmp_path, seed):
    rng, journal = random.Random(seed), Journal(tmp_path / "journal")
    journal.path.touch()
    async with open_shop(default=(model := lives.Model(seed)), record=False) as fake:
        shops = [fake.shop(name=name, **settings) for name, settings in KINDS.items()]
        for number in range(ROUND):
            life = Life(store, shops, journal, seed, number, rng.randint(1_000, 4_000))
            assert await exit_code(life, lives.main) == -signal.SIGKILL

        async with lives.opened(store, shops) as supervisor:
            # One step of a forgetting deletes this value, so the start must have done all the rest.
            known = await supervisor.state("known").items()
            gone = {who for (who,) in journal.read("known")} - known.keys()
            assert known.keys().isdisjoint(who for (who,) in journal.read("forgot"))
            await supervisor.forget(last := min(known))
            for who in {last, *gone}:
                assert not places_of(store, who), who
            for name in {
                name for who, name in journal.read("said") if who in known.keys() - {last}
            }:
                history = await (await supervisor.find(name)).history()
                pending = await (await supervisor.find(name)).pending()
                for who in known.keys() - {last}:
                    kept = sum(type(one) is Message and one.person == who for one in history)
                    assert kept + len(pending) >= journal.read("said").count([who, name])
            for info in await supervisor.windows():
                if info.parent is None:
                    reply = await (await supervisor.find(info.name)).ask("Still there?")
                    assert reply.status == Status.COMPLETED

    assert not journal.read("error") and not model.mixed
    assert model.calls >= {"recall", "book", "delegate", "remind", "summary"}
