import json
import re
import stat
import sys
from importlib.metadata import version

import pytest
import trio

from tests.fixtures import until
from wryme_actors import ApprovalNeeded, inspect_store, load_config, tool
from wryme_actors.testing import Call, Fail, Finish, Think, open_shop


@tool(needs_approval=True)
def launch() -> str:
    """Launch it."""
    return "launched"


async def test_a_store_in_use_can_be_looked_into_and_backed_up(quick, start, fake, store, tmp_path):
    said = "two\nlines \x1b[2J\x9b"
    fake.script([Think("hmm"), said, Finish(input_tokens=70, output_tokens=5, cached_tokens=64)])
    async with start(launch) as supervisor:
        alice, bob = await supervisor.window("alice"), await supervisor.window("bob\x1b")
        await alice.ask("hello")
        await alice.deliver("stand up", cron="0 9 * * *")
        fake.script(Call("launch"))
        async with bob.watch() as events:
            await bob.say("go")
            await until(events, ApprovalNeeded)

        async def rows(*arguments):
            ran = await quick(*arguments, "--store", store)
            assert (ran.status, ran.err) == (0, "")
            assert not {"\x1b", "\x9b"} & set(ran.out)
            return [" ".join(row.split()) for row in ran.out.splitlines()]

        assert (await rows("windows"))[1:] == [
            "alice - - 1 2 1 idle",
            "bob␛ - - 1 2 0 waiting: a call needs approval",
        ]
        user, thought, assistant, more = await rows("history", "alice")
        assert [row[17:] for row in (user, thought, assistant)] == [
            "user: hello",
            "thought: hmm",
            "assistant: two",
        ]
        assert more == "lines ␛[2J\ufffd"
        entries = json.loads("".join(await rows("--window", "alice", "history", "--json")))
        assert [(e["kind"], e["text"]) for e in entries] == [("Message", "hello"), ("Step", said)]
        assert await rows("history", "alice", "--json", "--last", 0) == ["[", "]"]
        _, timer, approval = await rows("queue")
        assert timer.endswith("09:00 (0 9 * * *) stand up")
        assert approval.endswith("approval now launch {}")
        assert (await rows("usage", "alice"))[-1] == "total 70 5 64 0"
        assert (await rows("usage", "--day", "2001-01-01"))[1:] == ["total 0 0 0 0"]
        await rows("backup", "copy.db")
    async with inspect_store(tmp_path / "copy.db") as copy:
        assert len(await copy.windows()) == 2


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("windows --store nothing.db", 1, "there is no store at nothing.db"),
        ("book delete x --store nothing.db", 1, "there is no store at nothing.db"),
        ("history nobody", 1, "no window named 'nobody'"),
        ("backup store.db", 1, "cannot back up"),
        ("book", 1, "--window NAME"),
        ("doctor --config nowhere", 1, "nowhere is not a folder"),
        ("doctor --url localhost:80", 1, "url must be an address"),
        ("doctor --protocol grpc", 1, "one of responses, chat-completions"),
        ("serve --app tools", 1, "module:name"),
        ("serve --app json:nothing", 1, "no attribute 'nothing'"),
        ("windows --store ~typo.db", 2, "no user's home"),
        ("init --config ~typo/wryme", 2, "no user's home"),
        ("backup ~typo.db", 2, "no user's home"),
        ("store copy ~typo.db postgresql://", 2, "no user's home"),
        ("histroy", 2, "history"),
        ("-p show history", 2, "quotes"),
        ("chat", 2, "needs a terminal"),
    ],
)
async def test_a_mistake_is_one_line_that_names_the_cause(
    quick, start, store, tmp_path, arguments, status, words
):
    async with start():
        ran = await quick("--store", store, *arguments.split())
    assert (ran.status, ran.out, ran.err.count("\n")) == (status, "", 1)
    assert words in ran.err
    assert not (tmp_path / "nothing.db").exists()


async def test_the_version_is_the_distribution_s(quick):
    assert (await quick("--version")).out == f"wryme-actors {version('wryme-actors')}\n"


async def test_a_missing_extra_is_named_with_its_install_command(quick, monkeypatch):
    monkeypatch.delitem(sys.modules, "wryme_actors.cli.parquet", raising=False)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    ran = await quick("book", "import")
    assert ran.status == 1
    assert "extra 'import': pip install 'pyarrow>=" in ran.err


async def test_starter_files_work_and_never_replace_a_file(quick, tmp_path):
    folder = tmp_path / "new/config"
    assert (await quick("init", "--config", folder)).status == 0
    config = load_config(folder)
    assert (config.warnings, config.stations[0].prod) == ((), "delivery")
    assert stat.S_IMODE((folder / "shops.toml").stat().st_mode) == 0o600
    assert (await quick("--config", folder, "doctor")).status == 0

    (folder / "shops.toml").write_text("# mine")
    assert "Kept" in (await quick("init", "--config", folder)).out
    assert (folder / "shops.toml").read_text() == "# mine"


