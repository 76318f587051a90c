import contextlib
import functools
import runpy

import anyio.from_thread
import pytest
from fastapi.testclient import TestClient

from wryme_actors.testing import Call, open_shop


@pytest.fixture
def desk(example):
    """Start the app, and give a client of it."""
    return functools.partial(TestClient, runpy.run_path(example("support_desk.py")[1])["app"])


@pytest.fixture
def model(monkeypatch):
    with contextlib.ExitStack() as stack:
        elsewhere = stack.enter_context(anyio.from_thread.start_blocking_portal("trio"))
        fake = stack.enter_context(elsewhere.wrap_async_context_manager(open_shop(default="ok")))
        monkeypatch.setenv("WME_DEFAULT_SHOP_URL", fake.url)
        yield fake


def say(client, ticket, text, **headers):
    response = client.post(f"/{ticket}/messages", json={"text": text}, headers=headers)
    return response.raise_for_status().json()


def test_the_desk_needs_no_set_up_and_a_repeated_request_survives_a_restart(desk):
    replies = []
    for _ in range(2):
        with desk() as client:
            replies.append(say(client, "acme/1", "Hello", **{"Idempotency-Key": "k"}))
    assert "This is a scripted reply" in replies[0]["text"] and replies[0] == replies[1]


def test_each_tenant_has_its_own_prompt_and_orders(desk, model):
    look = Call("order_status", {"number": "1001"})
    model.script(look, "Shipped.", look, "Unknown.")
    with desk() as client:
        say(client, "acme/1", "Where is 1001?")
        say(client, "bloom/1", "Where is 1001?")
        assert client.get("/nobody/1/history").status_code == 404
    acme, bloom = model.requests[1], model.requests[3]
    assert "anvils" in acme.system and acme.lines[-1] == ("result", "shipped on Monday")
    assert "florist" in bloom.system and bloom.lines[-1] == ("result", "There is no order 1001.")


def test_a_card_number_reaches_neither_the_model_nor_the_store(desk, model, tmp_path):
    model.script("Is it 5500 0000 0000 0004?")
    with desk() as client:
        assert say(client, "acme/1", "Use 4111 1111 1111 1111")["text"] == "Is it [card]?"
    assert model.requests[0].lines == [("user", "Use [card]")]
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("support_desk.db*"))
    assert b"[card]" in stored and b"4111 1111" not in stored and b"5500 0000" not in stored


def test_an_upload_is_shown_to_the_model_or_refused_with_its_cause(desk, model):
    with desk() as client:
        sent = client.post("/acme/1/files", files={"file": ("bill.csv", b"anvil,12", "text/csv")})
        refused = client.post("/acme/1/files", files={"file": ("a.zip", b"PK", "application/zip")})
        assert client.get("/acme/1/history").json()[0]["files"][0]["name"] == "bill.csv"
    assert sent.json()["text"] == "ok" and b"anvil,12" in model.requests[0].body
    assert refused.status_code == 422 and "a.zip" in refused.json()["detail"]


def test_an_answer_can_be_asked_for_again(desk, model):
    model.script("First.", "Second.")
    with desk() as client:
        say(client, "acme/1", "Hello")
        assert client.post("/acme/1/regenerate").json()["text"] == "Second."
    assert model.requests[1].lines == [("user", "Hello")]


def test_an_agent_takes_a_ticket_over_and_hands_it_back(desk, model):
    with desk() as client:
        client.put("/acme/1/takeover")
        assert say(client, "acme/1", "A person, please") is None
        client.put("/acme/1/takeover")  # A second click loses nothing.
        assert [one["text"] for one in client.get("/acme/1/waiting").json()] == ["A person, please"]
        assert client.post("/acme/1/regenerate").status_code == 409
        assert client.post("/acme/1/answers", json={"text": "Here."}).json()["text"] == "Here."
        client.delete("/acme/1/takeover")
        say(client, "acme/1", "Thanks")
    [request] = model.requests
    assert [text for _, text in request.lines] == ["A person, please", "Here.", "Thanks"]
