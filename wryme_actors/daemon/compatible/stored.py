"""Responses that can be read again, and continued, by their ids.

A response in a named window is only a pointer into it, so what is erased there is gone here too.
One from a scratch window holds the lines that it added, and names the response that it follows.
"""

import contextlib

import attrs

from wryme_actors import Window
from wryme_actors.daemon.access import Access
from wryme_actors.daemon.compatible import lines, responses
from wryme_actors.daemon.compatible.errors import Json, Rejected
from wryme_actors.daemon.compatible.following import Answer, Audience, Follower, Place
from wryme_actors.daemon.compatible.lines import Line
from wryme_actors.daemon.compatible.records import Record, Records
from wryme_actors.daemon.compatible.requests import Asked
from wryme_actors.daemon.problems import Forbidden


@attrs.frozen
class StoredResponses:
    """Those that one caller reaches. The others are as absent as those that never were."""

    _access: Access
    _records: Records

    async def point(self, asked: Asked, window: Window, place: Place) -> None:
        """Say where a response is. The entry before it tells this window from a namesake."""
        key = _key(responses.id_of(asked))
        head: Json = {"scope": window.name, "place": attrs.asdict(place)}
        head["mark"] = await mark_of(window, place)
        if (record := await self._records.find(key)) and await self._records.body(record):
            await self._records.change(record, head)
        else:
            body = {"response": responses.blank(asked)}
            await self._records.put(key, head, self._access.limits.response_retention, body)

    async def keep(self, asked: Asked, answer: Answer, added: list[Line], parent: bool) -> None:
        await self._records.put(
            _key(responses.id_of(asked)),
            {"scope": self._access.grant.prefix},
            self._access.limits.response_retention,
            {"response": responses.whole(asked, answer), "lines": lines.as_chat(added)},
            _key(asked.previous) if asked.previous and parent else None,
        )

    async def read(self, id: str) -> Json:
        record, body = await self._find(id)
        response: Json = body["response"]
        if "place" not in record.head:
            return response
        follower = await self._follower(id, record)
        return responses.filled(response, follower.answer)

    async def window_of(self, id: str) -> str | None:
        record, _ = await self._find(id)
        return record.head["scope"] if "place" in record.head else None

    async def conversation(self, id: str) -> list[Line]:
        """All that led to a response, and the response itself."""
        record, body = await self._find(id)
        if "place" in record.head:
            follower = await self._follower(id, record)
            if not follower.answer.whole:
                raise Rejected(f"response {id!r} is still in progress", "previous_response_id")
            window = await self._access.existing(record.head["scope"])
            history = await window.history(limit=follower.position)
            return lines.from_history([one for one in history if one.turn <= follower.place.turn])
        chain = [body["lines"]]
        while record.parent:
            older = await self._records.find(record.parent, even_expired=True)
            if not (older and (body := await self._records.body(older))):
                raise _absent(id)
            chain.append(body["lines"])
            record = older
        return [line for added in reversed(chain) for line in lines.from_chat(added)]

    async def _find(self, id: str) -> tuple[Record, Json]:
        record = await self._records.find(_key(id))
        reached = record and self._access.grant.reaches(record.head["scope"])
        if not (record and reached and (body := await self._records.body(record))):
            raise _absent(id)
        return record, body

    async def _follower(self, id: str, record: Record) -> Follower:
        place, window = Place(**record.head["place"]), None
        with contextlib.suppress(Forbidden):
            window = await self._access.find(record.head["scope"])
        if not window or await mark_of(window, place) != record.head["mark"]:
            raise _absent(id)
        follower = Follower(window, place, Audience())
        await follower.look()
        return follower


async def mark_of(window: Window, place: Place) -> float | None:
    """The time of the latest entry that was there when the place was noted."""
    known = place.start if place.stop is None else place.stop
    last = await window.history(known - 1, limit=1) if known else []
    return last[0].at if last else None


def _key(id: str) -> str:
    return f"response {id[:100]}"


def _absent(id: str) -> Rejected:
    message = f"there is no stored response with the id {id[:100]!r}"
    return Rejected(message, status=404, code="response_not_found")
