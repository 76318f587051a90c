import datetime

import pyarrow
import pyarrow.parquet
import pytest

from wryme_actors import Page, inspect_store
from wryme_actors.testing import Call
from wryme_actors.tools import notes

LONG_AGO = 1_700_000_000_000


class OldBook:
    """Files as wryme writes them: one for each row, and an index whose lists may be null."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "stream").mkdir(parents=True)

    def add(self, first, *texts):
        for id, text in enumerate(texts, first):
            role = "assistant" if id % 2 else "user"
            row = {"row_id": id, "role": role, "content": text, "ts": LONG_AGO + id}
            self._write(f"stream/{id + 1:04}.parquet", [row])

    def index(self, *pages, time="last_inked"):
        blank = dict.fromkeys(["tags", "people", "facts", "plans", "open", "spans"])
        self._write("index.parquet", [{**blank, time: LONG_AGO, **page} for page in pages])

    def files(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

    def _write(self, name, records):
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), self.folder / name)


@pytest.fixture
def old(temporary_home):
    made = OldBook(temporary_home / ".config/wryme/book")
    made.add(0, "roses", "prune them", "fence", "paint it", "堆肥 compost", "turn it")
    made.index(
        {"topic": "Garden", "facts": "clay, shade", "spans": "0:2,4:6"},
        {"topic": "Fence", "spans": "2:4"},
        {"topic": " ", "spans": "0:1"},
    )
    return made


@pytest.fixture
def book(quick, store):
    async def run(*arguments):
        ran = await quick("--store", store, "book", *arguments)
        assert (ran.status, ran.err) == (0, "")
        return ran.out

    return run


async def test_pages_come_in_with_their_threads_and_times_and_the_files_are_unchanged(
    old, book, store
):
    before = old.files()
    assert "6 of 6 rows and 2 of 2 pages" in await book("import")
    assert old.files() == before
    async with inspect_store(store) as supervisor:
        page = await (await supervisor.find("main")).book.read("garden")
    inked = datetime.datetime.fromtimestamp(LONG_AGO / 1000, datetime.UTC)
    assert page == Page("Garden", facts=["clay", "shade"], inked=inked)
    thread = "user: roses\nassistant: prune them\nuser: 堆肥 compost\nassistant: turn it\n"
    assert (await book("show", "garden")).endswith(f"Facts: clay; shade\n\n{thread}")
    assert [row.split()[0] for row in (await book("find", "堆肥")).splitlines()[1:]] == ["Garden"]
    assert len((await book()).splitlines()) == 3


async def test_a_repeat_adds_nothing_and_brings_no_deleted_page_back(old, book):
    await book("import")
    shown = await book("show", "garden")
    await book("delete", "FENCE")
    assert "0 of 6 rows and 0 of 2 pages" in await book("import")
    assert await book("show", "garden") == shown
    assert "Fence" not in await book("list")


async def test_a_grown_book_adds_what_is_new_and_keeps_what_was_inked_here(old, book, start):
    await book("import")
    async with start() as supervisor:
        await (await supervisor.find("main")).book.write(Page("garden", facts=["from here"]))
    old.add(6, "mulch", "spread it")
    later = {"last_inked": LONG_AGO + 9, "facts": "from there"}
    old.index({"topic": "Garden", "spans": "0:2,4:8", **later}, {"topic": "Fence", **later})
    assert "2 of 8 rows" in await book("import")
    garden = await book("show", "garden")
    assert "Facts: from here\n" in garden
    assert (garden.count("compost"), garden.count("mulch")) == (1, 1)
    assert "Facts: from there" in await book("show", "fence")


async def test_an_old_book_with_gaps_twin_topics_and_a_long_page_comes_in_whole(tmp_path, book):
    old = OldBook(tmp_path / "elsewhere")
    old.add(10, "ten\0", None)
    old.add(20, "twenty")
    twins = {"topic": "a", "spans": "0:11"}, {"topic": "A", "spans": "20:99", "facts": "x" * 9_000}
    old.index(*twins, time="updated_at")
    await book("import", old.folder, "--window", "w")
    assert (await book("show", "a")).endswith(f"{'x' * 9_000}\n\nuser: ten\ufffd\nuser: twenty\n")


async def test_prune_spares_the_archive_that_holds_the_threads(old, book, start):
    await book("import")
    async with start() as supervisor:
        await supervisor.prune(idle_for=0)
        assert [one.name[:8] for one in await supervisor.windows()] == ["archive-"]


async def test_no_note_can_wake_the_archive(old, book, start, fake):
    await book("import")
    async with start(notes()) as supervisor:
        archive = (await supervisor.windows())[-1]
        fake.script(Call("send_note", {"to": archive.name, "text": "wake up"}))
        await (await supervisor.find("main")).ask("try")
    assert archive.entries == 6
    assert "no other window" in fake.requests[-1].lines[-1][1]


async def test_a_damaged_file_is_named_and_nothing_is_imported(old, quick, store):
    (old.folder / "stream/0003.parquet").write_bytes(b"PAR1")
    ran = await quick("book", "import", "--store", store)
    assert ran.status == 1
    assert "0003.parquet cannot be read" in ran.err
    assert not store.exists()


async def test_rows_that_changed_since_the_last_import_are_refused(old, book, quick, store):
    await book("import")
    (old.folder / "stream/0003.parquet").unlink()
    ran = await quick("book", "import", "--store", store)
    assert ran.status == 1
    assert "differ from those imported before" in ran.err
