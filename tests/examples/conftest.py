import contextlib
import subprocess
import sys

import pytest
import trio


@pytest.fixture
def example(pytestconfig, tmp_path, monkeypatch):
    """The command that runs an example, in a folder of the test's own."""
    monkeypatch.chdir(tmp_path)
    return lambda name, *words: [sys.executable, pytestconfig.rootpath / "examples" / name, *words]


@pytest.fixture
async def model(fake, monkeypatch):
    """The scripted shop, as the one that the user has configured."""
    monkeypatch.setenv("WME_DEFAULT_SHOP_URL", fake.url)
    return fake


@pytest.fixture
def running():
    """Run a command for as long as a block lasts, and then `kill -9` it."""

    @contextlib.asynccontextmanager
    async def run(command, **options):
        process = await trio.lowlevel.open_process(command, stdin=subprocess.DEVNULL, **options)
        try:
            yield process
        finally:
            process.kill()
            with trio.CancelScope(shield=True):
                await process.wait()
                for pipe in filter(None, [process.stdout, process.stderr]):
                    await pipe.aclose()

    return run
