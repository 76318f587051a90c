import functools
from pathlib import Path
from typing import Literal

import attrs
import pytest

from wryme_actors import ConfigError, ToolContext, ToolError, tool


@attrs.frozen
class Tree:
    children: "list[Tree]"


def test_a_tool_is_described_by_its_hints_and_docstring():
    @tool
    def book_table(context: ToolContext, size: int, area: Literal["in", "out"] = "in") -> str:
        """Book a table.

        Args:
            size: How many will come.
        """
        return f"{size} {area}"

    assert (book_table.name, book_table.description) == ("book_table", "Book a table.")
    assert book_table.parameters["required"] == ["size"]
    assert book_table.parameters["properties"] == {
        "size": {"type": "integer", "description": "How many will come."},
        "area": {"enum": ["in", "out"], "default": "in"},
    }
    assert book_table(None, 2) == "2 in"


def test_nested_and_recursive_types_are_defined_inside_the_schema():
    @tool
    def prune(tree: Tree, seen: list[int] = [1]) -> None: ...  # noqa: B006

    assert prune.parameters["properties"]["tree"] == {"$ref": "#/$defs/Tree"}
    assert "Tree" in prune.parameters["$defs"]
    assert prune._parse('{"tree": {"children": [{"children": []}]}}') == {
        "tree": Tree([Tree([])]),
        "seen": [1],
    }


def test_a_path_is_given_as_text():
    @tool
    def read(paths: list[Path], base: Path = Path("notes")) -> None: ...

    assert read.parameters["properties"]["base"] == {"type": "string"}
    assert read._parse('{"paths": ["a"]}') == {"paths": [Path("a")], "base": Path("notes")}
    with pytest.raises(ToolError, match=r"paths\[0\]"):
        read._parse('{"paths": [1]}')


def test_what_a_partial_binds_is_neither_shown_to_the_model_nor_open_to_it():
    def search(query: str, token: str) -> None:
        """Search the wiki."""

    made = tool(functools.partial(search, token="secret"))
    assert (made.name, made.description) == ("search", "Search the wiki.")
    assert list(made.parameters["properties"]) == ["query"]
    with pytest.raises(ToolError, match="token"):
        made._parse('{"query": "q", "token": "mine"}')


def test_a_schema_can_stand_in_for_the_hints():
    made = tool(lambda **given: given, name="raw", schema={"properties": {"n": {"minimum": 1}}})
    assert made._parse('{"n": 2}') == {"n": 2}
    with pytest.raises(ToolError, match=r"minimum of 1.*\$\.n"):
        made._parse('{"n": 0}')


def unresolved(x: "Missing"): ...  # noqa: F821
def opaque(x: functools.partial): ...


async def streaming():
    yield "never run"


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (lambda: 1, {}, "a tool's name"),
        (lambda *many: 1, {"name": "t"}, "named parameters"),
        (lambda: 1, {"name": "t", "timeout": 0}, "above 0"),
        (lambda: 1, {"name": "t", "approval": True}, "needs_approval"),
        (lambda: 1, {"name": "t", "schema": {"type": 3}}, "schema is not valid"),
        (lambda: 1, {"name": "t", "timeout": "60"}, "above 0"),
        (streaming, {}, "cannot yield"),
        (lambda: (yield), {"name": "t"}, "cannot yield"),
        (lambda self: 1, {"name": "t"}, "bound method"),
        (unresolved, {}, "Missing"),
        (opaque, {}, "partial.* JSON Schema"),
    ],
)
def test_a_mistake_in_a_tool_is_named_where_it_is_made(function, options, cause):
    with pytest.raises(ConfigError, match=cause):
        tool(function, **options)
