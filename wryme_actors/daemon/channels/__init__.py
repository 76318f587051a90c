"""Bots on chat networks, with a window for each chat. This needs no extra.

`settings` reads `channels.toml`, and `running` runs each channel on one node. Messages come in
through `inbox` and replies go out through `outbox`, and both keep their work in `lanes`, so that
no chat waits for another. These use the supervisor's public names alone. All that is particular to
a network is in one module, such as `telegram`, behind the contract in `network`.
"""

from wryme_actors.daemon.channels.running import run_channels
from wryme_actors.daemon.channels.settings import Channel, load_channels

__all__ = ["Channel", "load_channels", "run_channels"]
