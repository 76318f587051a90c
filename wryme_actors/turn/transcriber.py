"""Having a shop write down a recording, before the message that carries it is stored."""

from collections.abc import Callable

import trio
from msgspec import Struct

from wryme_actors import backoff
from wryme_actors.actors.writer import Writer
from wryme_actors.config.limits import Limits
from wryme_actors.config.station import Station, priced
from wryme_actors.errors import ConfigError, NotTranscribed
from wryme_actors.history import quoting
from wryme_actors.history.files import File
from wryme_actors.store.engine.thread import in_thread
from wryme_actors.store.history import usage
from wryme_actors.store.reader import Reader
from wryme_actors.transport.setup import Setup
from wryme_actors.wire import transcriptions
from wryme_actors.wire.faults import Fault


class Transcriber(Struct, frozen=True, eq=False):
    _station: Callable[[], Station] | None  # It may change with the supervisor's stations.
    _setup: Setup
    _writer: Writer
    _reader: Reader
    _limits: Limits

    async def transcript(self, win: int, recording: File) -> str:
        """The words under a heading, paid for by the window. Raises `NotTranscribed`."""
        name, seconds = recording.name, self._limits.transcription_timeout
        if not self._station:
            advice = "give the supervisor a transcriber, whose shop serves /audio/transcriptions"
            raise NotTranscribed(name, advice)
        if spent := await self._reader.read_on(win, usage.exhausted):
            raise NotTranscribed(name, spent, passing=True)
        try:
            with trio.move_on_after(seconds):
                words = await self._asked_patiently(win, self._station(), recording)
                heading = f"Transcript of the recording {quoting.quoted(name)}"
                return quoting.under_heading(heading, words or "[No speech was heard.]")
            raise Fault(f"it took over {seconds:g} s (Limits.transcription_timeout)", passing=True)
        except (Fault, ConfigError) as error:
            why, passing = self._setup.roster.redact(str(error)), getattr(error, "passing", False)
            raise NotTranscribed(name, why, passing=passing) from None

    async def _asked_patiently(self, win: int, station: Station, recording: File) -> str:
        limits, retries = self._limits, 0
        while True:
            try:
                return await self._asked(win, station, recording)
            except Fault as fault:
                wait = backoff.delay(retries, limits.backoff, limits.longest_backoff)
                wait = max(wait, fault.retry_after or 0)
                in_time = wait < limits.transcription_timeout
                if not (fault.passing and retries < limits.retries and in_time):
                    raise
            await trio.sleep(wait)
            retries += 1

    async def _asked(self, win: int, station: Station, recording: File) -> str:
        route = await self._setup.router.route(station)
        model = route.origin.model
        kind, body = await in_thread(transcriptions.form, station, model, recording)
        response = await route.connections.client.post(transcriptions.PATH, body, kind)
        words, used = transcriptions.read(response)
        with trio.CancelScope(shield=True):
            await self._writer.commit_on(win, usage.count, model, priced(station, used))
        return words
