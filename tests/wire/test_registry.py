"""A protocol needs its own package and a line in the registry, and nothing else."""

import json
import sys
import types

import pytest

from tests.actors.test_connections import Server, sized
from wryme_actors import Usage
from wryme_actors.config.protocols import PROTOCOLS, Registration
from wryme_actors.history.entries import Words
from wryme_actors.wire.decoder import Decoder, Expected
from wryme_actors.wire.protocol import ModelPage, WireProtocol


class ToyEncoder:
    def __init__(self, remedies):
        self.lines = []

    def add(self, line):
        self.lines.append(line.text)

    def body(self, request):
        return json.dumps({"lines": self.lines}).encode(), Expected()


class ToyDecoder(Decoder):
    def _event(self, name, event):
        self.said, self.usage, self.ended = event["said"], Usage(event["cost"]), True

    def _parts(self):
        return [Words(self.said)]


@pytest.fixture
def toy(monkeypatch):
    protocol = WireProtocol(
        headers=lambda key: {"toy-key": key},
        encoder=ToyEncoder,
        decoder=ToyDecoder,
        models=ModelPage,
    )
    monkeypatch.setitem(sys.modules, "toy", types.SimpleNamespace(PROTOCOL=protocol))
    monkeypatch.setitem(PROTOCOLS, "toy", Registration("toy", "/toys"))


async def test_a_third_protocol_has_its_own_path_key_body_and_usage(toy, monkeypatch):
    server = Server(sized(b'data: {"said": "hi", "cost": 7}\n\n'))
    async with server.window(monkeypatch, path="/v1/toys", protocol="toy", key="k") as window:
        reply = await window.ask("hello")
    assert (reply.text, reply.usage) == ("hi", Usage(7))
    assert server.heads[0].startswith(b"POST /v1/toys ")
    assert b"toy-key: k" in server.heads[0]
    assert b"authorization" not in server.heads[0]
