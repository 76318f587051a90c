"""The child processes that convert files.

A child is either in use by one call, or idle. An idle one is kept for a moment, so that a run of
files costs one start, and is then ended by a system task, which Trio cancels when it exits. A call
that is cancelled ends its child before it returns.
"""

import contextlib
import os
import signal
import subprocess
import sys

import trio
from msgspec import Struct, field

from wryme_actors.config.limits import Limits
from wryme_actors.conversion import converters
from wryme_actors.conversion.converters import ANSWER, CONVERTERS, REQUEST, Outcome

_IDLE_SECONDS = 1.0


class _Pool(Struct, frozen=True):
    places: trio.CapacityLimiter
    idle: dict[trio.Process, trio.CancelScope] = field(default_factory=dict)


_pools = trio.lowlevel.RunVar[dict[Limits, _Pool]]("conversion pools")


async def convert(
    data: bytes, media_type: str, address: str, limits: Limits
) -> tuple[Outcome, bytes]:
    _pools.set(pools := _pools.get({}))
    pool = pools.setdefault(limits, _Pool(trio.CapacityLimiter(limits.conversions)))
    async with pool.places:
        try:
            child = _take_idle(pool) or await _start(limits)
        except OSError as error:
            return Outcome.FAILED, f"no process could be started for it: {error}".encode()
        answer = None
        try:
            answer = await _ask(child, data, media_type, address.encode())
            if answer is None:
                await child.wait()
        finally:
            if answer is None or answer[0] is Outcome.TOO_LARGE:
                await _end(child)
            else:
                pool.idle[child] = scope = trio.move_on_after(_IDLE_SECONDS)
                trio.lowlevel.spawn_system_task(_end_unless_taken, pool, child, scope)
    if answer:
        return answer
    if child.returncode == -signal.SIGALRM:
        return Outcome.TOO_SLOW, b""
    return Outcome.FAILED, f"the process that read it ended with status {child.returncode}".encode()


def _take_idle(pool: _Pool) -> trio.Process | None:
    for child in pool.idle:
        if child.poll() is None:
            pool.idle.pop(child).cancel()
            return child
    return None


async def _start(limits: Limits) -> trio.Process:
    bounds = limits.conversion_timeout, limits.conversion_bytes, limits.converted_chars
    # It finds the libraries as this process does, and is given none of our keys.
    environment = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    environment["OPENBLAS_NUM_THREADS"] = "1"  # openpyxl loads any NumPy, which takes much room.
    environment |= {k: v for k, v in os.environ.items() if k in ("PYTHONHOME", "LD_LIBRARY_PATH")}
    with trio.CancelScope(shield=True):
        child = await trio.lowlevel.open_process(
            [sys.executable, "-P", converters.__file__, *map(str, bounds)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
            start_new_session=True,  # Ctrl-C in a terminal is for the application to handle.
        )
    return child  # noqa: RET504, since mypy takes the scope to swallow a return


async def _ask(
    child: trio.Process, data: bytes, media_type: str, address: bytes
) -> tuple[Outcome, bytes] | None:
    """Returns None if the child ended with no answer."""
    assert child.stdio is not None
    with contextlib.suppress(trio.BrokenResourceError):  # It may have said why it read no further.
        place = [*CONVERTERS].index(media_type)
        await child.stdio.send_all(REQUEST.pack(place, len(address), len(data)) + address)
        await child.stdio.send_all(data)
    received = bytearray()
    async for chunk in child.stdio:
        received += chunk
        if len(received) >= ANSWER.size:
            outcome, size = ANSWER.unpack_from(received)
            if len(received) == ANSWER.size + size:
                return Outcome(outcome), bytes(received[ANSWER.size :])
    return None


async def _end_unless_taken(pool: _Pool, child: trio.Process, scope: trio.CancelScope) -> None:
    try:
        with scope:
            await trio.sleep_forever()
    finally:
        if pool.idle.get(child) is scope:
            del pool.idle[child]
            await _end(child)


async def _end(child: trio.Process) -> None:
    assert child.stdio is not None
    with trio.CancelScope(shield=True):
        child.kill()
        await child.stdio.aclose()
        await child.wait()
