import attrs
import pytest

from wryme_actors.config.limits import Limits
from wryme_actors.config.roster import Roster
from wryme_actors.config.shop import Quirk, Shop
from wryme_actors.config.station import Station
from wryme_actors.errors import ConfigError

URL = "http://127.0.0.1:1/v1"


@pytest.mark.parametrize("key", ["", None, "public", " Public "])
def test_an_empty_or_public_key_is_no_key(key):
    assert Shop(name="s", url=URL, key=key).key == ""


def test_settings_are_unchanged_by_being_read_again():
    shop = Shop(name="s", url=URL + "/?v=1", quirks="No_Tools, no-warm", trust_env="FALSE")
    station = Station(
        name="s", patience="deep", brainy="hush", tinker_keep="5%", hosted="web_search"
    )
    assert (shop.url, shop.trust_env) == (URL + "?v=1", False)
    assert shop.quirks == (Quirk.NO_TOOLS, Quirk.NO_WARM)
    assert {attrs.evolve(shop), attrs.evolve(station)} == {shop, station}


@pytest.mark.parametrize("url", ["ftp://a", "http://", "http://a:x", "http://a b", "http://[", 5])
def test_an_address_that_cannot_be_used_is_refused(url):
    with pytest.raises(ConfigError, match="url must be"):
        Shop(name="s", url=url)


@pytest.mark.parametrize("given", [{"retries": -1}, {"waiting": 0}, {"backoff": "soon"}])
def test_a_limit_that_makes_no_sense_is_refused_by_name(given):
    with pytest.raises(ConfigError, match=f"{next(iter(given))} must be"):
        Limits(**given)


def test_the_first_station_is_the_default_and_an_unknown_one_is_told_the_known():
    roster = Roster([], [Station(name="a"), Station(name="b")])
    assert [roster.station(name).name for name in (None, "b")] == ["a", "b"]
    with pytest.raises(ConfigError, match="the stations are: 'a', 'b'"):
        roster.choose("c")


def test_every_secret_of_a_shop_or_a_station_is_redacted():
    headers = {"Authorization": "Bearer secret-2", "X-Title": "plain"}
    shop = Shop(name="s", url=URL + "?api_key=secret-1", key="secret", headers=headers)
    mcp = {"type": "mcp", "server_url": URL + "?token=secret-3", "headers": {"Cookie": "secret-4"}}
    roster = Roster([shop], [Station(name="s", hosted=[mcp], extra={"api_key": "secret-5"})])
    text = "plain secret secret-1 secret-2 secret-3 secret-4 secret-5"
    assert roster.redact(text) == "plain" + " [key]" * 6
