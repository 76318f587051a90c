"""What is deleted leaves no word in a SQLite store's files, and what was spent stays counted."""

import contextlib
import random
import sqlite3
import subprocess
from pathlib import Path

import pytest
import trio

from tests.fixtures import check_slots, query, starter, until
from wryme_actors import Image, Notice, Page, StoreError
from wryme_actors.store.engine import erasures
from wryme_actors.store.windows import windows
from wryme_actors.testing import Call
from wryme_actors.tools import book

SECRET = "xylophone"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "here.db"


def traces(path, word=SECRET):
    files = [file for file in path.parent.iterdir() if file.is_file()]
    return [file.name for file in files if word.encode() in file.read_bytes().lower()]


def traces_while_open(path, word=SECRET):
    """From another process, since closing a file here would drop SQLite's locks on it."""
    found = subprocess.run(["grep", "-rli", word, path.parent], capture_output=True, text=True)
    assert not found.stderr
    return found.stdout.split()


async def file(fake, window, text):
    await window.ask(text)
    fake.script(Call("book", {"action": "deem", "topic": "Health"}), "filed")
    await window.ask("File that")


async def test_no_word_of_a_deleted_window_is_in_the_files_or_a_later_backup(
    start_here, fake, path
):
    async with start_here(book()) as supervisor:
        kept = await supervisor.window("bob")
        await file(fake, kept, "I play the trombone")
        window = await supervisor.window(SECRET, circle=f"{SECRET} club")
        await file(fake, window, f"I play the {SECRET}")
        await window.ask(SECRET * 2_000, images=[Image(f"data:image/png;base64,{SECRET * 4}")])
        await window.deliver(SECRET, after=3_600, key=SECRET)
        assert traces_while_open(path)
        await window.delete()
        assert await supervisor.delete_book(f"{SECRET} club")
        await supervisor.backup(path.with_name("backup.db"))
        assert traces_while_open(path) == []
        assert await kept.book.find("trombone")
    assert traces(path) == []


async def test_a_deleted_page_is_erased_too(start_here, path):
    async with start_here() as supervisor:
        window = await supervisor.window("w")
        await window.book.write(Page(topic=f"The {SECRET}"))
        assert traces_while_open(path)
        await window.book.delete(f"The {SECRET}")
        assert traces_while_open(path) == []


@pytest.mark.parametrize("auto_vacuum", ["NONE", "FULL"])
async def test_rows_that_sqlite_has_moved_about_are_erased_and_the_rest_is_sound(
    start_here, path, auto_vacuum
):
    async with start_here():
        pass
    with contextlib.closing(sqlite3.connect(path)) as operator:
        operator.executescript(f"PRAGMA auto_vacuum = {auto_vacuum}; VACUUM")
    chance, names = random.Random(1), [f"mark{letter}" for letter in "abcdefgh"]

    async def chatter(window):
        for _ in range(25):
            await window.ask(f"{window.name} " * chance.choice([1, 5, 40, 200, 900]))

    async with start_here() as supervisor:
        made = [await supervisor.window(name) for name in names]
        async with trio.open_nursery() as nursery:
            for window in made:
                nursery.start_soon(chatter, window)
        for window in made[:-1]:
            await window.delete()
            assert traces_while_open(path, window.name) == []
        assert len(await made[-1].history()) == 50
    assert query(path, "PRAGMA integrity_check") == [("ok",)]


async def test_the_room_of_what_is_deleted_is_used_again(start_here, path):
    sizes = []
    async with start_here() as supervisor:
        for round in range(6):
            window = await supervisor.window("w")
            for length in range(20_000, 200_000, 20_000):
                await window.append("x" * (length + round))
            await window.delete()
            sizes.append(path.stat().st_size)
    assert sizes[-1] < 1.1 * sizes[0]


async def test_a_file_that_is_mostly_free_shrinks_at_the_next_start(start_here, path, monkeypatch):
    monkeypatch.setattr("wryme_actors.store.sqlite.database._WORTH_SHRINKING", 0)
    async with start_here() as supervisor:
        gone, kept = await supervisor.window("gone"), await supervisor.window("kept")
        for number in range(200):
            await gone.append("x" + "x" * 40 * number)
            await kept.append(f"{SECRET} {number}")
        await gone.delete()
    before = path.stat().st_size
    async with start_here() as supervisor:
        assert path.stat().st_size < before / 2
        kept = await supervisor.window("kept")
        assert [e.text for e in await kept.history()] == [f"{SECRET} {n}" for n in range(200)]
        await kept.delete()
        assert traces_while_open(path) == []
    check_slots(path)


