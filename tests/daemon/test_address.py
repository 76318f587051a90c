"""The token, the address, and where the daemon listens."""

import errno
import os
import socket
import stat

import pytest

from wryme_actors import WrymeError
from wryme_actors.daemon import serve
from wryme_actors.daemon.address import Files
from wryme_actors.daemon.client import connect


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store.db"


async def test_only_the_owner_can_read_the_files_and_only_the_token_stays(daemon, store):
    files, before = Files.of(store), os.umask(0)
    try:
        async with daemon() as d:
            assert files.address.read_text() == f"{d.url}\n"
            assert d.url.startswith("http://127.0.0.1:")
            assert {stat.S_IMODE(path.stat().st_mode) for path in store.parent.iterdir()} == {0o600}
            assert d.token not in repr([d.remote, await d.remote.window("a")])
    finally:
        os.umask(before)
    assert {path.suffix for path in store.parent.iterdir()} == {".db", ".lock", ".token"}


async def test_an_address_that_nobody_holds_is_never_called(store):
    files = Files.of(store)
    files.ensure_token()
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        files.address.touch(0o600)
        files.address.write_text(f"http://127.0.0.1:{stranger.getsockname()[1]}\n")
        async with connect(store) as remote:
            assert remote is None
        stranger.setblocking(False)
        with pytest.raises(BlockingIOError):
            stranger.accept()


async def test_a_store_is_found_by_any_of_its_paths(daemon, store, monkeypatch):
    async with connect(store) as remote:
        assert remote is None
    monkeypatch.chdir(store.parent)
    (store.parent / "link.db").symlink_to(store)
    async with daemon(), connect("link.db") as remote:
        assert remote.stations == ("main",)


def test_a_token_as_an_editor_saves_it_reads_like_a_clean_one(store):
    files = Files.of(store)
    files.token.touch(0o600)
    files.token.write_bytes(b"\xef\xbb\xbf my-own-sixteen-letters \r\n")
    assert files.ensure_token() == "my-own-sixteen-letters"


@pytest.mark.parametrize(
    ("text", "mode", "cause"),
    [("", 0o600, "16 or more"), ("short", 0o600, "16 or more"), ("x" * 32, 0o644, "chmod 600")],
)
async def test_a_weak_or_exposed_token_is_refused(start, store, text, mode, cause):
    Files.of(store).token.write_text(text)
    Files.of(store).token.chmod(mode)
    async with start() as supervisor:
        with pytest.raises(WrymeError, match=cause):
            await serve(supervisor, store=store, port=0)


def test_a_full_disk_leaves_no_half_of_a_token(store, monkeypatch):
    def full(file):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(WrymeError, match="No space left"):
        Files.of(store).ensure_token()
    assert list(store.parent.iterdir()) == []


def test_a_postgresql_store_has_its_files_in_the_state_folder(temporary_home):
    files = Files.of("postgresql://me:secret@localhost:5432/bots")
    files.ensure_token()
    assert files.token.is_relative_to(temporary_home)
    assert stat.S_IMODE(files.token.parent.stat().st_mode) == 0o700
    assert files == Files.of("postgresql://me@localhost:5432/bots")
    assert files != Files.of("postgresql://me@localhost:5433/bots")


def test_a_node_that_stops_leaves_a_later_nodes_address():
    files = Files.of("postgresql://localhost/bots")
    first = files.announce("http://127.0.0.1:1")
    first.__enter__()
    with files.announce("http://127.0.0.1:2"):
        first.__exit__(None, None, None)
        assert files.find() == "http://127.0.0.1:2"
    assert files.find() is None


async def test_a_store_in_memory_is_nobody_elses(start, serving):
    async with start() as supervisor, serving(supervisor, ":memory:"), connect(":memory:") as found:
        assert found is None


async def test_a_port_that_cannot_be_had_is_a_clear_error(start, store):
    with socket.create_server(("127.0.0.1", 0)) as other:
        taken = other.getsockname()[1]
        async with start() as supervisor:
            with pytest.raises(WrymeError, match=f"port {taken}: address already in use"):
                await serve(supervisor, store=store, port=taken)
            with pytest.raises(WrymeError, match="0 to 65535"):
                await serve(supervisor, store=store, port=70_000)
    assert not Files.of(store).address.exists()
