"""The lists that are read through an index give the order that a full reading would."""

import pytest

from wryme_actors.handles.overview import Overview
from wryme_actors.store import prefixes


async def test_people_go_by_their_latest_window_whichever_one_matches(start):
    async with start() as supervisor:
        for name in ("ann/sales", "bob/sales", "ann/help", "ann/more", "ann/most"):
            await (await supervisor.window(name, person=name[:3])).append("hi")
        overview = Overview(supervisor._runtime, "")
        for query in ("", "sales"):
            found = await overview.people(query)
            assert [(one.person, one.windows) for one in found] == [("ann", 4), ("bob", 1)]
        assert [one.person for one in await overview.people(start=1, limit=1)] == ["bob"]
        assert [one.person for one in await overview.people("help")] == ["ann"]


async def test_a_prefix_finds_its_windows_wherever_its_slashes_are(start):
    names = ["a", "a/", "a/b", "a/b/c", "a/bc", "ab/c", "/a", "é/x"]
    async with start() as supervisor:
        for name in names:
            await supervisor.window(name)
        for prefix in ["", *names, "a/b/", "/", "z/"]:
            found = [one.name for one in await supervisor.windows(prefix=prefix)]
            assert found == [name for name in names if name.startswith(prefix)]


@pytest.mark.parametrize("few", [0, 100])
async def test_a_small_family_and_a_large_one_list_the_same(start, monkeypatch, few):
    monkeypatch.setattr(prefixes, "_FEW_WINDOWS", few)
    async with start() as supervisor:
        for name in ("a/x/1", "b/x/1", "a/y/1", "a/x/2"):
            window = await supervisor.window(name)
            await window.rate(await window.ask("hi"), 1)
            await window.deliver("tea", after=3600)
        for prefix, names in {"a/x/": ["a/x/1", "a/x/2"], "c/": []}.items():
            overview = Overview(supervisor._runtime, prefix)
            assert [one.window for one in (await overview.backlog()).timers] == names
            assert [one.reply.window for one in await overview.turns("up")] == names[::-1]
