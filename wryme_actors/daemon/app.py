"""The ASGI application: check the token, read the request, run its route, write the answer."""

import contextlib
import json
import secrets
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl

import msgspec
import trio
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocketClose

from wryme_actors import Refused, Supervisor, WrymeError
from wryme_actors.daemon import routes, shapes, streams
from wryme_actors.daemon.table import HEADERS, STATUSES, Problem, Route, Stream

_ESCAPED = len(r"\u0000")  # the most bytes of JSON for one byte of text
_OTHER_FIELDS = 64 * 1024


class Rejected(Refused):
    """A refusal that HTTP has a status of its own for."""

    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers


class App:
    def __init__(self, supervisor: Supervisor, token: str) -> None:
        self._supervisor = supervisor
        self._token = token.encode()
        limits = supervisor.limits
        self._most = _ESCAPED * limits.message_bytes + limits.image_bytes + _OTHER_FIELDS

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await WebSocketClose()(scope, receive, send)
        request, wanted = Request(scope, receive), trio.CancelScope()
        async with trio.open_nursery() as nursery:
            response = None
            try:
                self._check_token(request)
                route = _route(request)
                arguments = _arguments(route, request, await self._body(request))
            except Refused as error:
                response = _problem(error)
            except ClientDisconnect:
                return None
            nursery.start_soon(_await_hangup, receive, wanted)
            with wanted:
                response = response or await self._answer(route, arguments, send)
            if response:
                await response(scope, receive, send)
            elif not wanted.cancel_called:
                await send({"type": "http.response.body"})
            nursery.cancel_scope.cancel()
        return None

    def _check_token(self, request: Request) -> None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        right = secrets.compare_digest(token.strip().encode(), self._token)
        if not (right and scheme.lower() == "bearer"):
            message = "send the daemon's token in the header 'Authorization: Bearer TOKEN'"
            raise Rejected(401, message, {"WWW-Authenticate": "Bearer"})

    async def _body(self, request: Request) -> bytearray:
        body = bytearray()
        if int(request.headers.get("content-length", 0)) <= self._most:
            async with contextlib.aclosing(request.stream()) as chunks:
                async for chunk in chunks:
                    body += chunk
                    if len(body) > self._most:
                        break
                else:
                    return body
        limits = "Limits.message_bytes and Limits.image_bytes"
        raise Rejected(413, f"the body has over {self._most} bytes, which follows from {limits}")

    async def _answer(self, route: Route, arguments: dict[str, Any], send: Send) -> Response | None:
        """The response, or None if a stream has been sent and only its end is left."""
        begun = False

        async def emit(data: bytes) -> None:
            nonlocal begun
            if not begun:
                begun = True
                headers = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-store")]
                await send({"type": "http.response.start", "status": 200, "headers": headers})
            await send({"type": "http.response.body", "body": data, "more_body": True})

        try:
            subject: object = self._supervisor
            if route.on_window:
                subject = await routes.existing(self._supervisor, arguments.pop("window"))
            result = await route.handler(subject, **arguments)
            if isinstance(result, Stream):
                await result.run(emit)
                return None
        except WrymeError as error:
            if not begun:
                return _problem(error)
            await emit(streams.frame(Problem.of(error)))
            return None
        if route.returns is None:
            return Response(status_code=204)
        content = result if route.returns is str else shapes.encode(result) + b"\n"
        return Response(content, media_type=route.media_type)


async def _await_hangup(receive: Receive, wanted: trio.CancelScope) -> None:
    """This also discards the rest of a refused body, which would block Hypercorn for good."""
    while (await receive())["type"] != "http.disconnect":
        pass
    wanted.cancel()


def _route(request: Request) -> Route:
    path = request.scope["path"]
    methods = {route.method: route for route in routes.ROUTES if route.path == path}
    if not methods:
        raise Rejected(404, f"there is no route {path!r}; see /openapi.json")
    if request.method not in methods:
        allowed = ", ".join(methods)
        raise Rejected(405, f"{path} takes {allowed}, not {request.method}", {"Allow": allowed})
    return methods[request.method]


def _arguments(route: Route, request: Request, body: bytearray) -> dict[str, Any]:
    headers = [HEADERS[name] for name in route.parameters["header"].__struct_fields__]
    readers: dict[str, Callable[[], object]] = {
        "query": lambda: _query(request.scope["query_string"]),
        "header": lambda: {key: request.headers[key] for key in headers if key in request.headers},
        "body": lambda: _json(body),
    }
    arguments: dict[str, Any] = {}
    for place, read in readers.items():
        try:
            arguments |= shapes.load(read(), route.parameters[place], strict=place == "body")
        except (ValueError, msgspec.ValidationError, RecursionError) as error:
            raise Refused(f"the {place} is malformed: {error}") from None
    return arguments


def _query(query: bytes) -> dict[str, str]:
    # Starlette's reading replaces what is not UTF-8, and two names would become one.
    return _unique(parse_qsl(query.decode(), keep_blank_values=True, errors="surrogatepass"))


def _json(body: bytearray) -> Any:
    try:
        return json.loads(body or "{}", object_pairs_hook=_unique)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON ({error})") from None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {}
    for name, value in pairs:
        if name in found:
            raise ValueError(f"{name!r} is given twice")
        found[name] = value
    return found


def _problem(error: WrymeError) -> Response:
    problem = Problem.of(error)
    if isinstance(error, Rejected):
        status, headers = error.status, error.headers
    else:
        status, headers = STATUSES.get(type(problem.exception()), 503), None
    return Response(shapes.encode(problem) + b"\n", status, headers, "application/json")
