"""Whatever is done to windows, in whatever order, the invariants of `store/row.py` hold.

The test plays the application, the actors and the clock, one transaction at a time. So it reaches
orders that a running supervisor meets only in a race. A small model says what each move must do.
For a longer run:

    WRYME_MOVES=100000 .venv/bin/pytest tests/store/test_any_moves.py --timeout 0
"""

import contextlib
import itertools
import math
import os
import random
from collections import Counter
from pathlib import Path

import attrs

from wryme_actors import Delivery, Limits, Message, Refused, Result, Status, Step, Summary, Usage
from wryme_actors.history.entries import PERSON, Call, Origin, Words
from wryme_actors.history.standing import first_sent, standing
from wryme_actors.memory import terms
from wryme_actors.store import changes, postgres
from wryme_actors.store.book import pages, threads
from wryme_actors.store.engine import codec
from wryme_actors.store.engine.database import Operation, Tx, commit
from wryme_actors.store.history import entries
from wryme_actors.store.queue import items
from wryme_actors.store.sqlite.database import SQLite
from wryme_actors.store.turns import approvals, edits, erasing, turns
from wryme_actors.store.windows import drafts, nodes, windows
from wryme_actors.timers import When

MOVES = int(os.environ.get("WRYME_MOVES", 3_000))
WEIGHTS = {"begin": 22, "step": 18, "end": 20, "say": 7, "deliver": 7, "append": 2, "cancel": 2}
WEIGHTS |= {"pause": 2, "edit": 8, "answer": 4, "fork": 0.5, "delete": 0.5, "restart": 0.5}
WEIGHTS |= dict.fromkeys(["timer", "retract", "retry", "break_down", "debounce"], 1)
WEIGHTS |= {"decide": 8, "deem": 1, "rebuild": 2}
LIMITS = Limits(wake_backoff=0, wake_retries=1)
INTAKE = turns.Intake(math.inf, math.inf, "delivery")
MODEL = Origin("shop", "model", "responses")
LONGEST_HOLD = 3  # seconds


@attrs.define
class Model:
    """All that a window's next move depends on."""

    win: int
    turns: int = 0
    running: bool = False
    owned: bool = False
    paused: bool = False
    broken: bool = False
    cancelled: int = 0
    shaped: set = attrs.Factory(set)  # the turns that are kept for one question
    promised: dict = attrs.Factory(dict)  # the turn of each message, by its key
    accepted: set = attrs.Factory(set)  # the keys of the inputs that must be there, once each
    removed: set = attrs.Factory(set)  # the keys of those that the model must not see
    calls: dict = attrs.Factory(dict)  # whether each guarded call has been decided

    def holds(self, turn):
        return turn in self.promised.values()

    def turn_for(self, busy, shaped):
        alive = self.running and self.cancelled < self.turns and not self.paused
        if busy == "steer" and alive and not shaped and self.turns not in self.shaped:
            return self.turns
        first = max(self.turns, self.cancelled, *self.shaped) + 1
        return first + (shaped and self.holds(first))

    def cancel(self, even_if_paused=False):
        if self.running or (self.holds(self.turns + 1) and (even_if_paused or not self.paused)):
            self.cancelled = self.turns + (not self.running)
            return self.cancelled
        return None


