"""PgBouncer between a node and its database."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.postgres.server import query
from wryme_actors import StoreError

pytestmark = pytest.mark.postgres


@contextlib.contextmanager
def pooler(postgres, store, mode):
    program = shutil.which("pgbouncer", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
    assert program, "pgbouncer is missing: install it"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    [(schema,)] = query(store, "SELECT current_schema()")
    settings = f"""
[databases]
pooled = host=127.0.0.1 port={postgres.port} dbname=postgres user=wryme \
password={postgres.password} connect_query='SET search_path = {schema}'
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
log_connections = 0
log_disconnections = 0
server_reset_query = DEALLOCATE ALL
pool_mode = {mode}
"""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "pgbouncer.ini")).write_text(settings)
        if user := "nobody" if os.geteuid() == 0 else None:  # It refuses to run as root.
            shutil.chown(folder, user)
        with subprocess.Popen([program, path], user=user, stderr=subprocess.PIPE) as process:
            try:
                assert any(b"process up" in line for line in process.stderr)
                yield f"postgresql://wryme@127.0.0.1:{port}/pooled"
            finally:
                process.kill()


@pytest.mark.parametrize("mode", ["transaction", "statement"])
async def test_a_pooler_that_shares_sessions_is_refused_by_name(node, postgres, store, mode):
    with pooler(postgres, store, mode) as url, pytest.raises(StoreError, match="pool by session"):
        async with node("a", url=url):
            pass


async def test_pooling_by_session_works(node, postgres, store):
    with pooler(postgres, store, "session") as url:
        async with node("a", url=url) as supervisor:
            assert (await (await supervisor.window("w")).ask("hello")).text == "ok"
