"""An MCP server made with the official SDK. With a listening socket's number, it serves HTTP."""

import os
import socket
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import anyio
import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field
from starlette.responses import Response

TOKEN = "Bearer the-servers-token"
server = MCPServer("test", log_level="ERROR")


@server.tool()
def pid() -> int:
    return os.getpid()


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def refuse() -> str:
    raise ToolError("not today")


@server.tool()
def picture() -> list:
    return ["A cat:", Image(data=b"cat", format="png")]


@server.tool()
def die() -> str:
    os._exit(1)


@server.tool()
def environment() -> str:
    return " ".join(f"{name}={value}" for name, value in os.environ.items())


@server.tool()
def authorization(context: Context) -> str:
    return context.request_context.request.headers["authorization"]


@server.tool()
def spawn() -> int:
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    return subprocess.Popen(["sleep", "600"], start_new_session=True, **quiet).pid


@server.tool()
async def hang(folder: str) -> str:
    try:
        Path(folder, "began").touch()
        await anyio.sleep_forever()
    finally:
        Path(folder, "cancelled").touch()


@server.tool()
def invalid(word: Annotated[str, Field(json_schema_extra={"type": "nonsense"})]) -> str:
    return word


def add_named(name):
    server.add_tool(lambda: name, name=name)


for name in ["odd.name", "odd_name", "with.dot", "long" * 20]:
    add_named(name)


def over_http(listening: socket.socket, with_sessions: bool) -> None:
    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        headers, answer = dict(scope.get("headers", ())), app
        if scope["type"] == "http" and headers.get(b"authorization") != TOKEN.encode():
            answer = Response(status_code=401)
        elif with_sessions and headers.get(b"mcp-method") == b"server/discover":
            answer = Response(status_code=400)  # as a server of the older protocol does
        await answer(scope, receive, send)

    uvicorn.Server(uvicorn.Config(guarded, log_level="error")).run([listening])


if sys.argv[1:]:
    over_http(socket.socket(fileno=int(sys.argv[1])), "sessions" in sys.argv)
else:
    server.run()
