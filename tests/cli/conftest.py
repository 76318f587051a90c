"""Ways to run the command: in a process, as its users do, or more quickly in a thread."""

import contextlib
import subprocess
import sys

import attrs
import pytest
import trio

from wryme_actors.cli import main

WRYME = [sys.executable, "-m", "wryme_actors"]


@attrs.frozen
class Ran:
    status: int
    out: str
    err: str


@pytest.fixture
def store(tmp_path):
    """Only SQLite. test_store_copy.py takes the commands to PostgreSQL."""
    return tmp_path / "store.db"


@pytest.fixture
def config(temporary_home, fake):
    """The default folder, with files that describe the scripted shop."""
    folder = temporary_home / ".config/wryme"
    folder.mkdir(parents=True)
    (folder / "shops.toml").write_text(f'[[shop]]\nname = "fake"\nurl = "{fake.url}"\n')
    (folder / "stations.toml").write_text(
        '[[station]]\nname = "plain"\nmodel = "scripted"\n'
        '[[station]]\nname = "pirate"\nmodel = "scripted"\nprompt = "Arr."\n'
    )
    return folder


@pytest.fixture
def wryme(tmp_path):
    async def run(*arguments, stdin=b""):
        done = await trio.run_process(
            [*WRYME, *map(str, arguments)],
            stdin=stdin,
            capture_stdout=True,
            capture_stderr=True,
            check=False,
            cwd=tmp_path,
        )
        return Ran(done.returncode, done.stdout.decode(), done.stderr.decode())

    return run


@pytest.fixture
def quick(monkeypatch, capsys, tmp_path):
    """For commands that need no signals, which only the main thread can hear."""

    async def run(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["wryme", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            await trio.to_thread.run_sync(main)
        return Ran(exit.value.code or 0, *capsys.readouterr())

    return run


class Running:
    def __init__(self, process):
        self.process, self.out = process, b""

    async def prints(self, text):
        while text.encode() not in self.out:
            data = await self.process.stdout.receive_some()
            assert data, (self.out, await self.process.stderr.receive_some())
            self.out += data

    async def ends(self):
        """Its status and standard error."""
        errors = b"".join([data async for data in self.process.stderr])
        return await self.process.wait(), errors.decode()


@pytest.fixture
def spawn(tmp_path):
    @contextlib.asynccontextmanager
    async def spawned(*arguments):
        process = await trio.lowlevel.open_process(
            [*WRYME, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=tmp_path,
        )
        async with process.stdout, process.stderr:
            try:
                yield Running(process)
            finally:
                process.kill()
                with trio.CancelScope(shield=True):
                    await process.wait()

    return spawned
