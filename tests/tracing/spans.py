"""A program whose real SDK exports the spans of a few turns to the URL that it is given."""

import sys

import trio
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from wryme_actors import Limits, Station, open_supervisor
from wryme_actors.testing import Call, Fail, open_shop
from wryme_actors.tools import delegates


async def main():
    replies = (
        Fail(503),
        Call("delegate", {"task": "private task"}),
        "private finding",
        "private end",
    )
    async with open_shop(*replies, default="ok") as fake:
        settings = {
            "store": "store.db",
            "shops": [fake.shop()],
            "stations": [Station(name="main", model="scripted")],
            "tools": [delegates()],
            "limits": Limits(backoff=0),
        }
        # The message waits in the store, as it would for another node.
        async with open_supervisor(**settings, only=[]) as supervisor:
            with trace.get_tracer("app").start_as_current_span("caller"):
                await (await supervisor.window("a")).say("private question")
        with trace.get_tracer("app").start_as_current_span("start-up"):
            async with open_supervisor(**settings, only="a") as supervisor:
                await (await supervisor.window("a")).idle()


provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(sys.argv[1])))
trace.set_tracer_provider(provider)
trio.run(main)
provider.shutdown()
