"""Three processes under load, through `kill -9`, SIGSTOP and a crash of the database.

With `-s`, this prints how long a lost node's windows took to resume.
"""

import contextlib
import itertools
import json
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest
import trio

from tests.crash.audit import Audit
from tests.crash.child import Journal
from tests.postgres.busy_node import WINDOWS
from tests.postgres.server import eventually, query
from wryme_actors import Station, open_supervisor
from wryme_actors.testing import Call, Stall, open_shop

pytestmark = pytest.mark.postgres


class Model:
    """Calls a tool at half of its steps. It does not answer the node that is `held`."""

    def __init__(self):
        self.held = None
        self.calm = False
        self.requests = Counter()
        self._rng = random.Random(0)
        self._numbers = itertools.count()
        self._asked = trio.Event()

    def __call__(self, request):
        self.requests[request.system] += 1
        self._asked.set()
        self._asked = trio.Event()
        if request.system == self.held:
            return Stall()
        token = f"call-{next(self._numbers)}."
        note = Call("send_note", {"to": self._rng.choice(WINDOWS), "text": token})
        calls = [Call(name, {"token": token}) for name in ("work", "work", "errand")]
        return "ok" if self.calm else self._rng.choice([*calls, note, *["ok"] * 4])

    async def hears_from(self, *names, times=25):
        goal = {name: self.requests[name] + times for name in names}
        while any(self.requests[name] < goal[name] for name in names):
            await self._asked.wait()


@pytest.mark.timeout(300)
async def test_every_accepted_item_is_in_history_once_and_no_tool_runs_twice(
    postgres, store, tmp_path
):
    journal, model, seconds = Journal(tmp_path / "journal"), Model(), {}

    def spawn(name):
        command = [sys.executable, "-m", "tests.postgres.busy_node"]
        process = subprocess.Popen(
            [*command, name, store, fake.url, journal.path],
            stdin=subprocess.PIPE,
            cwd=Path(__file__).parents[2],
        )
        stack.enter_context(process)
        stack.callback(process.kill)
        return process

    async def strike(name, how):
        """Signal a node in mid-turn, and time how long it is until all its turns go on."""
        model.held = name
        await model.hears_from(name, times=1)
        nodes[name].send_signal(how)
        began, model.held = time.monotonic(), None
        its = "SELECT id FROM nodes WHERE stations::jsonb ? %s"
        owned = f"SELECT id FROM windows WHERE owner IN ({its})"
        wins = [win for (win,) in query(store, owned, name)]
        # A resumed turn has an owner, or has ended. The struck node's row goes with its claims.
        orphaned = "SELECT id FROM windows WHERE id = ANY(%s) AND running = 1 AND owner IS NULL"
        await eventually(store, f"SELECT 1 WHERE NOT EXISTS ({its} UNION {orphaned})", name, wins)
        seconds[f"{len(wins)} turns after {how.name}"] = round(time.monotonic() - began, 2)

    async with open_shop(default=model, record=False) as fake:
        with contextlib.ExitStack() as stack:
            nodes = {name: spawn(name) for name in "abc"}
            await model.hears_from(*"abc")

            await strike("a", signal.SIGKILL)
            nodes["d"] = spawn("d")
            await model.hears_from(*"bcd")

            await strike("b", signal.SIGSTOP)
            await model.hears_from(*"cd")
            nodes["b"].send_signal(signal.SIGCONT)
            await model.hears_from(*"bcd")

            for mode in ("immediate", "fast"):
                await trio.to_thread.run_sync(postgres.stop, mode)
                await trio.to_thread.run_sync(postgres.start)
                await model.hears_from(*"bcd")

            for name in "bcd":
                nodes[name].stdin.close()
            for name in "bcd":
                assert await trio.to_thread.run_sync(nodes[name].wait) == 0

        model.calm = True
        stations = [Station(name="main", model="scripted")]
        async with open_supervisor(store=store, shops=[fake.shop()], stations=stations) as last:
            windows = [await last.window(name) for name in WINDOWS]
            for window in windows:
                await window.ask("The end.")
            histories = {window.name: await window.history() for window in windows}

    audit = Audit(journal, histories)
    seen = Counter(audit.what_was_accepted_is_in_history_once())
    seen.update(audit.notes_and_reminders_arrive_once())
    seen.update(audit.no_tool_ran_twice_or_unrecorded())
    seen.update(audit.every_job_has_one_result())
    refused = {token for (token,) in journal.read("refused")}
    assert not refused & {entry.text for history in histories.values() for entry in history}
    print(json.dumps(seconds), json.dumps({**seen, "refused": len(refused)}))
    assert seen.keys() >= {"messages", "events", "notes", "tool runs", "jobs finished"}