async def test_a_delete_touches_no_more_in_a_large_store_than_in_a_small_one(start_here):
    async def steps_of_a_delete():
        window, steps = await supervisor.window("small"), []
        await window.book.write(Page("Tea"))
        await window.ask("hello")
        connection = supervisor._runtime.database.connection
        connection.set_progress_handler(lambda: steps.append(1), 10)
        await window.delete()
        connection.set_progress_handler(None, 0)
        return len(steps)

    async with start_here() as supervisor:
        await steps_of_a_delete()
        few = await steps_of_a_delete()
        for number in range(100):
            other = await supervisor.import_window(f"w{number}", [{"role": "user", "content": "a"}])
            await other.book.write(Page("Coffee"))
        assert await steps_of_a_delete() < 2 * few


async def test_a_crash_between_deleting_and_erasing_is_made_up_at_the_next_start(
    start_here, fake, path
):
    async with start_here(book()) as supervisor:
        window = await supervisor.window("w")
        await file(fake, window, SECRET)
        await supervisor._writer.commit_on(window._win, windows.delete)
        crashed = path.parent / "crashed" / path.name
        crashed.parent.mkdir()
        subprocess.run(["cp", path, f"{path}-wal", crashed.parent], check=True)  # noqa: ASYNC221
    assert traces(crashed)
    async with starter(fake, crashed)():
        assert traces_while_open(crashed) == []


async def test_a_reader_that_hinders_the_erasing_is_named_and_outlasted(
    start_here, path, monkeypatch
):
    monkeypatch.setattr("wryme_actors.actors.eraser._READER_WAIT", 0)
    monkeypatch.setattr("wryme_actors.actors.eraser._RETRY", 0)
    async with start_here() as supervisor:
        window = await supervisor.window("w")
        await window.ask(SECRET)
        with contextlib.closing(sqlite3.connect(path)) as other:
            other.executescript("BEGIN; SELECT * FROM entries")
            with pytest.raises(StoreError, match=r"not yet erased.*another program is reading"):
                await window.delete()
        while await supervisor._writer.commit(erasures.owed):
            pass
        assert traces_while_open(path) == []


async def test_what_the_first_format_had_deleted_is_erased_by_the_migration(fake, path):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as old:
        old.executescript(Path(__file__).with_name("format_1.sql").read_text("utf-8"))
        old.execute("PRAGMA secure_delete = OFF")
        old.execute("INSERT INTO entries VALUES (99, 0, ?)", [SECRET * 50_000])
        old.execute("DELETE FROM entries WHERE win = 99")
    assert traces(path)
    async with starter(fake, path)():
        assert traces_while_open(path) == [str(path.with_name("format-1-backup-of-here.db"))]


async def test_spending_stays_counted_under_a_digest_of_the_name(start, store):
    async with start(window_day_tokens=1) as supervisor:
        window = await supervisor.window("alice")
        spent = (await window.ask("hello")).usage
        assert spent.total_tokens
        for _ in range(2):
            await window.delete()
            assert [(u.window, u.usage) for u in await supervisor.usage()] == [("(deleted)", spent)]
            assert [u.usage for u in await supervisor.usage(window="alice")] == [spent]
            assert "alice" not in repr(query(store, "SELECT * FROM deleted_windows"))
            window = await supervisor.window("alice")
            assert [(u.window, u.usage) for u in await supervisor.usage()] == [("alice", spent)]
        async with window.watch() as events:
            await window.say("again")
            assert "window_day_tokens" in (await until(events, Notice)).text


async def test_a_fork_fills_freed_and_new_slots_many_at_a_time(start_here, path, monkeypatch):
    connect, insertions = sqlite3.connect, []

    def traced(*arguments, **keywords):
        connection = connect(*arguments, **keywords)
        connection.set_trace_callback(lambda sql: insertions.append(sql.split()[:3]))
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)
    said = [
        {"role": ("user", "assistant")[n % 2], "content": f"{SECRET} {n}" * (1 + n % 7)}
        for n in range(600)
    ]
    async with start_here() as supervisor:
        long = await supervisor.import_window("long", said)
        await (await supervisor.import_window("gone", said[:100])).delete()
        insertions.clear()
        fork = await long.fork("fork")
        for table in ("slots", "entries", "turns"):
            assert 0 < insertions.count(["INSERT", "INTO", table]) < len(said) / 10
        copied, source = await fork.export(), await long.export()
        assert [entry.text for entry in await fork.history()] == [one["content"] for one in said]
        assert [one["text"] for one in copied["replies"]] == [
            one["text"] for one in source["replies"]
        ]
        await long.delete()
        await fork.delete()
        assert traces_while_open(path) == []
    check_slots(path)
