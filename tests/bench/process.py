"""The benchmark's other processes: the mock shop, and workloads that each start fresh."""

import contextlib
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
# No peer may spend its time on tracing or on looking for updates.
QUIET = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "DO_NOT_TRACK": "1",
}


def allow_files(most=None):
    """Set how many files this process and its children may open; by default, all they can."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most or min(hard, 65_536), hard))


def spawn(module, *arguments, python=sys.executable, checkout=ROOT):
    """Start a module of the benchmark. Leaving the block closes its input, which stops it."""
    command = [python, "-m", f"tests.bench.{module}", *map(str, arguments)]
    return subprocess.Popen(command, cwd=checkout, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


@contextlib.contextmanager
def mock_shop():
    """Yield the shop's address."""
    with spawn("shop") as shop:
        yield f"http://127.0.0.1:{int(shop.stdout.readline())}"


@contextlib.contextmanager
def mock_shop_with_tls():
    """Yield the address of a shop whose authority all processes started meanwhile trust."""
    from unittest import mock  # Measured processes import this module, and need neither.

    import trustme

    authority = trustme.CA()
    with tempfile.TemporaryDirectory() as folder:
        trusted, pem = f"{folder}/authority.pem", f"{folder}/shop.pem"
        authority.cert_pem.write_to_path(trusted)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
        with spawn("shop", pem) as shop, mock.patch.dict(os.environ, SSL_CERT_FILE=trusted):
            yield f"https://127.0.0.1:{int(shop.stdout.readline())}"


def figures(module, *arguments, python=sys.executable, checkout=ROOT):
    """Run a module of the benchmark, and return the JSON on its last line."""
    plain = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    command = [python, "-m", f"tests.bench.{module}", *map(str, arguments)]
    printed = subprocess.check_output(command, cwd=checkout, env=plain | QUIET)
    return json.loads(printed.splitlines()[-1])


def in_turns(pythons, rounds, *arguments):
    """Have each checkout run `paired.py`, and return all their figures for each round."""
    command = [ROOT / "tests/bench/paired.py", *map(str, arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def measure(worker):
        print(file=worker.stdin, flush=True)
        seconds = float(worker.stdout.readline())
        worker.stdout.readline()  # It is ready for the next round, and so at rest.
        return seconds

    with contextlib.ExitStack() as stack:
        workers = [
            stack.enter_context(subprocess.Popen([python, *command], cwd=root, **pipes))
            for root, python in pythons
        ]
        for worker in workers:
            worker.stdout.readline()
        return [[*map(measure, workers)] for _ in range(rounds)]