class Game:
    def __init__(self, store):
        self.store, self.rng, self.keys = store, random.Random(0), itertools.count()
        self.now, self.node, self.seen = 1_800_000_000.0, 0, Counter()
        self.open()
        self.model = self.new_window()

    def open(self):
        if isinstance(self.store, Path):
            self.database = SQLite(self.store)
            self.database.execute("PRAGMA synchronous = OFF")
        else:
            self.database = postgres.connect(self.store, lease=math.inf)
        self.node, _ = self.commit(nodes.join, ["main"])

    def commit(self, change, *args, **kwargs):
        def run(tx):
            tx.now = self.now
            return change(tx, *args, **kwargs)

        commit(lambda: Tx(self.database, LIMITS, self.node), [operation := Operation(run)])
        return operation.unwrap()

    def on(self, change, *args, **kwargs):
        return self.commit(lambda tx: change(tx, tx.window(self.model.win), *args, **kwargs))

    def new_window(self):
        return Model(self.commit(windows.ensure, self.key(), {}))

    def key(self):
        return f"key{next(self.keys)}x"

    def words(self, key):
        return key + " and so on" * self.rng.choice([0, 60])

    def chance(self, odds):
        return self.rng.random() < odds

    def record(self, *new):
        return turns.Record(known=2**31, entries=new, traced=(), warnings=["a warning"])

    # What the application does

    def say(self, model):
        busy, shaped = self.rng.choice(["wait", "steer", "interrupt"]), self.chance(0.15)
        message = Message(self.words(key := self.key()), schema={} if shaped else None)
        turn = self.on(items.say, message, key, busy)
        assert turn == model.turn_for(busy, shaped) == self.on(items.say, message, key, busy)
        model.promised[key] = turn
        model.accepted.add(key)
        model.shaped |= {turn} if shaped else set()
        if busy == "interrupt" and model.running:
            model.cancel()
        return "steered" if turn == model.turns else busy

    def deliver(self, model):
        delivery = Delivery(key := self.key(), heartbeat=self.chance(0.6))
        when = When(at=self.now + 15) if self.chance(0.3) else items.NOW
        self.on(items.deliver, delivery, key, self.chance(0.7), when)
        model.accepted.add(key)

    def append(self, model):
        key = self.key()
        self.on(items.append, self.rng.choice([Message(key), Step((Words(key),), PERSON)]), None)
        model.accepted.add(key)

    def timer(self, model):
        for item in [item for item in self.on(queue) if item.due][:1]:
            change = self.rng.choice([items.fire_timer, items.cancel_timer])
            assert self.on(change, item.id)
            model.accepted -= {item.key} if change is items.cancel_timer else set()
            return change.__name__
        return None

    def cancel(self, model):
        assert self.on(items.cancel) == model.cancel()

    def pause(self, model):
        model.paused = self.chance(0.35)
        self.on(items.pause, model.paused)

    def debounce(self, model):
        self.on(windows.configure, {"debounce": self.rng.choice([None, 1])})

    def retry(self, model):
        self.on(turns.retry)
        model.broken = False

    def decide(self, model):
        for call in [call for call, decided in model.calls.items() if not decided][:1]:
            self.on(approvals.decide, call, approvals.Verdict("approved"))
            model.calls[call] = True
            return "decided"
        return None

    def when_idle(self, model, edit, about=0):
        """Returns whether the edit was made. If not, the editor never comes back."""
        outcome = self.on(edits.when_idle, edit, about)
        if model.running or about > model.turns:
            assert outcome == model.cancel(even_if_paused=True)
        return isinstance(outcome, edits.Done)

    def edit(self, model):
        history, kind = (
            self.on(whole_history),
            self.rng.choice(["rewind", "rewind", "clear", "again", "erase"]),
        )
        if kind == "rewind" and (last := model.turns + model.holds(model.turns + 1)):
            turn = max(1, last - self.rng.choice([0, 0, 1, 3]))
            if self.when_idle(model, lambda tx, row: edits.rewind(tx, row, turn), turn):
                model.removed |= {key_of(entry) for entry in history if entry.turn >= turn}
                return "rewound"
        elif kind == "clear" and self.when_idle(model, edits.clear):
            model.removed |= {*map(key_of, history)}
            return "cleared"
        elif kind == "again":
            with contextlib.suppress(Refused):  # There may be no question.
                return "regenerated" if self.when_idle(model, edits.regenerate) else None
            assert not any(
                isinstance(e, Message | Delivery) for _, e in standing(enumerate(history))
            )
        elif kind == "erase" and history:
            return self.erase(model, self.rng.randrange(len(history)), history)
        return None

    def erase(self, model, position, history):
        if not self.when_idle(model, lambda tx, row: erasing.erase(tx, row, position)):
            return None
        model.accepted.discard(key_of(history[position]))
        return "erased"

    def retract(self, model):
        if not (keys := [key for key in model.promised if key in model.accepted][-3:]):
            return None
        if self.on(items.erase_waiting, key := self.rng.choice(keys)):
            model.accepted.remove(key)
            return "retracted"
        return self.erase(model, self.on(edits.position_of, key), self.on(whole_history))

    def answer(self, model):
        if self.when_idle(model, lambda tx, row: edits.answer(tx, row, "by hand", (), None)):
            model.turns += 1
            return "answered"
        return None

    def deem(self, model):
        self.on(pages.deem, self.rng.choice(["this", "that"]), {})

    def fork(self, model):
        taken = self.on(drafts.snapshot, None)
        assert taken.turns == model.turns - model.running
        self.model = Model(self.commit(drafts.begin, self.key(), model.win), taken.turns)
        self.on(drafts.copy, model.win, 0, taken.length, range(taken.turns + 1))
        self.on(drafts.publish, {}, taken.turns, self.on(drafts.derive))
        self.model.accepted = model.accepted & {*map(key_of, self.on(whole_history))}
        self.model.removed = {*model.removed}

    def delete(self, model):
        self.on(windows.delete)
        for table in ("entries", "items", "keys", "turns", "approvals", "spans"):
            assert not self.commit(Tx.run, f"SELECT 1 FROM {table} WHERE win = ?", model.win)
        self.model = self.new_window()

    # What the actors do

    def begin(self, model):
        if model.owned:
            return None
        self.now += LONGEST_HOLD
        asked_again = self.on(lambda tx, row: row.retry_at is not None)
        woken = asked_again or any(item.wake and item.due <= self.now for item in self.on(queue))
        must = model.running or model.cancelled > model.turns or (woken and not model.paused)
        begun = self.on(turns.begin, lambda row: INTAKE)
        assert bool(begun) == (must and not model.broken)
        if not begun:
            return None
        resumed, model.running, model.owned = model.running, True, True
        model.turns += not resumed
        if begun.row.cancelled == model.turns != model.cancelled:  # Its input was retracted.
            assert any(entry.erased for entry in begun.briefing.entries)
            model.cancelled = model.turns
        return "resumed" if resumed else "began"

    def step(self, model):
        if not model.owned:
            return None
        for call, decided in [*model.calls.items()]:
            assert isinstance(self.on(approvals.claim, call), approvals.Verdict) == decided
            if decided:
                self.on(turns.record, self.record(Result(call, "act", "done")), {})
                del model.calls[call]
            return None
        self.on(turns.brief, 2**31, INTAKE)
        if self.chance(0.6):
            start = self.on(lambda tx, row: max(row.start, row.length - self.rng.randrange(3)))
            self.on(turns.record, self.record(Summary("so far", start)), {})
            return "summarised"
        call = Call(self.key(), "act", "{}")
        self.on(turns.record, self.record(Step((call,), MODEL)), {call: approvals.Guarded(None)})
        model.calls[call.id] = False
        return None

    def end(self, model):
        if not model.owned:
            return None
        status = self.rng.choice([Status.COMPLETED, Status.COMPLETED, Status.FAILED])
        status = Status.CANCELLED if model.cancelled == model.turns else status
        answered = status == Status.COMPLETED and not model.calls
        is_routine = self.on(lambda tx, row: row.cause.heartbeat_at is not None)
        text = ("NO_REPLY" if is_routine else self.words("an answer")) * answered
        ending = turns.Ending(status, text, passing=status == Status.FAILED, answered=answered)
        owed = any(item.wake and item.turn == model.turns for item in self.on(queue))
        new = self.record(*[Step((Words(text),), MODEL)] * answered)
        stored, reply = self.on(turns.end, new, ending, Usage())
        assert (reply is None) == (answered and owed)
        if reply is None:
            self.on(turns.brief, 2**31, INTAKE)
            return "went on"
        model.running, model.owned, model.calls = False, False, {}
        quiet = any(getattr(entry, "reason", None) == "heartbeat" for entry in stored)
        return "quiet heartbeat" if quiet else status.value

    def break_down(self, model):
        if self.chance(0.3):
            self.on(turns.mark_broken, "a bug")
            model.broken, model.owned = True, False

    def restart(self, model):
        self.commit(nodes.bury, self.node, crashed=self.chance(0.5))
        self.database.close()
        self.open()
        model.owned = model.broken = False

    def rebuild(self, model):
        """What was derived step by step is thrown away, and must come back the same."""

        def spoil(tx, row):
            row.file_up_to(row.filed)
            tx.run("DELETE FROM search WHERE rowid IN (SELECT id FROM spans WHERE win = ?)", row.id)

        keys = [f"key{n}x" for n in range(next(self.keys))[-40:]]
        followed = self.on(derived, keys)
        self.on(spoil)
        spoiled = self.on(derived, keys)
        self.on(changes.rebuild)
        assert self.on(derived, keys) == followed
        return "rebuilt an index" if spoiled[-1] != followed[-1] else None


