"""What is particular to a store in a file."""

import contextlib
import resource
import shutil
import sqlite3

import pytest
import trio

from tests.fixtures import Gate, starter, story, until
from wryme_actors import StoreError, Text, inspect_store
from wryme_actors.store import schema
from wryme_actors.testing import Call, Stall


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a folder?" / "store #1.db"


@pytest.fixture
def start(fake, path):
    return starter(fake, path)


def run(path, *statements):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return [connection.execute(statement).fetchall() for statement in statements][-1]


def files(path):
    return {file.name: file.read_bytes() for file in path.parent.iterdir()}


async def test_the_store_is_private_logged_ahead_and_synced(start, path):
    async with start() as supervisor:
        await supervisor.window("w")
        assert {file.stat().st_mode & 0o777 for file in path.parent.iterdir()} == {0o600}
        assert await supervisor._writer.commit(lambda tx: tx.value("PRAGMA synchronous")) == 2
    assert run(path, "PRAGMA journal_mode") == [("wal",)]


async def test_a_second_supervisor_gets_a_clear_error_under_any_name(start, fake, path, tmp_path):
    async with start() as supervisor:
        (tmp_path / "link").symlink_to(path)
        for second in (start, starter(fake, tmp_path / "link")):
            with pytest.raises(StoreError, match="in use by another supervisor"):
                async with second():
                    pass
        assert (await (await supervisor.window("w")).ask("hi")).text == "ok"


@pytest.mark.parametrize("cause", ["newer", "another program's", "not a database"])
async def test_a_newer_or_foreign_file_is_refused_and_left_untouched(start, path, cause):
    path.parent.mkdir()
    if cause == "newer":
        async with start():
            pass
        run(path, f"PRAGMA user_version = {schema.VERSION + 1}")
    elif cause == "not a database":
        path.write_text("Dear diary, " * 100)
    else:
        run(path, "PRAGMA journal_mode = WAL", "CREATE TABLE theirs (x)")
    before = files(path)
    with pytest.raises(StoreError, match=cause):
        async with start():
            pass
    assert files(path) == before


def killed_in_commit(path, statement):
    """The file is written, and the journal that would undo that is still beside it."""
    journal = path.with_name(f"{path.name}-journal")
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.executescript(f"PRAGMA synchronous = OFF; BEGIN; {statement}")
        hot = journal.read_bytes()
        connection.execute("COMMIT")
    journal.write_bytes(hot)


async def test_a_crash_during_the_very_first_start_leaves_a_store_that_opens(start, path):
    path.parent.mkdir()
    killed_in_commit(path, "PRAGMA user_version = 0")  # the first page, as the switch to WAL writes
    async with start() as supervisor:
        assert (await (await supervisor.window("w")).ask("hi")).text == "ok"


@pytest.mark.parametrize("statement", ["INSERT INTO theirs VALUES (1)", "DROP TABLE theirs"])
async def test_a_foreign_file_that_a_crash_left_is_not_even_rolled_back(start, path, statement):
    path.parent.mkdir()
    run(path, "CREATE TABLE theirs (x)")
    killed_in_commit(path, statement)
    before = files(path)
    with pytest.raises(StoreError, match="another program's"):
        async with start():
            pass
    assert files(path) == before


async def test_a_migration_keeps_what_is_stored_and_a_failed_one_changes_nothing(
    start, path, monkeypatch
):
    async with start() as supervisor:
        await (await supervisor.window("w")).ask("hi")
    monkeypatch.setattr(schema, "VERSION", schema.VERSION + 1)
    monkeypatch.setitem(schema.MIGRATIONS, "later", "CREATE TABLE later (x); NOT SQL")
    with pytest.raises(StoreError):
        async with start():
            pass
    monkeypatch.setitem(schema.MIGRATIONS, "later", "CREATE TABLE later (x)")
    async with start() as supervisor:
        assert len(await (await supervisor.window("w")).history()) == 2
    assert run(path, "SELECT * FROM later", "PRAGMA user_version") == [(schema.VERSION,)]


