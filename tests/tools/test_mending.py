"""A model's slips that have one reading are mended, for every kind of tool, and no others are."""

import dataclasses
import datetime
import json
from typing import Literal

import pydantic
import pytest

from tests.fixtures import until
from wryme_actors import ApprovalNeeded, ToolError, tool
from wryme_actors.testing import Call
from wryme_actors.tools.toolbox import meant_name
from wryme_actors.wire import loose


def shop(
    items: list[str],
    count: int = 1,
    cold: bool = False,
    size: Literal["small", "large"] = "small",
    prices: dict[str, float] = {},  # noqa: B006
    note: str | None = "none",
): ...


class Order(pydantic.BaseModel):
    items: list[str]
    count: int = 1
    cold: bool = False
    size: Literal["small", "large"] = "small"
    prices: dict[str, float] = {}
    note: str | None = "none"


DEFAULTS = Order(items=["oats"]).model_dump()


def nested(order: Order): ...


@pytest.fixture(params=["hints", "schema", "pydantic"])
def parse(request):
    """What the function would see, given these arguments besides a list of items."""

    def parsed(given):
        given = {"items": ["oats"]} | given
        if request.param == "pydantic":
            return tool(nested)._parse(json.dumps({"order": given}))["order"].model_dump()
        options = {"schema": Order.model_json_schema()} if request.param == "schema" else {}
        return DEFAULTS | tool(shop, **options)._parse(json.dumps(given))

    return parsed


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"count": None, "size": None, "prices": None}, {}),
        ({"count": "null"}, {}),
        ({"items": '["oats"]'}, {}),
        ({"items": json.dumps('["oats"]')}, {}),
        ({"prices": '{"oats": "2.5"}'}, {"prices": {"oats": 2.5}}),
        ({"count": "3", "cold": "True"}, {"count": 3, "cold": True}),
        ({"size": " Large"}, {"size": "large"}),
        ({"note": None}, {"note": None}),
        ({"note": '["text"]', "count": None}, {"note": '["text"]'}),
        ({"note": "null", "count": None}, {"note": "null"}),
    ],
)
def test_a_slip_with_one_reading_is_mended(parse, given, meant):
    assert parse(given) == DEFAULTS | meant


@pytest.mark.parametrize(
    "given",
    [{"items": None}, {"items": "oats, milk"}, {"items": "[1"}, {"count": 1.5}, {"size": "big"}],
)
def test_any_other_slip_is_an_error_that_names_the_argument(parse, given):
    with pytest.raises(ToolError, match=next(iter(given))):
        parse(given)


def test_arguments_in_an_envelope_or_encoded_twice_are_taken_out():
    assert tool(shop)._parse('{"arguments": {"items": []}}')["items"] == []
    assert loose.arguments(json.dumps('{"items": []}')) == ('{"items": []}', True)


@pytest.mark.parametrize(
    "called",
    ["functions.get_weather", "functions.get_weather:0", "getWeather", "get_weather<|channel|>x"],
)
def test_a_nearly_right_name_means_its_tool(called):
    assert meant_name(called, ["get_weather", "weather"]) == "get_weather"


@pytest.mark.parametrize("called", ["GetWeather", "other.get_weather", "get_wether", "tool_a"])
def test_a_name_that_is_right_or_in_doubt_stays(called):
    assert meant_name(called, ["get_weather", "get-weather", "tool_a", "a"]) == called


async def test_a_call_under_a_namespace_runs_and_still_needs_its_approval(start, fake, kind):
    @tool(needs_approval=True)
    def get_weather() -> str:
        return "rain"

    fake.script(Call("functions.get_weather", {}))
    async with start(get_weather, shop=kind) as supervisor, supervisor.watch() as events:
        window = await supervisor.window("w")
        turn = await window.say("well?")
        await window.approve((await until(events, ApprovalNeeded, name="get_weather")).call_id)
        await turn.wait()
    assert fake.requests[-1].lines[-1] == ("result", "rain")


class Tree(pydantic.BaseModel, strict=True):
    planted: datetime.date
    shoots: "list[Tree]" = []


class Wood(pydantic.BaseModel):
    trees: list[Tree]
    acres: int = pydantic.Field(1, gt=0)


@dataclasses.dataclass
class Estate:
    wood: Wood | None


OAK = Tree(planted=datetime.date(2030, 1, 2))
OAK_JSON = {"planted": "2030-01-02", "shoots": None}


def test_pydantic_models_are_parameters_and_do_their_own_checking():
    @tool
    def plant(wood: Wood, tree: Tree = OAK, spare: Tree | None = None): ...

    wood = plant._declaration["parameters"]["properties"]["wood"]
    assert wood["properties"]["trees"]["items"]["required"] == ["planted"]
    parsed = plant._parse(json.dumps({"wood": {"trees": [OAK_JSON]}, "spare": None}))
    assert parsed == {"wood": Wood(trees=[OAK]), "tree": OAK, "spare": None}
    with pytest.raises(ToolError, match="greater than 0"):
        plant._parse('{"wood": {"trees": [], "acres": 0}}')


@pytest.mark.parametrize(
    ("into", "answer", "value"),
    [
        (list[str], {"answer": ["a"]}, ["a"]),
        (list[str], ["a"], ["a"]),
        (int, {"answer": "3"}, 3),
        (dict[str, int], {"answer": 1}, {"answer": 1}),
        (Tree, OAK_JSON, OAK),
        (list[Tree], {"answer": [OAK_JSON]}, [OAK]),
        (Estate, {"wood": '{"trees": []}'}, Estate(Wood(trees=[]))),
    ],
)
async def test_any_answer_is_asked_for_as_an_object(start, fake, into, answer, value):
    fake.script(json.dumps(answer))
    async with start(shop={"protocol": "responses"}) as supervisor:
        assert await (await supervisor.window("w")).ask("well?", into=into) == value
    assert fake.requests[0].json["text"]["format"]["schema"]["type"] == "object"


async def test_an_answer_is_checked_against_more_than_the_shop_was_sent(start, fake):
    fake.script('{"trees": [], "acres": 0}', '{"trees": [], "acres": 2}')
    async with start() as supervisor:
        assert (await (await supervisor.window("w")).ask("well?", into=Wood)).acres == 2
    assert b'"exclusiveMinimum"' not in fake.requests[0].body
    assert "greater than 0" in fake.requests[1].lines[-1][1]
