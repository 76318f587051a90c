"""A throwaway PostgreSQL on loopback, from the programs on the PATH or in Debian's place."""

import contextlib
import itertools
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psutil
import trio


class Server:
    def __init__(self, folder, settings):
        self._folder = folder
        self._names = itertools.count()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.password = secrets.token_hex(8)
        (folder / "password").write_text(self.password)
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(folder, self._user)
        self._run(
            *("initdb", "--no-sync", "--no-locale", "--encoding=UTF8", "--username=admin"),
            *("--auth=password", "--pwfile=password"),
        )
        settings = {"listen_addresses": "127.0.0.1", "unix_socket_directories": ""} | settings
        with (folder / "data/postgresql.conf").open("a") as file:
            file.writelines(f"{k} = '{v}'\n" for k, v in (settings | {"port": self.port}).items())

    def start(self):
        self._run("pg_ctl", "start", "--log=log")

    def stop(self, mode="immediate"):
        """An immediate stop is a crash: the next start recovers from the log."""
        self._run("pg_ctl", "stop", f"--mode={mode}")

    @property
    def process(self):
        return psutil.Process(int((self._folder / "data/postmaster.pid").read_text().split()[0]))

    def url(self, user="wryme"):
        return f"postgresql://{user}:{self.password}@127.0.0.1:{self.port}/postgres"

    def fresh(self):
        """The URL of an empty schema, for a role that has no other rights."""
        name = f"store{next(self._names)}"
        query(self.url("admin"), f"CREATE SCHEMA {name} AUTHORIZATION wryme")
        return f"{self.url()}?options=-csearch_path%3D{name}"

    def _run(self, program, *arguments):
        debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
        found = shutil.which(program, path=os.pathsep.join([*os.get_exec_path(), *debian]))
        assert found, f"{program} is missing: install PostgreSQL 14 or later"
        done = subprocess.run(
            [found, *arguments],
            cwd=self._folder,
            env={"PGDATA": "data"},
            user=self._user,
            capture_output=True,
            text=True,
        )
        assert not done.returncode, done.stdout + done.stderr


@contextlib.contextmanager
def running(**settings):
    # Not under pytest's folders, which only their owner may enter.
    with tempfile.TemporaryDirectory(prefix="wryme-postgres-") as folder:
        server = Server(Path(folder), settings)
        server.start()
        try:
            query(server.url("admin"), f"CREATE ROLE wryme LOGIN PASSWORD '{server.password}'")
            yield server
        finally:
            server.stop()


def query(url, sql, *values):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(sql, values or None)
        return cursor.fetchall() if cursor.description else []


async def eventually(url, sql, *values):
    """The database has no event for these."""
    while not query(url, sql, *values):  # noqa: ASYNC110
        await trio.sleep(0.02)
