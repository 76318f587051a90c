import httpx
import pytest
import trio

from tests.fixtures import starter
from wryme_actors.daemon import serve
from wryme_actors.daemon.address import Files


async def test_tokens_are_managed_with_and_without_a_daemon(quick, spawn, config, store):
    async def token(*arguments):
        return await quick("--store", store, "token", *arguments)

    async def status(made):
        headers = {"Authorization": f"Bearer {made.out.strip()}"}
        async with httpx.AsyncClient(trust_env=False, verify=False) as http:
            return (await http.get(f"{Files.of(store).find()}/grant", headers=headers)).status_code

    before = await token("create", "acme", "--prefix", "acme/", "--rights", "Read, approve")
    async with spawn("--store", store, "serve", "--port", 0) as daemon:
        await daemon.prints("Serving on")
        during = await token("create", "bot", "--prefix", "bot", "--tool", "weather")
        assert (before.err, "also reaches 'bot2'" in during.err) == ("", True)
        assert [await status(before), await status(during)] == [200, 200]
        assert [row.split()[:4] for row in (await token("list")).out.splitlines()[1:]] == [
            ["acme", "'acme/'", "read,approve", "-"],
            ["bot", "'bot'", "read,say", "weather"],
        ]
        assert (await token("revoke", "acme")).out == "Revoked.\n"
        assert [await status(before), await status(during)] == [401, 200]
    (config / "shops.toml").write_text("not TOML")
    assert (await token("revoke", "bot")).status == 0
    assert "no token named 'bot'" in (await token("revoke", "bot")).err
    assert "no right 'write'" in (await token("create", "x", "--rights", "write")).err
    assert len((await token("list")).out.splitlines()) == 1


@pytest.mark.postgres
async def test_a_token_revoked_from_afar_ends_its_stream_on_a_node(quick, postgres, fake):
    async def node(task_status):
        async with starter(fake, store)(revocation_delay=0.05) as supervisor:
            # It is announced nowhere, so the command cannot find it, as on another machine.
            await serve(
                supervisor, store=":memory:", port=0, ready=lambda url, _: task_status.started(url)
            )

    store = postgres.fresh()
    async with trio.open_nursery() as nursery, httpx.AsyncClient(trust_env=False) as http:
        url = await nursery.start(node)
        made = await quick("--store", store, "token", "create", "bot")
        headers = {"Authorization": f"Bearer {made.out.strip()}"}
        async with http.stream("GET", f"{url}/events", headers=headers, timeout=None) as stream:
            assert (await quick("--store", store, "token", "revoke", "bot")).status == 0
            assert b"the token was revoked" in await stream.aread()
        nursery.cancel_scope.cancel()