@contextlib.contextmanager
def no_room(path):
    """The kernel refuses to let the log grow, as it does on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    size = path.with_name(f"{path.name}-wal").stat().st_size
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


async def test_with_the_disk_full_writes_are_refused_and_work_goes_on_when_there_is_room(
    start, fake, path, caplog
):
    fake.script([Stall(go := trio.Event()), "the answer"])
    async with start() as supervisor:
        window = await supervisor.window("w")
        turn = await window.say("accepted")
        await fake.request(0)
        with no_room(path):
            with pytest.raises(StoreError, match="disk full"):
                await window.say("refused", key=1)
            go.set()
            while "work waits for the store" not in caplog.text:
                assert (await window.info()).running
        assert (await turn.wait()).text == "the answer"
        await window.ask("again", key=1)
        assert [text for _, text in story(await window.history())] == [
            "accepted",
            "the answer",
            "again",
            "ok",
        ]
    assert len(fake.requests) == 2


async def test_a_live_store_can_be_read_and_backed_up_from_outside(start, fake, path, tmp_path):
    async with start() as supervisor:
        await (await supervisor.window("w")).ask("hi")
        async with inspect_store(path) as outsider:
            await outsider.backup(tmp_path / "copy.db")
            with pytest.raises(StoreError, match="exists"):
                await outsider.backup(path)
            with pytest.raises(StoreError, match="readonly"):
                await (await outsider.find("w")).say("no")
        async with starter(fake, tmp_path / "copy.db")() as restored:
            assert len(await (await restored.window("w")).history()) == 2


async def test_a_backups_path_may_start_at_home_as_a_stores_may(start, temporary_home):
    async with start() as supervisor:
        await supervisor.backup("~/copy.db")
    assert (temporary_home / "copy.db").exists()


async def test_inspecting_a_store_that_is_not_there_makes_none(path):
    with pytest.raises(StoreError, match="no current store"):
        async with inspect_store(path):
            pass
    assert not path.parent.exists()


async def test_a_folder_is_no_store(fake, tmp_path):
    with pytest.raises(StoreError, match="is not a file"):
        async with starter(fake, tmp_path)():
            pass


async def test_a_tilde_that_names_no_user_is_part_of_the_name(fake, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with starter(fake, "~no such user.db")():
        assert (tmp_path / "~no such user.db").exists()


async def test_with_the_disk_full_the_feed_is_read_and_a_turn_is_cancelled(start, fake, path):
    gate, stopped = Gate(), []

    async def slow():
        try:
            await gate.wait()
        finally:
            stopped.append(True)

    fake.script("first", Call("slow"), ["half", Stall()])
    async with start(slow) as supervisor:
        calling, streaming = (
            await supervisor.window("calling"),
            await supervisor.window("streaming"),
        )
        first = await calling.ask("one")
        turns = [await calling.say("two")]
        await gate.reached.wait()
        async with streaming.watch() as events:
            turns.append(await streaming.say("three"))
            await until(events, Text)
        with no_room(path):
            assert await supervisor.feed("bot").unacknowledged() == [first]
            assert await anext(supervisor.feed("bot")) == first
            await calling.cancel()
            await streaming.cancel()
            assert (stopped, supervisor.statistics().streams_open) == ([True], 0)
        assert [(await turn.wait()).status for turn in turns] == ["cancelled"] * 2
        assert (await turns[1].wait()).text == "half"
    assert len(fake.requests) == 3


async def test_an_outage_logs_its_start_and_its_end_however_many_it_hits(start, fake, path, caplog):
    go = trio.Event()
    fake.script(*[[Stall(go), "the answer"]] * 5)
    async with start() as supervisor:
        windows = [await supervisor.window(str(number)) for number in range(5)]
        turns = [await window.say("hello") for window in windows]
        await fake.request(4)
        with no_room(path):
            go.set()
            for window in windows:
                await supervisor._keeper.stalled(window._win)
                with pytest.raises(StoreError):
                    await window.say("refused")
        for turn in turns:
            await turn.wait()
    begun, ended = caplog.messages
    assert "disk full" in begun
    assert "works again" in ended


@pytest.mark.parametrize("lost", ["folder", "", "-wal", ".lock", "replaced"])
async def test_nothing_is_acknowledged_once_the_stores_files_are_gone(start, path, lost):
    async with start() as supervisor:
        window = await supervisor.window("w")
        if lost == "folder":
            shutil.rmtree(path.parent)
        elif lost == "replaced":
            await supervisor.backup(path.with_name("older.db"))
            path.with_name("older.db").replace(path)
        else:
            path.with_name(path.name + lost).unlink()
        with pytest.raises(StoreError, match="removed or replaced"):
            await window.deliver("news", wake=False)


async def test_a_sqlite_that_is_too_old_is_named(start, path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(StoreError, match=r"needs SQLite 3\.35.* has 3\.34\.1"):
        async with start():
            pass
    assert not path.exists()
