import pytest

from tests.fixtures import QUICK
from tests.postgres.proxy import open_proxy
from wryme_actors import Limits, Station, open_supervisor


@pytest.fixture
def store(postgres):
    return postgres.fresh()


@pytest.fixture
async def proxy(postgres, store):
    async with open_proxy(store, postgres.port) as opened:
        yield opened


@pytest.fixture
def node(fake, store):
    """Open a supervisor. Each station's prompt names the node, so a request says who made it."""

    def opened(name, *tools, stations=("main",), url=store, only=None, **limits):
        return open_supervisor(
            store=url,
            shops=[fake.shop()],
            stations=[Station(name=s, model="scripted", prompt=name) for s in stations],
            tools=tools,
            limits=Limits(**QUICK | limits),
            only=only,
        )

    return opened
