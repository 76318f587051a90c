import html
import json
from urllib.parse import quote, quote_plus

import pytest

from spec.fixtures import Responses, bent
from tests.fixtures import until
from wryme_actors import Limits, Shop, Station, ToolReturned, open_supervisor
from wryme_actors.config.roster import Roster
from wryme_actors.config.secrets import Secrets
from wryme_actors.testing import Fail, Raw

KEY = "fake/Abc+1&2\"3'456789=="
ENCODED = quote(KEY, safe="")
SPELLINGS = [
    KEY,
    ENCODED,
    quote(KEY),
    quote(ENCODED),
    ENCODED.replace("%2F", "%2f").replace("%3D", "%3d"),
    quote_plus(KEY.replace("+", " ")),
    json.dumps(KEY)[1:-1],
    json.dumps(KEY)[1:-1].replace("/", "\\/").replace("=", "\\u003d"),
    html.escape(KEY),
    html.escape(KEY).replace("&#x27;", "&#39;").replace("/", "&#x2F;"),
]


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("settings", [{"key": KEY}, {"url": f"http://localhost/?key={ENCODED}"}])
def test_a_key_is_hidden_in_each_of_its_spellings(settings, spelling):
    roster = Roster([Shop(**{"name": "s", "url": "", **settings})], [])
    assert roster.redact(f"bad {spelling}.") == "bad [key]."
    assert KEY in roster.secrets


def test_a_key_with_a_bare_plus_in_a_url_is_hidden_whole():
    roster = Roster([Shop(name="s", url="http://localhost/?key=first+second")], [])
    assert roster.redact("first+second, first second") == "[key], [key]"


def test_added_secrets_are_bounded_and_those_in_use_stay():
    secrets = Secrets(["from-settings"])
    for number in range(300):
        secrets.add("in-use")
        secrets.add(f"renewed-{number}")
    assert len(list(secrets)) == 257
    assert secrets.redact("from-settings in-use renewed-299") == "[key] [key] [key]"


async def test_a_key_echoed_as_it_stands_in_the_url_reaches_no_reply(start_here, fake, caplog):
    fake.script(Fail(404, f"Cannot POST /v1/responses?key={ENCODED}"))
    async with start_here(shop={"url": f"{fake.url}?key={ENCODED}"}) as supervisor:
        reply = await (await (await supervisor.window("w")).say("a")).wait()
    assert "key=[key]" in reply.error
    assert "456789" not in caplog.text


async def test_a_key_in_a_hosted_calls_error_is_neither_shown_nor_stored(start_here, fake):
    error = {"type": "http_error", "code": 401, "message": f"bad {ENCODED}"}
    call = {"type": "mcp_call", "id": "m", "server_label": "d", "name": "f", "arguments": "{}"}
    fake.script(Raw(Responses().item(call | {"error": error}).add("Sorry").body()))
    hosted = {"type": "mcp", "server_label": "d", "authorization": KEY}
    async with start_here(hosted=[hosted]) as supervisor, supervisor.watch() as events:
        window = await supervisor.window("w")
        await window.ask("a")
        assert (await until(events, ToolReturned)).text == "bad [key]"
        stored = (await window.history())[1].parts[0]
    assert stored.output == stored.items[0]["error"]["message"] == "bad [key]"


def test_a_key_in_a_list_of_tables_is_found():
    station = Station(name="s", extra={"servers": [{"authorization_token": KEY}]})
    assert Roster([Shop(name="s", url="")], [station]).redact(KEY) == "[key]"


@pytest.mark.parametrize("spelling", [KEY, ENCODED])
@pytest.mark.parametrize("protocol", ["responses", "chat-completions"])
async def test_a_key_in_the_reason_for_an_early_end_is_hidden(fake, caplog, protocol, spelling):
    reason = f"error for {spelling}"
    event = {"choices": [{"delta": {"content": "a"}, "finish_reason": reason}]}
    if protocol == "responses":
        details = {"incomplete_details": {"reason": reason}}
        event = {"type": "response.incomplete", "response": details}
    fake.script(Raw(bent([event], beyond_spec="the specs list the reasons")))
    settings = {
        "shops": [fake.shop(key=KEY, protocol=protocol)],
        "stations": [Station(name="s", model="scripted")],
    }
    async with open_supervisor(store=":memory:", limits=Limits(retries=0), **settings) as running:
        reply = await (await (await running.window("w")).say("a")).wait()
    assert "error for [key]" in reply.error
    assert "456789" not in caplog.text
