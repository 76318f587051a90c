"""`wryme serve` as a process of its own, stopped by signals."""

import contextlib
import signal
import subprocess
import sys

import pytest
import trio

from tests.fixtures import story, until
from wryme_actors import Stopped, Text
from wryme_actors.daemon.address import Files
from wryme_actors.daemon.client import connect
from wryme_actors.testing import Stall


@pytest.fixture
def command(fake, store, tmp_path):
    (tmp_path / "shops.toml").write_text(f'[[shop]]\nname = "s"\nurl = "{fake.url}"\n')
    (tmp_path / "stations.toml").write_text('[[station]]\nname = "main"\nmodel = "scripted"\n')
    return [sys.executable, "-m", "wryme_actors", "--config", tmp_path, "--store", store]


@contextlib.asynccontextmanager
async def running(command):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    process = await trio.lowlevel.open_process([*command, "serve", "--port", "0"], **pipes)
    try:
        async with process.stdout:
            assert (await process.stdout.receive_some()).startswith(b"Serving on http://127.0.0.1:")
            yield process
    finally:
        process.kill()
        with trio.CancelScope(shield=True):
            await process.wait()


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGTERM, 0), (signal.SIGKILL, -9)])
async def test_an_unfinished_turn_resumes_after_a_signal(command, fake, store, sent, code):
    fake.script(["Half", Stall()], "Whole.")
    async with running(command) as process, connect(store) as remote:
        window = await remote.window("a")
        async with window.watch() as events:
            turn = await window.say("hi", key="once")
            await until(events, Text)
            process.send_signal(sent)  # with this stream still open
            assert await process.wait() == code
            assert [event async for event in events if not isinstance(event, Text)] == []
        assert b"".join([data async for data in process.stdout]).strip() == b""
        assert Files.of(store).address.exists() == (sent == signal.SIGKILL)
        async with connect(store) as nobody:
            assert nobody is None
        with pytest.raises(Stopped, match=r"^the daemon has stopped$"):
            await turn.wait()

        async with running(command):
            assert (await turn.wait()).text == "Whole."
            assert await window.say("hi", key="once") == turn
            told = story(await window.history())
    assert [text for kind, text in told if kind == "Message"] == ["hi"]


async def test_a_command_goes_through_the_daemon_that_serves_its_store(command, daemon):
    async with daemon() as d:
        said = await trio.run_process([*command, "--window", "a", "-p", "hi"], capture_stdout=True)
        assert said.stdout == b"ok\n"
        assert story(await (await d.local.find("a")).history())[0] == ("Message", "hi")
        assert d.local.statistics().windows_awake == 1
