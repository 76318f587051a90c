"""Outlasting a full disk or a lost connection."""

import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

from wryme_actors.errors import StoreError

T = TypeVar("T")

log = logging.getLogger("wryme_actors")

_FIRST_WAIT, _LONGEST_WAIT = 0.05, 2.0


async def until_available(attempt: Callable[[], Awaitable[T]]) -> T:
    """Try until the store takes it. Nothing says when a disk has room again, so this must ask."""
    wait = _FIRST_WAIT
    while True:
        try:
            return await attempt()
        except StoreError as error:
            if wait == _FIRST_WAIT:
                log.error("work waits for the store: %s", error)
        await trio.sleep(wait)
        wait = min(2 * wait, _LONGEST_WAIT)
