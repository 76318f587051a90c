"""A long import or fork is made in short commits, since every window waits for each."""

import threading
from collections import Counter

from wryme_actors.store.engine import codec


async def test_the_writer_does_not_read_a_whole_history_to_name_its_copy(start, monkeypatch):
    decoded, decode = Counter(), codec.decode

    def count(body):
        decoded[threading.current_thread().name] += 1
        return decode(body)

    monkeypatch.setattr(codec, "decode", count)
    said = [{"role": role, "content": "hi"} for role in ("user", "assistant") * 100]
    async with start() as supervisor:
        fork = await (await supervisor.import_window("long", said)).fork("fork")
        assert len(await fork.history()) == 200
    assert decoded.total() >= 200
    assert decoded["wryme writer"] < 10
