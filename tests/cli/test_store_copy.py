import json

import pytest

pytestmark = pytest.mark.postgres


async def test_a_store_copied_to_postgresql_goes_on_there_with_and_without_a_daemon(
    wryme, quick, spawn, config, fake, store, postgres
):
    url = postgres.fresh()
    await wryme("--store", store, "--window", "w", "-p", "one")
    copied = await quick("store", "copy", store, url)
    assert ["entries", "2"] in [row.split() for row in copied.out.splitlines()]
    assert "is not empty" in (await quick("store", "copy", store, url)).err

    assert (await wryme("--store", url, "--window", "w", "-p", "two")).out == "ok\n"
    async with spawn("serve", "--store", url, "--port", 0) as daemon:
        await daemon.prints("Serving on")
        assert (await wryme("--store", url, "--window", "w", "-p", "three")).out == "ok\n"
    assert "book" in fake.requests[2].tools  # which only the daemon has
    entries = json.loads((await quick("history", "w", "--json", "--store", url)).out)
    assert [entry["text"] for entry in entries[::2]] == ["one", "two", "three"]
