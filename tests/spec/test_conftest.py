import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TESTS = """
import httpx, pytest
from wryme_actors.testing import open_shop, streams

async def post(*input):
    async with open_shop("ok") as fake, httpx.AsyncClient(verify=False) as client:
        await client.post(fake.url + "/responses", json={"model": "m", "input": input})

USER = {"type": "message", "role": "user", "content": "hi"}

async def test_valid():
    await post(USER)

async def test_empty_message():
    await post(USER | {"content": ""})

@pytest.mark.beyond_spec("is empty", reason="on purpose")
async def test_excused():
    await post(USER | {"content": ""})

async def test_wrong_event(monkeypatch):
    monkeypatch.setitem(streams._RESPONSE, "object", "reply")
    await post(USER)
"""


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    conftest = (ROOT / "tests/conftest.py").read_text()
    pytester.makeconftest(conftest + "\npytest_plugins = []\n")
    pytester.makeini("[pytest]\ntrio_mode = true")
    pytester.makepyfile(TESTS)
    return pytester.runpytest_subprocess


def test_an_invalid_request_or_event_fails_the_test_that_caused_it(specs, run):
    outcome = run("-rE")
    outcome.assert_outcomes(passed=4, errors=2)
    outcome.stdout.fnmatch_lines(["ERROR *test_empty_message*", "ERROR *test_wrong_event*"])


def test_missing_specs_are_one_line_but_a_failure_in_ci(run, pytester, monkeypatch):
    with (pytester.path / "conftest.py").open("a") as conftest:
        conftest.write("\nspec.pulled = lambda: None\n")
    monkeypatch.delenv("CI", raising=False)
    outcome = run("-k", "test_valid")
    assert (outcome.ret, outcome.stdout.str().count("schema checks were skipped")) == (0, 1)
    monkeypatch.setenv("CI", "1")
    assert run("-k", "test_valid").ret == pytest.ExitCode.USAGE_ERROR


def test_a_test_has_an_empty_home_and_no_settings_from_outside(temporary_home):
    assert (Path.home(), list(temporary_home.iterdir())) == (temporary_home, [])
    assert not [name for name in os.environ if "WME_" in name or name.lower().endswith("_proxy")]