@attrs.frozen
class Item:
    id: int
    turn: int | None
    due: float
    wake: int
    key: str


def key_of(entry):
    return entry.text.partition(" ")[0]


def queue(tx, row):
    sql = "SELECT id, turn, due, wake, text_of(body) FROM items WHERE win = ? ORDER BY id"
    return [Item(*rest, key_of(codec.decode(body))) for *rest, body in tx.run(sql, row.id)]


def whole_history(tx, row):
    return [*map(codec.decode, entries.bodies(tx, row.id, 0, 2**31))]


def derived(tx, row, keys):
    """The count of what is unfiled, and the spans in which the index finds each word."""
    found = []
    for token in threads.tokens(tx, row.circle, "contents", terms.indexed(" ".join(keys))):
        condition, value = tx.database.matching([token])
        found.append(sorted(tx.run(f"SELECT rowid FROM search WHERE {condition}", value)))
    return row.unfiled_rows, row.unfiled_bytes, row.quiet_rows, found


def check_invariants(tx, row, waiting, history):
    """The numbers are those in the docstring of `store/row.py`."""
    replies = tx.run("SELECT turn FROM turns WHERE win = ? ORDER BY turn", row.id)
    assert [turn for (turn,) in replies] == [*range(1, row.next_to_run)], "invariant 1"

    to_approve = tx.run("SELECT 1 FROM approvals WHERE win = ?", row.id)
    of_a_turn = [row.owner, row.waiting, row.warnings_json != "[]", to_approve]
    assert row.running or not any(of_a_turn), "invariant 2"
    assert not (row.running and row.retry_at is not None), "invariant 2"
    assert not (row.broken and row.owner), "invariant 2"

    times = [item.due for item in waiting if item.wake]
    times += [] if row.retry_at is None else [row.retry_at]
    if row.owner or row.broken:
        assert row.due is None, "invariant 3"
    elif row.running or row.cancelled > row.turns:
        assert row.due == 0, "invariant 3"
    elif row.paused or not times:
        assert row.due is None, "invariant 3"
    else:
        assert max(row.due, tx.now) == max(min(times), row.hold, tx.now), "invariant 3"

    asked = {item.turn for item in waiting if item.wake and item.turn}
    assert min(asked, default=math.inf) >= row.next_to_run, "invariant 4"
    assert asked >= {*range(row.turns + 1, max(asked, default=0))}, "invariant 4"
    assert row.running or asked or not any(item.turn for item in waiting), "invariant 4"

    assert row.cancelled <= row.next_to_run, "invariant 5"
    assert not row.editing or row.cancelled == row.next_to_run, "invariant 5"

    assert (row.backlog, row.length) == (len(waiting), len(history)), "invariant 6"
    assert row.start == first_sent([*enumerate(history)]), "invariant 6"
    assert row.filed <= row.length, "invariant 6"


