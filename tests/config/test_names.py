import re

import pytest

from wryme_actors import ConfigError, Shop, Station, open_supervisor
from wryme_actors.config.roster import pick


@pytest.mark.parametrize(
    "name", ["👩\u200d💻", "می\u200cرود", "❤\ufe0f", "a\xa0b", "a\u3000b", "\U0001fae9"]
)
def test_a_name_may_have_joiners_selectors_and_any_space(name):
    assert Station(name=name).name == Shop(name=name, url="").name == name


@pytest.mark.parametrize(
    "name", ["a\nb", "a\x1b", "a\x9b", "a\u2028b", "a\u202eb", "a\ud800", "\u200d", "\xa0"]
)
def test_a_name_with_a_control_or_nothing_to_see_is_refused(name):
    with pytest.raises(ConfigError, match="printable"):
        Station(name=name)


def test_an_error_offers_only_the_nearest_of_many_names():
    with pytest.raises(ConfigError, match=r"are: 'weather', .* and 997 more") as raised:
        pick("tool", "wether", dict.fromkeys([*map(str, range(1000)), "weather", "w" * 9000]))
    assert len(str(raised.value)) < 300


@pytest.mark.parametrize("count", [2, 3000])
async def test_a_window_whose_station_is_gone_names_only_that_one(fake, tmp_path, count):
    stations = [Station(name=f"station {n}", model="scripted") for n in range(count)]
    settings = {"store": tmp_path / "store.db", "shops": [fake.shop()]}
    async with open_supervisor(**settings, stations=stations) as supervisor:
        await supervisor.window("w", station="station 0")
    async with open_supervisor(**settings, stations=stations[1:]) as supervisor:
        reply = await (await (await supervisor.window("w")).say("hi")).wait()
    assert re.findall(r"station \d+", reply.error) == ["station 0"]
    assert len(reply.error) < 300
