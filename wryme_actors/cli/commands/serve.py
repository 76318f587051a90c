"""`wryme serve`: the daemon, with the application's tools and hooks."""

import functools
import logging
from collections.abc import Callable
from pathlib import Path

import attrs
import click
import trio

from wryme_actors import WrymeError, daemon, open_supervisor
from wryme_actors.cli import app as application
from wryme_actors.cli import logs, options, otel, signals
from wryme_actors.cli.options import Options
from wryme_actors.cli.output import say, warn
from wryme_actors.cli.plan import Plan, plan_of
from wryme_actors.cli.runner import Command
from wryme_actors.cli.toolkit import Toolkit, names_in
from wryme_actors.cli.withdrawals import Withdrawals
from wryme_actors.daemon import collector
from wryme_actors.daemon.channels.running import Bots

log = logging.getLogger("wryme_actors")


@click.command(cls=Command)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8765, show_default=True)
@application.option
@click.option("--shell", is_flag=True, help="Add a shell that asks, if [tools] names none.")
@click.option(
    "--cors", metavar="ORIGIN", multiple=True, help="Let web pages from here call the daemon."
)
@click.option(
    "--log-format", type=click.Choice(list(logs.FORMATS)), default="text", show_default=True
)
@click.option(
    "--log-level",
    type=click.Choice(logs.LEVELS, case_sensitive=False),
    default="warning",
    show_default=True,
)
@options.models
async def serve(
    given: Options,
    host: str,
    port: int,
    app: str | None,
    shell: bool,
    cors: tuple[str, ...],
    log_format: str,
    log_level: str,
) -> None:
    """Run the store's windows behind an HTTP API, until SIGTERM or Ctrl-C.

    It runs the configuration's bots and webhooks too. SIGHUP reads all of the files again.
    """

    def ready(url: str, token_path: Path) -> None:
        collector.tune()
        say(f"Serving on {url} with the bearer token in {token_path}")

    def load(warn: Callable[[str], object]) -> Plan:
        config = given.load(document := given.read())
        if own.limits:
            table = document.table("limits")
            limits = attrs.evolve(own.limits, **table.values) if table else own.limits
            config = attrs.evolve(config, limits=limits)
        taken = names_in(own.tools.values())
        kit = {n: one for n, one in toolkit.of(document).items() if not names_in([one]) & taken}
        plan = plan_of(document, config, {**kit, **own.tools}, own.networks)
        for warning in document.warnings:
            warn(warning)
        return plan

    async def reload() -> None:
        """All that can be wrong in the files is found before the supervisor takes any of it."""
        plan = load(functools.partial(log.warning, "%s"))
        new = plan.config
        withdrawals.watch(supervisor, plan.channels)
        await supervisor.configure(
            shops=new.shops, stations=new.stations, tools=plan.tools, limits=new.limits
        )
        toolkit.adopt(plan.tools)
        if (new.embedder, new.transcriber) != (config.embedder, config.transcriber):
            log.warning("the embedder and the transcriber stay as they are until a restart")
        try:
            await bots.configure(plan.channels, plan.people)
            await use_webhooks(plan.webhooks)
        except Exception as error:  # The store is full, for example.
            log.error("the channels and webhooks are not all up to date; reload again: %s", error)
        else:
            log.warning("reloaded; the stations are %s", ", ".join(supervisor.stations))

    own = application.load(app)
    toolkit, withdrawals = Toolkit(given.data, with_shell=shell), Withdrawals()
    config = (plan := load(warn)).config
    logs.start(log_format, log_level)
    with otel.spans():
        async with (
            signals.obeyed() as (attach, hangups),
            open_supervisor(
                store=given.store,
                shops=config.shops,
                stations=config.stations,
                tools=plan.tools,
                hooks=[withdrawals, *own.hooks],
                limits=config.limits,
                embedder=config.embedder,
                transcriber=config.transcriber,
            ) as supervisor,
            trio.open_nursery() as nursery,
        ):
            attach(supervisor)
            withdrawals.watch(supervisor, plan.channels)
            await (bots := Bots(supervisor, nursery)).configure(plan.channels, plan.people)
            listening = {"host": host, "port": port, "origins": cors, "ready": ready}
            serving = functools.partial(daemon.serve, store=given.store, webhooks=plan.webhooks)
            use_webhooks = await nursery.start(functools.partial(serving, supervisor, **listening))
            async for _ in hangups:
                try:
                    await reload()
                except Exception as error:  # No file may stop a daemon that is running.
                    why = error if isinstance(error, WrymeError) else repr(error)
                    log.error("nothing is changed, so the old shops and stations stay: %s", why)
