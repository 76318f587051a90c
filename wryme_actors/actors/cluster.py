"""This node among the others, on a shared store.

It owns the heartbeat and the doorbell, and waits on the database and the writer. It buries nodes
whose lease has run out. If it finds this node buried, it drops every turn and job and joins anew.
"""

import contextlib
import functools
import logging
import math
from collections.abc import Callable

import trio

from wryme_actors.actors import lease
from wryme_actors.actors.keeper import Keeper
from wryme_actors.actors.placement import Placement
from wryme_actors.actors.queue import Queue
from wryme_actors.actors.runtime import Runtime
from wryme_actors.errors import StoreError
from wryme_actors.store import nodes
from wryme_actors.store.postgres.database import Postgres
from wryme_actors.store.postgres.pulse import Pulse
from wryme_actors.store.signals import Due, Missed, Peer, Signal
from wryme_actors.tools import processes

log = logging.getLogger("wryme_actors")

_BEATS = 6  # in one lease
_LONGEST_BEAT = 0.5  # since it is also the poll behind the doorbell


class Cluster:
    def __init__(
        self, runtime: Runtime, keeper: Keeper, wake: Callable[[Due], None], sharing: bool
    ) -> None:
        self._runtime, self._writer, self._limits = runtime, runtime.writer, runtime.limits
        self._keeper = keeper
        self._sharing = sharing
        assert isinstance(self._writer.database, Postgres)
        self._pulse = Pulse(self._writer.database, self._limits.lease)
        self._thread = trio.CapacityLimiter(1)
        self._placement = Placement(wake, self._limits.lease)
        self.queue = Queue(self._writer, self._limits.mailbox, self._placement.offer)
        self._steady_from = math.inf
        self._missed = False
        self._writer.lease.renew(lease.now(), 0)

    def hear(self, signal: Signal) -> None:
        self._placement.hear(signal)
        self._missed |= isinstance(signal, Missed)

    async def run(self) -> None:
        seen, sights = trio.open_memory_channel[list[Peer]](1)
        with contextlib.closing(self._pulse.link):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._tend, sights, name="graves")
                while True:
                    next_beat = trio.current_time() + min(
                        self._limits.lease / _BEATS, _LONGEST_BEAT
                    )
                    try:
                        await self._beat(seen)
                        with trio.move_on_at(next_beat):
                            await self._answer_the_door()
                    except StoreError as error:
                        if self._steady_from < math.inf:
                            log.error("the heartbeat waits for the store: %s", error)
                        self._steady_from = math.inf
                        self._writer.nudge()  # which reconnects it
                        await trio.sleep_until(next_beat)

    async def _beat(self, seen: trio.MemorySendChannel[list[Peer]]) -> None:
        writer = self._writer
        while True:
            asked = lease.now()
            peers = await trio.to_thread.run_sync(
                self._pulse.beat, writer.node, limiter=self._thread
            )
            if peers and not self._missed:
                break
            await self._join_anew()
        # After an outage every node looks dead. Each gets a whole lease to show that it is not.
        if self._steady_from == math.inf or not writer.lease.valid:
            self._steady_from = trio.current_time() + self._limits.lease
            self.queue.rescan()
        writer.lease.renew(asked, self._limits.lease)
        if self._placement.see(writer.node, peers):
            self.queue.rescan()
        self._placement.take_overdue()
        if trio.current_time() >= self._steady_from:
            with contextlib.suppress(trio.WouldBlock):
                seen.send_nowait(peers)
            if any(peer.left < 0 for peer in peers):
                await trio.to_thread.run_sync(self._pulse.cut_off_expired, limiter=self._thread)
            if peers[0].id == writer.node:
                await trio.to_thread.run_sync(self._pulse.expire_signals, limiter=self._thread)

    async def _answer_the_door(self) -> None:
        self._writer.nudge()  # in case a notification was lost
        while True:
            if self._pulse.rung():
                self._writer.nudge()
            await trio.lowlevel.wait_readable(self._pulse.link.socket)

    async def _join_anew(self) -> None:
        """Also after missed signals, which may have cancelled any turn or job."""
        writer = self._writer
        log.warning("node %d was out of touch, and has lost its turns and jobs", writer.node)
        writer.lease.renew(lease.now(), 0)
        await writer.call(nodes.leave)
        self._keeper.drop_all()
        self._runtime.jobs.drop_all()
        stations = list(self._runtime.roster.stations)
        writer.node, _ = await writer.call(nodes.join, stations, self._sharing)
        self._missed = False

    async def _tend(self, sights: trio.MemoryReceiveChannel[list[Peer]]) -> None:
        """A task of its own, because this may wait, and the heartbeat must not."""
        writer, known = self._writer, set[int]()
        async for peers in sights:
            steady = trio.current_time() >= self._steady_from and writer.lease.valid
            if steady and (expired := [p.id for p in peers if p.left < 0 and p.id != writer.node]):
                with contextlib.suppress(StoreError):
                    burial = functools.partial(nodes.bury_expired, suspects=expired)
                    for node in await writer.alone(burial):
                        log.warning("node %d is dead, and its turns go on elsewhere", node)
            before, known = known, {peer.id for peer in peers}
            if before - known:  # it may have run on this machine
                identity, grace = writer.database.identity, self._limits.grace
                await trio.to_thread.run_sync(processes.end_orphans, identity, grace)
