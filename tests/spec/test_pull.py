import hashlib
import http.server
import json
import socket
import threading

import pytest

from spec import pins

SCHEMAS = {
    "Root": {"items": {"$ref": "#/components/schemas/Leaf"}},
    "Leaf": {"items": {"$ref": "#/components/schemas/Root"}},
    "Unreached": {},
}
DOCUMENT = json.dumps({"components": {"schemas": SCHEMAS}}).encode()
OLD, NEW = "a" * 40, "b" * 40


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.delenv("WRYME_SPEC_DIR", raising=False)
    pin = {"repository": "o/r", "commit": OLD, "path": "api.json", "roots": ["Root"]}
    pin["sha256"] = hashlib.sha256(DOCUMENT).hexdigest()
    (tmp_path / "pins.json").write_text(json.dumps({"api": pin}))
    return tmp_path


@pytest.fixture
def host():
    files = {f"/o/r/{OLD}/api.json": DOCUMENT, f"/o/r/{NEW}/v2.json": DOCUMENT + b"\n"}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(200 if self.path in files else 404)
            self.end_headers()
            self.wfile.write(files.get(self.path, b""))

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def silent_host(monkeypatch):
    monkeypatch.setattr(pins, "_PATIENCE", 0.01)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


def test_a_spec_is_fetched_by_commit_once_and_cut_to_what_its_roots_reach(home, host):
    assert pins.main([], home, host) == 0
    assert pins.load("api", home).keys() == {"Root", "Leaf"}
    assert pins.main([], home, host + "/gone") == 0


def test_a_folder_stands_in_for_the_network_and_its_hashes_are_checked(
    home, silent_host, monkeypatch, capsys
):
    monkeypatch.setenv("WRYME_SPEC_DIR", str(home))
    (home / "api.json").write_bytes(DOCUMENT + b" ")
    assert (pins.main([], home, silent_host), pins.load("api", home)) == (1, None)
    assert "sha256" in capsys.readouterr().err
    (home / "api.json").write_bytes(DOCUMENT)
    assert pins.main([], home, silent_host) == 0


def test_a_host_that_does_not_answer_is_given_up_on_in_one_line(home, silent_host, capsys):
    assert pins.main([], home, silent_host) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "cannot get api.json" in line


def test_a_pin_moves_only_to_a_commit_that_has_the_document(home, host):
    before = pins.read_pins(home)
    assert pins.main(["--move", "api", NEW], home, host) == 1
    assert pins.read_pins(home) == before
    assert pins.main(["--move", "api", NEW, "--path", "v2.json"], home, host) == 0
    pin = pins.read_pins(home)["api"]
    assert (pin["commit"], pin["sha256"]) == (NEW, hashlib.sha256(DOCUMENT + b"\n").hexdigest())


def test_a_copy_pulled_for_another_pin_does_not_count(home, host):
    pins.main([], home, host)
    (home / "pins.json").write_text((home / "pins.json").read_text().replace(OLD, NEW))
    assert pins.load("api", home) is None


def test_a_client_reaches_367_of_openais_schemas_and_all_of_open_responses(specs):
    assert [len(spec.schemas) for spec in specs] == [367, 108]
