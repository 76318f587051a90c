"""An actor's mailbox is a Trio memory channel."""

from typing import TypeVar

import trio

T = TypeVar("T")


def take_all(mailbox: trio.MemoryReceiveChannel[T]) -> list[T]:
    """The messages that have come, without waiting for more."""
    return [mailbox.receive_nowait() for _ in range(mailbox.statistics().current_buffer_used)]


async def take(mailbox: trio.MemoryReceiveChannel[T]) -> T:
    """The next message. One that has come already is taken with no trip through the scheduler."""
    try:
        return mailbox.receive_nowait()
    except trio.WouldBlock:
        pass
    return await mailbox.receive()