async def test_each_shop_that_init_suggests_is_valid_once_uncommented(quick, tmp_path):
    await quick("init", "--config", tmp_path)
    path = tmp_path / "shops.toml"
    path.write_text(re.sub(r"(?m)^# (?=\[\[|\w+ = )", "", path.read_text()))
    config = load_config(tmp_path)
    protocols = {shop.name: shop.protocol for shop in config.shops}
    assert protocols.keys() >= {"openai", "anthropic", "azure", "gemini", "openrouter", "ollama"}
    assert protocols["anthropic"] == "anthropic"
    assert all("key_env" in warning for warning in config.warnings)


async def test_the_doctor_reads_every_page_of_an_anthropic_shops_models(quick, config):
    async with open_shop(models=[f"claude {n}&" for n in range(45)]) as paged:
        shop = f'[[shop]]\nname = "a"\nurl = "{paged.url}"\nprotocol = "anthropic"\n'
        (config / "shops.toml").write_text(shop)
        (config / "stations.toml").write_text('[[station]]\nname = "c"\nmodel = "claude 44&"\n')
        ran = await quick("doctor")
    assert (ran.status, "models listed: 45" in ran.out) == (0, True)


async def test_the_doctor_passes_good_files_and_spends_no_tokens(quick, config, fake):
    ran = await quick("doctor")
    assert (ran.status, ran.err, fake.requests) == (0, "", [])
    assert "station 'pirate' uses scripted at shop 'fake'" in ran.out


@pytest.mark.parametrize("listed", ["qwen3:latest", "models/qwen3"])
async def test_the_doctor_finds_a_model_as_routing_does(quick, config, listed):
    async with open_shop(models=[listed]) as local:
        shop = f'[[shop]]\nname = "local"\nurl = "{local.url}"\nmodels = ["qwen3"]\n'
        (config / "shops.toml").write_text(shop)
        (config / "stations.toml").write_text('[[station]]\nname = "q"\nmodel = "qwen3"\n')
        ran = await quick("doctor")
    assert ran.status == 0
    assert f"station 'q' uses {listed} at shop 'local'" in ran.out


async def test_the_doctor_starts_each_mcp_server(quick, config, pytestconfig):
    good = [sys.executable, str(pytestconfig.rootpath / "tests/tools/mcp_server.py")]
    (config / "mcp.toml").write_text(
        '[[server]]\nname = "bad"\ncommand = "no-such-program"\n'
        f'[[server]]\nname = "good"\ncommand = {json.dumps(good)}\n'
    )
    ran = await quick("doctor")
    assert ran.status == 1
    assert "FIX  MCP server 'bad': [Errno 2] No such file" in ran.out
    assert "ok   MCP server 'good' answers; tools offered: " in ran.out


async def test_a_store_in_use_is_refused_with_the_way_to_share_it(wryme, start, store):
    async with start():
        ran = await wryme("--store", store, "--window", "w", "-p", "hi")
    assert ran.status == 1
    assert "in use" in ran.err and "wryme serve" in ran.err


async def test_text_that_the_locale_lacks_is_replaced(wryme, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "latin-1")
    ran = await wryme("-p", "a 猫")
    assert (ran.status, ran.err) == (0, "")
    assert '"a ?"' in ran.out


async def test_the_doctor_names_a_misspelt_model_and_a_station_that_is_gone(
    quick, config, start, store
):
    async with start() as supervisor:
        await supervisor.window("w", station="main")
    ran = await quick("doctor", "--model", "scriptd", "--store", store)
    assert ran.status == 1
    assert "lists 'scriptd'; the nearest are scripted" in ran.out
    assert "window 'w' has the station 'main', which the files lack" in ran.out


@pytest.mark.parametrize(
    ("head", "advice"),
    [
        (b"401 No", "refuses its key"),
        (b"404 No", "ends in /v1"),
        (b"200 OK", "ends in /v1"),
        (None, "the connection broke"),
    ],
)
async def test_the_doctor_says_what_to_fix_at_a_shop(quick, nursery, monkeypatch, head, advice):
    async def answer(stream):
        await stream.receive_some()
        if head:
            await stream.send_all(b"HTTP/1.1 %s\r\ncontent-length: 6\r\n\r\n<html>" % head)

    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    await nursery.start(trio.serve_listeners, answer, listeners)
    monkeypatch.setenv("WME_KEY", "sk-secret")
    port = listeners[0].socket.getsockname()[1]
    ran = await quick("doctor", "--url", f"http://127.0.0.1:{port}/v1?token=sk-other")
    assert ran.status == 1
    assert advice in ran.out
    assert "sk-" not in ran.out + ran.err


async def test_what_is_withheld_is_listed_and_restored(quick, start, fake, store, config):
    fake.default = lambda request: Fail(400, "zxcv") if b"POISON" in request.body else "ok"
    async with start() as supervisor:
        await (await (await supervisor.window("w")).say("POISON")).wait()
    command = "withheld", "w", "--store", store
    assert "zxcv" in (await quick(*command)).out
    assert [(await quick(*command, "--restore", 1)).status for _ in range(2)] == [0, 1]
    assert "zxcv" not in (await quick(*command)).out
