"""Which shop serves a station that names none."""

import pytest
import trio

from wryme_actors import Limits, Shop, Station, open_supervisor
from wryme_actors.testing import open_shop
from wryme_actors.transport.client import Client
from wryme_actors.transport.routing import Router
from wryme_actors.wire.faults import Fault

QWEN = Station(name="q", model="qwen3")
DOWN = Fault("no connection", passing=True)


@pytest.mark.parametrize("listed", ["qwen3:latest", "models/qwen3"])
@pytest.mark.parametrize("models", [[], ["qwen3"], ["qwen3:latest"]])
async def test_a_model_is_found_under_its_longer_name(fake, listed, models):
    async with open_shop(default="local", models=[listed]) as local:
        shops = [fake.shop(), local.shop(name="local", models=models)]
        async with open_supervisor(store=":memory:", shops=shops, stations=[QWEN]) as supervisor:
            assert (await (await supervisor.window("w")).ask("hi")).text == "local"


@pytest.fixture
def routed(monkeypatch):
    """Where the station goes, when each shop answers a request for its models as given."""
    answers, routers = {}, []

    async def models(client):
        name = next(name for name, one in routers[0].shops.items() if one.client is client)
        if isinstance(answers[name], Fault):
            raise answers[name]
        return answers[name]

    async def route(*, doubted=False, **given):
        answers.update(given)
        if not routers:
            routers.append(Router([Shop(name=name, url="") for name in given], Limits()))
        if doubted:
            routers[0].doubt(QWEN)
        return (await routers[0].route(QWEN)).origin.shop

    monkeypatch.setattr(Client, "models", models)
    return route


async def test_no_shop_is_guessed_while_one_that_may_have_the_model_is_down(routed):
    with pytest.raises(Fault, match="'local' does not answer") as raised:
        await routed(cloud=["qwen3:8b"], local=DOWN)
    assert raised.value.passing
    assert await routed(local=["qwen3:latest"]) == "local"


async def test_a_shop_that_has_no_list_does_not_count_as_down(routed):
    assert await routed(first=[], second=Fault("not found", status=404)) == "first"


async def test_a_shop_keeps_its_station_through_an_outage(routed):
    assert await routed(local=["qwen3"], cloud=["qwen3"]) == "local"
    assert await routed(local=DOWN, doubted=True) == "local"


async def test_a_station_returns_to_a_shop_that_was_down_at_the_start(routed, autojump_clock):
    assert await routed(local=DOWN, cloud=["qwen3"]) == "cloud"
    await trio.sleep(61)
    assert await routed(local=["qwen3"]) == "local"


async def test_an_outage_is_logged_at_its_start_and_its_end(routed, caplog):
    for answer in [["qwen3"], DOWN, DOWN, DOWN, ["qwen3"], ["qwen3"], DOWN, DOWN]:
        await routed(local=answer, cloud=[], doubted=True)
    start, end = "shop 'local' did not list its models", "shop 'local' lists its models again"
    assert caplog.messages == [start, end, start]
