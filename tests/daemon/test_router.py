"""Routing, and what is mounted beside the API."""

import functools

from starlette.responses import PlainTextResponse
from starlette.routing import Mount

from wryme_actors.daemon import app


async def test_a_wrong_path_or_method_is_a_problem_that_names_it(daemon):
    async with daemon() as d:
        for path, decoded in [("/health/", "/health/"), ("/", "/"), ("/a%0Ab", "/a\nb")]:
            answer = await d.http.get(path)
            message = f"there is no route {decoded!r}; see /openapi.json"
            assert answer.status_code == 404
            assert answer.json() == {"error": "Refused", "message": message}
            assert (await d.http.get(path, headers={"Authorization": ""})).status_code == 401
        answer = await d.http.post("/window")
        assert (answer.status_code, answer.headers["Allow"]) == (405, "PUT, GET, DELETE")
        assert answer.json()["message"] == "/window takes PUT, GET, DELETE, not POST"
        assert (await d.http.head("/health")).status_code == 405


async def test_a_mount_beside_the_api_needs_no_token(daemon, monkeypatch):
    beside = [Mount("/open", PlainTextResponse("hello"))]
    build = functools.partial(app.application, beside=beside)
    monkeypatch.setattr(app, "application", lambda *given, **_: build(*given[:2]))
    async with daemon() as d:
        del d.http.headers["Authorization"]
        assert (await d.http.get("/open/door")).text == "hello"
        assert (await d.http.get("/health")).status_code == 401
