"""A real Matrix homeserver on loopback. Running this module installs it, in a venv of its own.

It has no federation listener, trusts no key server, and reports no statistics.
"""

import contextlib
import json
import secrets
import socket
import subprocess
import time
import venv
from urllib.parse import quote

import httpx
import trio

from tests.real.servers import FOLDER

VERSION = "1.163.2"
HOME = FOLDER / f"synapse-{VERSION}"
_LONGEST_START = 180
_OFTEN = {"per_second": 1_000, "burst_count": 1_000}


def install():
    if not (HOME / "ready").exists():
        venv.create(HOME, clear=True, with_pip=True)
        quiet = ["--quiet", "--disable-pip-version-check"]
        subprocess.run(
            [HOME / "bin/pip", "install", *quiet, f"matrix-synapse=={VERSION}"], check=True
        )
        (HOME / "ready").touch()


def _settings(folder, port):
    client = {"names": ["client"], "compress": False}
    return {
        "server_name": "localhost",
        "report_stats": False,
        "listeners": [
            {"port": port, "bind_addresses": ["127.0.0.1"], "type": "http", "resources": [client]}
        ],
        "federation_domain_whitelist": [],
        "trusted_key_servers": [],
        "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
        "media_store_path": str(folder / "media"),
        "signing_key": f"ed25519 a_test {secrets.token_hex(21)}A",
        "macaroon_secret_key": secrets.token_hex(),
        "enable_registration": True,
        "enable_registration_without_verification": True,
        "bcrypt_rounds": 4,
        "rc_message": _OFTEN,
        "rc_registration": _OFTEN,
        "rc_room_creation": _OFTEN,
        "rc_login": {"address": _OFTEN, "account": _OFTEN},
        "rc_joins": {"local": _OFTEN},
        "rc_invites": {"per_room": _OFTEN, "per_user": _OFTEN, "per_issuer": _OFTEN},
    }


@contextlib.contextmanager
def serving(folder):
    """Run it on a free port, and yield its URL."""
    if not (HOME / "ready").exists():
        raise RuntimeError("Synapse is not installed: run python -m tests.real.synapse")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "homeserver.yaml").write_text(json.dumps(_settings(folder, port)))
    command = [HOME / "bin/python", "-m", "synapse.app.homeserver", "-c", "homeserver.yaml"]
    url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + _LONGEST_START
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server,
    ):
        try:
            while True:
                with contextlib.suppress(httpx.TransportError):
                    if httpx.get(f"{url}/health", trust_env=False).is_success:
                        break
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"Synapse did not start:\n{(folder / 'log').read_text()}")
                time.sleep(0.1)
            yield url
        finally:
            server.kill()


class Person:
    """An account, used as a person's client would use it."""

    def __init__(self, client, name):
        self._client = client
        self._name = f"{name}-{secrets.token_hex(3)}"
        self.id = self.token = None

    async def call(self, method, path, body=None, **options):
        headers = {"authorization": f"Bearer {self.token}"} if self.token else {}
        headers |= options.pop("headers", {})
        path = path if path.startswith("/") else f"/_matrix/client/v3/{quote(path)}"
        response = await self._client.request(method, path, json=body, headers=headers, **options)
        assert response.is_success, response.text
        return response.json()

    async def register(self):
        body = {"username": self._name, "password": "unused", "auth": {"type": "m.login.dummy"}}
        account = await self.call("POST", "register", body)
        self.id, self.token = account["user_id"], account["access_token"]
        return self

    async def log_in_again(self):
        """This is a new device, which has none of the old one's transaction ids."""
        who = {"type": "m.id.user", "user": self.id}
        body = {"type": "m.login.password", "identifier": who, "password": "unused"}
        self.token = (await self.call("POST", "login", body))["access_token"]

    async def room(self, *invited, **settings):
        body = {"preset": "private_chat", "invite": [one.id for one in invited], **settings}
        return (await self.call("POST", "createRoom", body))["room_id"]

    async def join(self, room):
        await self.call("POST", f"rooms/{room}/join", {})

    async def send(self, room, text, kind="m.room.message", **content):
        path = f"rooms/{room}/send/{kind}/{secrets.token_hex(8)}"
        return (await self.call("PUT", path, {"msgtype": "m.text", "body": text, **content}))[
            "event_id"
        ]

    async def upload(self, data, media_type):
        options = {"content": data, "headers": {"content-type": media_type}}
        return (await self.call("POST", "/_matrix/media/v3/upload", **options))["content_uri"]

    async def posts(self, room, author, count=0):
        """The contents of the author's messages, once there are so many."""
        wanted = json.dumps({"types": ["m.room.message"], "senders": [author.id]})
        query = {"dir": "b", "limit": 1_000, "filter": wanted}
        while True:
            page = await self.call("GET", f"rooms/{room}/messages", params=query)
            if len(page["chunk"]) >= count:
                return [event["content"] for event in reversed(page["chunk"])]
            await trio.sleep(0.1)

    async def heard(self, room, author, count=0):
        return [content["body"] for content in await self.posts(room, author, count)]

    async def sees(self, room, other, membership):
        path = f"rooms/{room}/state/m.room.member/{other.id}"
        while (await self.call("GET", path))["membership"] != membership:  # noqa: ASYNC110
            await trio.sleep(0.1)


if __name__ == "__main__":
    install()