def check(tx, row, model):
    waiting, history = queue(tx, row), whole_history(tx, row)
    check_invariants(tx, row, waiting, history)
    state = row.turns, row.running, bool(row.owner), row.paused, bool(row.broken)
    assert state == (model.turns, model.running, model.owned, model.paused, model.broken)
    assert (row.cancelled >= row.next_to_run) == (model.cancelled >= row.next_to_run)
    undecided = [call for call, decided in model.calls.items() if not decided]
    assert [one.call_id for one in approvals.undecided(tx, row)] == undecided

    keys = [*map(key_of, history), *(item.key for item in waiting)]
    assert sorted(key for key in keys if key.startswith("key")) == sorted(model.accepted)
    said = {key_of(entry): entry.turn for entry in history if isinstance(entry, Message)}
    assert all(said.get(key, turn) == turn for key, turn in model.promised.items())
    seen = {key_of(entry) for _, entry in standing(enumerate(history))}
    assert seen & said.keys() & model.accepted == (said.keys() & model.accepted) - model.removed


def test_any_moves_do_what_the_model_says_and_keep_the_invariants(store):
    game, trail = Game(store), []
    try:
        for move in game.rng.choices([*WEIGHTS], WEIGHTS.values(), k=MOVES):
            trail.append(move)
            game.now += 0.1
            outcome = getattr(game, move)(game.model)
            game.seen[outcome] += 1
            trail[-1] += f" ({outcome})" * bool(outcome)
            game.on(check, game.model)
    finally:
        print(f"The last of {len(trail)} moves:", ", ".join(trail[-30:]), game.model, sep="\n")
        game.database.close()
    assert game.seen.keys() >= {
        *("began", "resumed", "went on", "completed", "failed", "cancelled", "quiet heartbeat"),
        *("wait", "steered", "interrupt", "fire_timer", "cancel_timer", "decided", "answered"),
        *("rewound", "cleared", "regenerated", "erased", "retracted", "summarised"),
        "rebuilt an index",
    }
