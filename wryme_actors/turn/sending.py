"""Sending one request: the turn's end of a protocol stream."""

from collections.abc import Callable

import trio

from wryme_actors.actors.stream import Deltas, Failed, Finished, start_stream
from wryme_actors.config.limits import Limits
from wryme_actors.config.secrets import Secrets
from wryme_actors.config.station import Station
from wryme_actors.history.entries import Call, Hosted, Step
from wryme_actors.history.events import ToolCalled, ToolReturned
from wryme_actors.history.transcript import Transcript
from wryme_actors.store.patience import until_available
from wryme_actors.store.reader import Reader
from wryme_actors.transport.routing import Route, Router
from wryme_actors.turn.journal import Journal
from wryme_actors.turn.places import Place
from wryme_actors.wire.decoder import Answer, Live
from wryme_actors.wire.renderer import Rendered, Renderer
from wryme_actors.wire.request import Request


class Sender:
    def __init__(
        self,
        journal: Journal,
        reader: Reader,
        place: Place,
        limits: Limits,
        secrets: Secrets,
        watched: Callable[[], bool],
    ) -> None:
        self._journal = journal
        self._reader = reader
        self._place = place
        self._limits = limits
        self._secrets = secrets
        self._watched = watched

    async def route(self, router: Router, station: Station) -> Route:
        if not router.knows(station):  # The shops must be asked for their models.
            self._place.leave()
        return await router.route(station)

    async def render(
        self, renderer: Renderer, transcript: Transcript, request: Request
    ) -> Rendered:
        self._place.take(request.station.name)
        urls = None
        if references := renderer.references(transcript, request):
            urls = await until_available(lambda: self._reader.urls(references))
        return renderer.render(transcript, request, urls)

    async def send(self, route: Route, request: Rendered, *, aside: bool) -> Answer:
        """Raises the stream's `Fault`. Watchers and the history see nothing of an `aside`."""
        message = None
        try:
            async with route.connections.place_in_line(), trio.open_nursery() as nursery:
                self._place.leave()
                messages = start_stream(
                    nursery, route.connections, request, self._limits, self._secrets, self._watched
                )
                # A cancel reaches the stream, which then still says what had come.
                with messages, trio.CancelScope(shield=True):
                    while isinstance(message := await messages.receive(), Deltas):
                        for piece in () if aside else message.pieces:
                            self._show(piece)
                if isinstance(message, Failed):
                    self._keep(message, route, aside)
        except BaseException:
            if isinstance(message, Finished):  # A cancel came at the very end, so no call is run.
                parts = tuple(part for part in message.answer.parts if not isinstance(part, Call))
                self._keep(Failed(None, parts, message.answer.usage, message.receipt), route, aside)
            raise
        if isinstance(message, Finished):
            return message.answer
        # If the stream was cancelled, so was its nursery, which has raised by now.
        assert isinstance(message, Failed) and message.fault
        raise message.fault

    async def wait(self, seconds: float) -> None:
        self._place.leave()
        await trio.sleep(seconds)

    def _keep(self, failed: Failed, route: Route, aside: bool) -> None:
        if (fault := failed.fault) and fault.passing and fault.retry_after:
            fault.retry_after = min(fault.retry_after, self._limits.longest_backoff)
            # This comes before the next in line is let in, so that it waits too.
            route.connections.close_for(fault.retry_after)
        if failed.parts and not aside:
            self._journal.add(Step(failed.parts, route.origin, "failed", failed.usage))
        else:
            self._journal.waste(failed.usage)

    def _show(self, piece: Live) -> None:
        publish, row = self._journal.publish, self._journal.row
        if isinstance(piece, Hosted):
            call = row.name, row.turns, piece.id, piece.name
            publish(ToolCalled(*call, piece.arguments, hosted=True))
            publish(ToolReturned(*call, piece.output, piece.ok, hosted=True))
        else:
            channel, text = piece
            publish(channel(row.name, row.turns, text))
