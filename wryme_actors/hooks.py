"""What an application may put around a turn, and how that is run.

A hook has a time limit, and fails closed. Its exception may quote the very text that it was meant
to stop, so only the kind of exception is told, unless it is a `Refused` or a `ToolError`.
"""

import functools
import inspect
import logging
import traceback
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import attrs

from wryme_actors.errors import ConfigError, Refused, ToolError
from wryme_actors.timing import TimeLimit

log = logging.getLogger("wryme_actors")

Run = Callable[[dict[str, Any]], Awaitable[Any]]


@attrs.frozen
class HookContext:
    """The window's name and data, and who spoke last. `before_input` has no `turn` yet."""

    window: str
    data: dict[str, Any] = attrs.field(factory=dict, hash=False)
    turn: int | None = None
    sender: str | None = None


class Hooks:
    """Subclass this, override what you need, and pass an instance to `open_supervisor`."""

    async def before_input(self, context: HookContext, text: str) -> str:
        """Return the text to store of a message or a delivery, or raise `Refused`."""
        return text

    async def before_turn(self, context: HookContext) -> str | None:
        """Return context for the model, which is stored once with the turn."""
        return None

    async def around_call(
        self, context: HookContext, name: str, arguments: dict[str, Any], run: Run
    ) -> Any:
        """Return the call's result. `await run(arguments)` returns or raises as the tool does."""
        return await run(arguments)

    async def after_step(self, context: HookContext, text: str) -> str:
        """Return the model's text as it may be stored and shown."""
        return text


NAMES = ("before_input", "before_turn", "around_call", "after_step")


def overridden(hooks: object) -> dict[str, Callable[..., Any]]:
    """The methods that an application has written, by their names."""
    found = {name: getattr(hooks, name, None) for name in NAMES}
    return {
        name: method
        for name, method in found.items()
        if method and getattr(method, "__func__", None) is not getattr(Hooks, name)
    }


class HookChain:
    """A supervisor's hooks, which run in the order given. Each method raises only `Refused`."""

    def __init__(self, given: Hooks | Iterable[Hooks] = (), timeout: float = 0) -> None:
        self._timeout = timeout
        self._methods: dict[str, list[Callable[..., Any]]] = {}
        for hooks in given if isinstance(given, Iterable) else [given]:
            if isinstance(hooks, type) or not (isinstance(hooks, Hooks) or overridden(hooks)):
                raise ConfigError(f"a hook is an instance of a subclass of Hooks, not {hooks!r}")
            for name, method in overridden(hooks).items():
                self._methods.setdefault(name, []).append(method)

    def has(self, name: str) -> bool:
        return name in self._methods

    async def filter(self, name: str, context: HookContext, text: str) -> str:
        """Pass text through each `before_input`, or each `after_step`."""
        for method in self._methods.get(name, ()):
            text = _text(name, await self._run(name, functools.partial(method, context, text)))
        return text

    async def before_turn(self, context: HookContext) -> str:
        added = []
        for method in self._methods.get("before_turn", ()):
            if (text := await self._run("before_turn", functools.partial(method, context))) is None:
                continue
            added.append(_text("before_turn", text))
        return "\n\n".join(filter(str.strip, added))

    def around(self, context: HookContext, tool: str, run: Run) -> Run:
        """The first hook is the outermost. What the tool raises, and no hook catches, goes on."""
        for method in reversed(self._methods.get("around_call", ())):
            run = functools.partial(self._around, functools.partial(method, context, tool), run)
        return run

    async def _around(self, hook: Callable[..., Any], run: Run, arguments: dict[str, Any]) -> Any:
        limit, raised = TimeLimit(self._timeout), list[Exception]()
        outcome = ", so the call was not run"

        async def inner(given: dict[str, Any]) -> Any:
            nonlocal outcome
            outcome = " after the call had run"
            with limit.paused():
                try:
                    return await run(given)
                except Exception as error:
                    raised.append(error)
                    raise

        def meant(error: Exception) -> bool:
            return isinstance(error, ToolError) or any(error is one for one in raised)

        call = functools.partial(hook, arguments, inner)
        try:
            return await self._run("around_call", call, limit, meant)
        except _Failed as failure:
            raise failure if meant(failure) else _Failed(f"{failure}{outcome}") from None

    async def _run(
        self,
        name: str,
        call: Callable[[], Any],
        limit: TimeLimit | None = None,
        meant: Callable[[Exception], bool] = lambda error: False,
    ) -> Any:
        with (limit or TimeLimit(self._timeout)).scope:
            try:
                value = call()
                return await value if inspect.isawaitable(value) else value
            except Exception as error:
                if isinstance(error, Refused) or meant(error):
                    raise
                failure = _Failed(f"the {name} hook raised {type(error).__name__}")
                log.warning("%s:\n%s", failure, "".join(traceback.format_tb(error.__traceback__)))
                raise failure from None
        raise _Failed(f"the {name} hook took over {self._timeout:g} s (Limits.hook_timeout)")


class _Failed(Refused):
    """A hook broke, or ran out of time."""


def _text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise _Failed(f"the {name} hook returned {type(value).__name__}, and not text")
    return value
