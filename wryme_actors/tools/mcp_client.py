"""What an MCP server offers, made into tools. This imports the SDK, which is slow and an extra."""

import collections
import json
import logging
import re
from collections.abc import Collection
from contextlib import AsyncExitStack
from typing import Any

import trio
from mcp import types

from wryme_actors.config.roster import pick
from wryme_actors.errors import ConfigError, ToolError
from wryme_actors.store.row import digest
from wryme_actors.tools.definition import Options, Tool, tool
from wryme_actors.tools.mcp_link import ServerLink
from wryme_actors.tools.mcp_settings import ServerSettings

log = logging.getLogger("wryme_actors")

_LONGEST_NAME = 64


async def open_tools(server: ServerSettings, stack: AsyncExitStack) -> list[Tool]:
    """Connect until `stack` is closed, which is at once if this fails."""
    nursery = await stack.enter_async_context(trio.open_nursery())
    stack.callback(nursery.cancel_scope.cancel)
    try:
        link = ServerLink(server, nursery)
        return _make_tools(server, link, await link.list_tools())
    except BaseException:
        await stack.aclose()
        raise


def _make_tools(
    server: ServerSettings, link: ServerLink, offered: dict[str, types.Tool]
) -> list[Tool]:
    """The tools are sorted, since a new order would break every window's prompt cache."""
    approval = server.needs_approval
    need_approval = approval if isinstance(approval, tuple) else tuple(offered) if approval else ()
    for name in (*(server.only or ()), *need_approval):
        pick("tool", name, offered, f"MCP server {server.name!r}: ")
    tools = []
    for name, model_name in sorted(_names_for_model(server.name, offered).items()):
        if server.only is not None and name not in server.only:
            continue
        options = Options(
            name=model_name,
            description=offered[name].description or "",
            schema=offered[name].input_schema,
            needs_approval=name in need_approval,
        )
        if server.timeout:
            options["timeout"] = server.timeout
        try:
            tools.append(tool(_tool_function(link, name), **options))
        except ConfigError as error:
            log.warning("MCP server %r: tool %r is left out: %s", server.name, name, error)
    return tools


def _names_for_model(prefix: str, names: Collection[str]) -> dict[str, str]:
    """Map the server's names to ones that shops accept. A long or clashing one gets a hash."""
    plain = {name: re.sub(r"[^A-Za-z0-9_-]", "_", name) for name in names}
    uses = collections.Counter(plain.values())
    model_names = {}
    for name in names:
        model_names[name] = f"{prefix}_{plain[name]}"
        if len(model_names[name]) > _LONGEST_NAME or (
            plain[name] != name and uses[plain[name]] > 1
        ):
            model_names[name] = f"{model_names[name][: _LONGEST_NAME - 9]}_{digest(name)[:8]}"
    return model_names


def _tool_function(link: ServerLink, name: str) -> Any:
    async def call(**arguments: Any) -> str:
        result = await link.call(name, arguments)
        text = "\n".join(map(_block_text, result.content))
        if not text and result.structured_content is not None:
            text = json.dumps(result.structured_content, ensure_ascii=False)
        if result.is_error:
            raise ToolError(link.redact(text))
        return link.redact(text)

    return call


def _block_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink(uri=uri):
            return f"[a link to {uri}]"
    return f"[{block.type} content, which cannot be shown]"
