"""Forks, exits, and what a machine may lack. Each program runs in a process of its own."""

import os
import signal
import socket
import subprocess
import sys
import textwrap

from tests.fixtures import query, starter
from wryme_actors.daemon.client import connect

PRELUDE = """
import contextlib, os, signal, sys, trio
from wryme_actors import Shop, Station, Stopped, open_supervisor, portal
settings = dict(store="s.db", shops=[Shop(name="demo", url="")], stations=[Station(name="s")])
"""


def command(program):
    return [sys.executable, "-c", PRELUDE + textwrap.dedent(program)]


def run(program, folder, **environ):
    done = subprocess.run(
        command(program), cwd=folder, env=os.environ | environ, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


async def test_a_fork_that_outlives_a_kill_keeps_no_lock_no_address_and_no_port(fake, tmp_path):
    program = """
        from wryme_actors.daemon import serve

        def fork(url, token):
            if not os.fork():
                print(url.rpartition(":")[2], flush=True)
                sys.stdin.read()
                os._exit(0)

        async def main():
            async with open_supervisor(**settings) as supervisor:
                await serve(supervisor, store="s.db", port=0, ready=fork)

        trio.run(main)
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command(program), cwd=tmp_path, **pipes) as parent:
        try:
            port = int(parent.stdout.readline())
        finally:
            parent.kill()
        assert parent.wait() == -signal.SIGKILL
        async with starter(fake, tmp_path / "s.db")(), connect(tmp_path / "s.db") as remote:
            assert remote is None
        socket.create_server(("127.0.0.1", port)).close()


def test_a_portal_that_is_left_open_stops_gracefully_when_python_exits(tmp_path):
    program = """
        stack = contextlib.ExitStack()
        stack.enter_context(portal.open_supervisor(**settings)).window("w")
    """
    run(program, tmp_path)
    assert query(tmp_path / "s.db", "SELECT * FROM nodes") == []


def test_a_portal_says_that_it_does_not_survive_a_fork_and_goes_on_in_the_parent(tmp_path):
    program = """
        with portal.open_supervisor(**settings) as supervisor:
            window, feed = supervisor.window("w"), supervisor.feed("f")
            if not os.fork():
                for call in (lambda: window.say("hello"), lambda: next(feed)):
                    try:
                        call()
                    except Stopped as error:
                        print(error)
                sys.exit()
            assert os.wait()[1] == 0
            print(window.ask("hello").status)
    """
    *errors, status = run(program, tmp_path).splitlines()
    assert ["does not survive a fork" in error for error in errors] == [True, True]
    assert status == "completed"


def test_time_zones_are_known_on_a_machine_that_has_none(tmp_path):
    program = """
        with portal.open_supervisor(**settings) as supervisor:
            window = supervisor.window("w")
            window.deliver("Good morning.", cron="0 9 * * *", zone="Europe/Oslo")
            print(len(window.pending()))
    """
    assert run(program, tmp_path, PYTHONTZPATH="") == "1\n"
