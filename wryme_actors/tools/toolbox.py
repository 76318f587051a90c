"""A supervisor's tools, and those of them that one window's model is told about."""

from collections.abc import Collection, Iterable
from typing import Any

from wryme_actors.config.roster import pick
from wryme_actors.errors import ConfigError
from wryme_actors.history.replay import INBOX
from wryme_actors.tools.definition import Tool
from wryme_actors.tools.job_tool import job_tool


async def _nothing_new(**ignored: object) -> str:
    return "Nothing new. Deliveries come by themselves, so there is no need to check."


# Models imitate the calls that they see, so the one that brings deliveries must be real.
_INBOX = Tool(
    name=INBOX,
    description=(
        "Brings what arrives for you while you work: job results, notes, reminders and events."
        " It is called for you, so you never need to call it."
    ),
    parameters={"type": "object", "properties": {}},
    function=_nothing_new,
    safe_to_rerun=True,
    parse=lambda arguments: {},
    contexts=(),
)


class Toolbox:
    def __init__(self, tools: Iterable[Tool]) -> None:
        given = list(tools)
        self._job = [job_tool()] if any(tool._starts_jobs for tool in given) else []
        self._all: dict[str, Tool] = {}
        for tool in [*given, *self._job, _INBOX]:
            if self._all.setdefault(tool.name, tool) is not tool:
                built_in = "" if tool in given else ", and one of them is built in"
                raise ConfigError(f"two tools are named {tool.name!r}{built_in}")

    def names(self, chosen: Iterable[object]) -> list[str]:
        """Of tools, given by name or as `open_supervisor` takes them. Each must be one of ours."""
        found = []
        for one in chosen:
            if isinstance(one, Iterable) and not isinstance(one, str):
                found += self.names(one)
            else:
                name = one.name if isinstance(one, Tool) else getattr(one, "__name__", str(one))
                found.append(pick("tool", name, self._all).name)
        return found

    def select(self, names: Collection[str] | None) -> dict[str, Tool]:
        """In a fixed order, with the built-in tools that the chosen ones need."""
        chosen = [tool for tool in self._all.values() if names is None or tool.name in names]
        if any(tool._starts_jobs for tool in chosen):
            chosen += self._job
        return {tool.name: tool for tool in chosen if tool is not _INBOX} | {INBOX: _INBOX}


def declare(tools: dict[str, Tool], has_delivery: bool) -> list[dict[str, Any]]:
    if len(tools) == 1 and not has_delivery:
        return []
    return [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        for tool in tools.values()
    ]
