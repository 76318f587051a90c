"""The daemon as browsers, load balancers and nginx meet it."""

import shutil
import socket

import httpx
import pytest
import trio

from wryme_actors import ConfigError
from wryme_actors.daemon import serve
from wryme_actors.testing import Stall

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
# Buffering is on, as it is by default, and so is compression, which holds back more.
NGINX_CONF = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
  uwsgi_temp_path tmp; scgi_temp_path tmp;
  gzip on; gzip_types *;
  server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {url}; }} }}
}}
"""


def stranger(url):
    return httpx.AsyncClient(base_url=url, timeout=None, trust_env=False, verify=False)


async def test_the_probes_need_no_token_and_tell_nothing(start, store, serving):
    async with trio.open_nursery() as nursery:
        stop, stopped = trio.Event(), trio.Event()

        async def run(task_status):
            async with start() as supervisor:
                task_status.started(supervisor)
                await stop.wait()
            stopped.set()

        async with serving(await nursery.start(run), store) as (url, _), stranger(url) as http:
            for method in ("GET", "HEAD"):
                for path in ("/livez", "/readyz"):
                    answer = await http.request(method, path)
                    assert (answer.status_code, answer.content) == (200, b"")
            stop.set()
            await stopped.wait()
            assert (await http.get("/livez")).status_code == 200
            assert (await http.head("/readyz")).status_code == 503


@pytest.mark.parametrize("origins", [[], [" HTTPS://App.example:443/ "]])
async def test_only_the_named_origins_may_call_from_a_browser(start, store, serving, origins):
    asking = {"Access-Control-Request-Method": "PUT"}
    asking |= {"Access-Control-Request-Headers": "authorization, idempotency-key"}
    async with start() as local, serving(local, store, origins=origins) as (url, _):
        async with stranger(url) as http:
            for origin in ("https://app.example", "https://other.example"):
                allowed = origin if origins and "app" in origin else None
                preflight = await http.options("/window", headers={"Origin": origin} | asking)
                refusal = await http.get("/windows", headers={"Origin": origin})
                assert (preflight.is_success, refusal.status_code) == (bool(allowed), 401)
                for answer in (preflight, refusal):
                    assert answer.headers.get("Access-Control-Allow-Origin") == allowed
                    assert "Access-Control-Allow-Credentials" not in answer.headers


@pytest.mark.parametrize("origin", ["app.example", "https://app.example/chat", "null"])
async def test_what_is_no_origin_is_refused(start, store, origin):
    async with start() as local:
        with pytest.raises(ConfigError, match="an origin is like"):
            await serve(local, store=store, port=0, origins=[origin])


@pytest.mark.skipif(not NGINX, reason="needs nginx")
async def test_events_pass_through_nginx_as_they_happen(daemon, fake, tmp_path):
    fake.script(["begun", Stall()])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    async with daemon() as d, trio.open_nursery() as nursery:
        (tmp_path / "nginx.conf").write_text(NGINX_CONF.format(port=port, url=d.url))
        command = [NGINX, "-p", tmp_path, "-e", "stderr", "-c", "nginx.conf"]
        await nursery.start(trio.run_process, command)
        async with stranger(f"http://127.0.0.1:{port}") as http:
            while not await _answers(http):  # noqa: ASYNC110
                await trio.sleep(0.02)  # nginx gives no sign that it is up
            with trio.fail_after(30):
                async with http.stream("GET", "/events", headers=await d.bearer("b")) as stream:
                    await (await d.local.window("a")).say("hi")
                    lines = stream.aiter_lines()
                    while await anext(lines) != "event: Text":
                        pass
        nursery.cancel_scope.cancel()


async def _answers(http):
    try:
        return (await http.head("/readyz")).is_success
    except httpx.ConnectError:
        return False
