"""`wryme export` and `wryme import`."""

import json

import pytest

from tests.fixtures import story
from wryme_actors import inspect_store
from wryme_actors.tools import notes

MESSAGES = [{"role": "user", "content": "é?"}, {"role": "assistant", "content": "oui"}]


async def stored(store, name):
    async with inspect_store(store) as supervisor:
        window = await supervisor.find(name)
        return window and (await window.info(), story(await window.history()))


async def test_a_window_in_use_is_piped_into_another_store(
    quick, wryme, start, fake, store, config, tmp_path
):
    fake.script("é \x9b")
    async with start(notes()) as supervisor:
        window = await supervisor.window("a", station="main", prompt="Hi.", tools=["send_note"])
        await window.ask("hello")
        exported = (await quick("export", "a", "--store", store)).out.encode("ascii")
    (tmp_path / "a.json").write_bytes(exported)
    assert (
        "no station named 'main'" in (await quick("import", "b", "a.json", "--store", "b.db")).err
    )
    ran = await wryme("import", "b", "--station", "pirate", "--store", "b.db", stdin=exported)
    assert (ran.err, ran.out) == ("", "Imported window b, with 2 entries in 1 turns.\n")
    info, history = await stored(tmp_path / "b.db", "b")
    assert (info.station, info.prompt, info.tools) == ("pirate", "Hi.", ("send_note",))
    assert history == [("Message", "hello"), ("Step", "é \x9b")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_messages_read_the_same_however_they_were_saved(quick, store, tmp_path, encoding):
    text = json.dumps(MESSAGES, indent=1, ensure_ascii=False).replace("\n", " \r\n")
    (tmp_path / "in.json").write_bytes(f"\r\n{text}\r\n".encode(encoding))
    assert (await quick("import", "b", "in.json", "--store", store)).status == 0
    info, history = await stored(store, "b")
    assert (info.circle, history) == ("chat", [("Message", "é?"), ("Step", "oui")])


@pytest.mark.parametrize(
    ("content", "more", "words"),
    [
        (b'[\n{"role": }]', [], "line 2"),
        (b"", [], "not one JSON value"),
        (b"[" * 100_000, [], "not one JSON value"),
        ('["é"]'.encode("cp1252"), [], "save it as UTF-8"),
        (b'[{"role": "wizard"}]', [], "wizard"),
        (b"[]", ["--station", "nope"], "no station named 'nope'"),
    ],
    ids=range(6),
)
async def test_a_bad_import_names_its_fault_and_stores_nothing(
    quick, start, store, tmp_path, content, more, words
):
    async with start():
        (tmp_path / "in.json").write_bytes(content)
    ran = await quick("import", "b", "in.json", "--store", store, *more)
    assert (ran.status, ran.err.count("\n"), words in ran.err) == (1, 1, True), ran.err
    assert await stored(store, "b") is None


async def test_an_import_goes_through_the_daemon_that_serves_the_store(
    quick, spawn, store, tmp_path
):
    (tmp_path / "in.json").write_text(json.dumps({"messages": MESSAGES}))
    async with spawn("serve", "--port", 0, "--store", store) as daemon:
        await daemon.prints("Serving")
        assert (await quick("import", "b", "in.json", "--store", store)).status == 0
        assert "already" in (await quick("import", "b", "in.json", "--store", store)).err
    assert len((await stored(store, "b"))[1]) == 2
