"""The program that is killed: a busy bot, which writes what it does in a journal."""

import itertools
import json
import logging
import os
import random
import signal
from pathlib import Path

import attrs
import psutil
import trio

from wryme_actors import (
    ApprovalNeeded,
    Limits,
    Refused,
    Shop,
    Station,
    TurnEnded,
    open_supervisor,
    tool,
)
from wryme_actors.tools import delegates, notes, reminders, shell

WINDOWS = [f"w{n}" for n in range(9)]
EDITED, DELEGATE = "edited", "delegate"  # Each is a station and its prompt. The first is a window.
LIMITS = Limits(retries=1, backoff=0, wake_backoff=0, chain=3)
_MARK = "WRYME_CRASH_LIFE"


@attrs.frozen
class Journal:
    """Lines of JSON. Each is one append, which a kill cannot split or take back."""

    path: Path

    def write(self, *line):
        with self.path.open("a") as file:
            file.write(json.dumps(line) + "\n")

    def lines(self):
        return [json.loads(line) for line in self.path.read_text().splitlines()]

    def read(self, verb):
        return [rest for first, *rest in self.lines() if first == verb]


@attrs.frozen
class Life:
    """One run of the program. With no `steps`, it finishes what is left and stops by itself."""

    store: str
    shops: list[Shop]
    journal: Journal
    seed: int
    number: int
    steps: int | None


@attrs.define(eq=False)
class Fuse(trio.abc.Instrument):
    """Counts the scheduler's steps, so a kill may fall anywhere, even in a start or a commit."""

    steps: int

    def before_task_step(self, task):
        self.steps -= 1
        if not self.steps:
            os.kill(os.getpid(), signal.SIGKILL)


def main(life, live=None):
    # The supervisor would recover from a crashed actor, and so hide it.
    errors = logging.Handler(logging.ERROR)
    errors.emit = lambda record: life.journal.write("error", record.getMessage())
    logging.getLogger("wryme_actors").addHandler(errors)
    trio.run(live or _live, life, instruments=[Fuse(life.steps)] if life.steps else [])


def commands(journal, but=None):
    """The living processes that shell commands of this journal's lives started."""
    found = []
    for process in psutil.process_iter(["environ"]):
        path, _, life = (process.info["environ"] or {}).get(_MARK, "").rpartition(" ")
        if path == str(journal.path) and int(life) != but:
            found.append(process)
    return found


async def _live(life):
    journal = life.journal
    async with (
        open_supervisor(
            store=life.store,
            shops=life.shops,
            stations=[
                Station(name=name, prompt=name, model="scripted", shop=shop.name, tinker_depth=3)
                for name, shop in zip([*WINDOWS, EDITED, DELEGATE], itertools.cycle(life.shops))
            ],
            tools=_tools(life),
            limits=LIMITS,
        ) as supervisor,
        trio.open_nursery() as nursery,
    ):
        assert not commands(journal, but=life.number), "a start left an earlier life's processes"
        feed = supervisor.feed("poster")
        windows = [await supervisor.window(name, station=name, circle="all") for name in WINDOWS]
        nursery.start_soon(_post, feed, journal)
        for window in windows:
            nursery.start_soon(_approve, window, journal)
        await _repeat_unsure(supervisor, journal)
        edited = await supervisor.window(EDITED, station=EDITED, feed=False)
        async with trio.open_nursery() as senders:
            senders.start_soon(*[_edit, edited, life] if life.steps else [edited.idle])
            for window in windows:
                senders.start_soon(_chatter if life.steps else _wind_down, window, life)
        nursery.cancel_scope.cancel()
        with trio.CancelScope(shield=True):
            for reply in await feed.unacknowledged(10_000):
                _note_posted(journal, reply)


def _tools(life):
    journal, rng = life.journal, random.Random(f"{life.seed} {life.number}")

    async def work(token: str) -> str:
        journal.write("ran", token)
        await trio.sleep(rng.uniform(0, 0.05))
        return f"did {token}"

    def plain(token: str) -> str:
        journal.write("ran", token)
        return f"did {token}"

    return [
        plain,
        tool(work),
        tool(work, name="guarded", needs_approval=True),
        tool(work, name="errand", background=True),
        shell(
            0.02,
            needs_approval=False,
            cwd=journal.path.parent,
            env={"SHELL": "/bin/sh", _MARK: f"{journal.path} {life.number}"},
        ),
        notes(),
        delegates(station=DELEGATE, tools=["work"]),
        reminders(zone="UTC"),
    ]


async def _chatter(window, life):
    rng = random.Random(f"{life.seed} {life.number} {window.name}")
    for n in range(10**9):
        how = rng.choice(
            [
                *[{"busy": "wait"}] * 3,
                {"busy": "steer"},
                {"busy": "interrupt"},
                {"wake": True},
                {"wake": False},
                {"after": rng.uniform(0, 0.3)},
            ]
        )
        token = f"input-{life.number}-{window.name}-{n}"
        how = how | {"key": rng.choice([token, None])}
        life.journal.write("sent", window.name, token, how)
        await _send(window, token, how, life.journal)
        if rng.random() < 0.7:
            await window.idle()


async def _edit(window, life):
    rng = random.Random(f"{life.seed} {life.number}")
    for n in itertools.count():
        turn = await window.say(token := f"said-{life.number}-{n}.")
        if rng.random() < 0.7:  # Otherwise the edit meets a running turn.
            await turn.wait()
        if rng.random() < 0.5:
            await window.fork(f"fork-{token}")
            life.journal.write("forked", f"fork-{token}")
        elif turns := (await window.info()).turns:
            await window.rewind(back_to := max(1, turns - rng.randint(0, 1)))
            life.journal.write("rewound", back_to)


async def _send(window, token, how, journal):
    await (window.say if "busy" in how else window.deliver)(token, **how)
    journal.write("accepted", token)


async def _repeat_unsure(supervisor, journal):
    """A sender that never heard back sends again, which only a key makes safe."""
    accepted = {token for (token,) in journal.read("accepted")}
    for name, token, how in journal.read("sent"):
        if how["key"] and token not in accepted:
            await _send(await supervisor.window(name), token, how, journal)


async def _wind_down(window, life):
    async with window.watch() as events:
        await window.say("The end.")  # which also takes in the deliveries that wake nobody
        async for event in events:
            if isinstance(event, TurnEnded) and not await window.pending():
                break
    await window.idle()


async def _approve(window, journal):
    async with window.watch() as events:
        while True:
            for call in await window.approvals():
                try:
                    await window.approve(call.call_id)
                except Refused:  # The audit checks that its turn had been stopped.
                    journal.write("too late", window.name, call.call_id)
            while not isinstance(await anext(events), ApprovalNeeded):
                pass


async def _post(feed, journal):
    async for reply in feed:
        _note_posted(journal, reply)
        await feed.ack(reply)
        journal.write("acked", reply.id)


def _note_posted(journal, reply):
    if reply.error and "Limits.resumes" in reply.error:
        journal.write("gave up", reply.window, reply.turn)
    journal.write("posted", reply.id, reply.window, reply.turn, reply.status, reply.text)
