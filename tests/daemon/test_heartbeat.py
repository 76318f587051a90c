"""The comments that keep a quiet stream open."""

import trio

from wryme_actors.daemon.routing import visit


async def test_no_heartbeat_overtakes_the_start_of_its_stream(autojump_clock):
    sent = []

    async def send(message):
        await trio.sleep(20 if message["type"] == "http.response.start" else 0)
        sent.append(message.get("body", "start"))

    async def work():
        await one.emit(b"event")
        await trio.sleep(20)

    one = visit.Visit({"type": "http", "state": {"connection": None}}, trio.sleep_forever, send)
    await one.unless_hung_up(work)
    assert sent == ["start", b"event", b":\n\n"]
