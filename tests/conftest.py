"""What holds for every test: a home of its own, and all scripted traffic checked."""

import os

import hypothesis
import pytest

import spec
from spec import sdk
from wryme_actors.testing import ScriptedShop
from wryme_actors.testing.streams import Stream

pytest_plugins = ["pytester", "tests.fixtures"]

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
hypothesis.settings.load_profile("seeded")

NO_SPECS = "the API specs are not pulled (see spec/pull)"


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "beyond_spec(words, reason=): excuse the violations that hold these words"
    )
    sdk.schemas()  # The first time takes seconds, which a running test could not spare.
    if os.environ.get("CI") and not spec.pulled():
        raise pytest.UsageError(f"{NO_SPECS}, and CI may not skip the schema checks")


def pytest_terminal_summary(terminalreporter):
    if not spec.pulled():
        terminalreporter.write_line(f"schema checks were skipped: {NO_SPECS}", yellow=True)


@pytest.fixture
def specs():
    """OpenAI's spec and Open Responses, for a test that is nothing without them."""
    return spec.pulled() or pytest.skip(NO_SPECS)


@pytest.fixture(autouse=True)
def temporary_home(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(("WME_", "XDG_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    folders = {"CONFIG": ".config", "CACHE": ".cache", "DATA": ".local/share"}
    for kind, folder in (folders | {"STATE": ".local/state"}).items():
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(home / folder))
    return home


@pytest.fixture(autouse=True)
def checked_traffic(request):
    """Violations are gathered, not raised, so that no retry or restart can swallow one."""
    problems = {}
    receive, emit = ScriptedShop._receive, Stream.emit

    def check(checker, *arguments):
        try:
            checker(*arguments)
        except spec.Violation as violation:
            problems.update(dict.fromkeys(violation.args))
        except Exception as error:
            problems[f"too malformed to check: {error!r}"] = None

    def checked_receive(shop, sent):
        check(lambda: spec.check_request(sent.protocol, sent.json, sent._earlier_items()))
        return receive(shop, sent)

    def checked_emit(stream, event):
        check(spec.check_event, stream.protocol, event)
        emit(stream, event)

    # Not the `monkeypatch` fixture, which a test may undo.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ScriptedShop, "_receive", checked_receive)
        patch.setattr(Stream, "emit", checked_emit)
        yield
    marks = request.node.iter_markers("beyond_spec")
    excused = [words for mark in marks if mark.kwargs["reason"] for words in mark.args]
    if left := [problem for problem in problems if not any(w in problem for w in excused)]:
        pytest.fail("invalid traffic at a scripted shop:\n" + "\n".join(left[:10]), pytrace=False)
