import signal

import pytest

from wryme_actors import inspect_store
from wryme_actors.cli.serve import _load
from wryme_actors.testing import Call, Stall

TOOLS = '''
from wryme_actors import tool
from wryme_actors.tools import notes

def plain(city: str) -> str:
    """Report the weather."""
    return f"rain in {city}"

ONE = tool(plain)
ALL = [ONE, notes()]

def make():
    return [ONE]
'''


async def test_a_prompt_goes_through_the_daemon_and_its_tools(
    spawn, wryme, config, fake, store, tmp_path
):
    (tmp_path / "my_tools.py").write_text(TOOLS)
    fake.script(["Looking.", Call("plain", {"city": "Oslo"})], "Wet.")
    async with spawn("serve", "--store", store, "--port", 0, "--app", "my_tools:ALL") as daemon:
        await daemon.prints("Serving on http://127.0.0.1:")
        ran = await wryme("--store", store, "--window", "w", "-p", "Oslo?")
        refused = await wryme("--store", store, "--window", "w", "-p", "hi", "--model", "other")
        daemon.process.send_signal(signal.SIGINT)
        assert await daemon.ends() == (0, "")
    assert (ran.status, ran.out, ran.err) == (0, "Looking.\n\nWet.\n", "")
    assert fake.requests[1].lines[-1] == ("result", "rain in Oslo")
    assert {"book", "send_note", "remind"} <= set(fake.requests[0].tools)
    assert "shell" not in fake.requests[0].tools
    assert (refused.status, len(fake.requests)) == (1, 2)
    assert "--model cannot apply" in refused.err


async def test_sigterm_stops_the_daemon_and_leaves_its_turn_to_resume(spawn, config, fake, store):
    fake.script(["begun", Stall()])
    async with spawn("--store", store, "serve", "--port", 0, "--shell") as daemon:
        await daemon.prints("Serving on")
        async with spawn("--store", store, "--window", "w", "-p", "go") as client:
            await client.prints("begun")
            daemon.process.terminate()
            assert await daemon.ends() == (0, "")
            status, errors = await client.ends()
    assert (status, errors.count("\n")) == (1, 1)
    assert "stopped" in errors
    assert "shell" in fake.requests[0].tools
    async with inspect_store(store) as supervisor:
        assert (await supervisor.windows())[0].running


@pytest.mark.parametrize("name", ["plain", "ONE", "make"])
def test_an_app_may_be_one_tool_or_a_function_that_returns_them(name, tmp_path, monkeypatch):
    (tmp_path / f"app_{name}.py").write_text(TOOLS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend("/nowhere")  # so that the path is put back
    [found] = _load(f"app_{name}:{name}")
    assert found(city="Oslo") == "rain in Oslo"
