"""Response bodies for tests, built as the scripted shop builds them, and checked as they grow."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Self

from spec.check import check_event
from spec.pins import Json
from wryme_actors.testing import Call, Finish, Say, Think, messages, streams


class _Checked(streams.Stream):
    _reason = ""

    def emit(self, event: Json) -> None:
        if not self._reason:
            check_event(self.protocol, event)
        self.events.append(event)

    @contextlib.contextmanager
    def beyond_spec(self, reason: str) -> Iterator[None]:
        """What is added in this block is not checked."""
        self._reason = _given(reason)
        try:
            yield
        finally:
            self._reason = ""

    def add(self, *actions: str | Say | Think | Call | Finish) -> Self:
        if not self.events:
            self.start()
        for action in actions:
            match action:
                case str():
                    self.say(Say(action))
                case Say():
                    self.say(action)
                case Think():
                    self.think(action)
                case Call():
                    self.call(action)
                case Finish():
                    self.finish(action)
        return self

    def body(self, finish: Finish | None = None) -> bytes:
        """End the response, and return all of it."""
        self.add(finish or Finish())
        return b"".join(map(streams.frame, self.events)) + self.trailer


class Responses(_Checked, streams.ResponsesStream):
    def item(self, item: Json) -> Self:
        """An item that comes whole, such as a hosted tool's."""
        self.add().open(item)
        self.close()
        return self


class Chat(_Checked, streams.ChatStream):
    pass


class Messages(_Checked, messages.MessagesStream):
    def block(self, block: Json) -> Self:
        """A block that comes whole, such as a hosted tool's result."""
        self.add().open(block)
        self.close()
        return self

    def search(self, id: str, query: str) -> Self:
        """A hosted call, whose input is streamed."""
        self.add().use("server_tool_use", Call("web_search", {"query": query}, id))
        return self

    def found(self, id: str, url: str) -> Self:
        page = {"type": "web_search_result", "url": url, "title": "T", "encrypted_content": "E"}
        return self.block({"type": "web_search_tool_result", "tool_use_id": id, "content": [page]})

    def cited(self, text: str, url: str) -> Self:
        place = {"url": url, "title": "T", "cited_text": "C", "encrypted_index": "E"}
        citation = {"type": "web_search_result_location", **place}
        self.add().open({"type": "text", "text": ""})
        self.delta("citations_delta", citation=citation)
        self.output[-1]["citations"] = [citation]
        self.say(Say(text))
        self.close()
        return self

    def stopped(self, reason: str) -> bytes:
        """End the response for this reason, and return all of it."""
        self.stop_reason = reason
        return self.body()


def bent(events: Sequence[Json | str], *, beyond_spec: str) -> bytes:
    """A body as some real server sends it. Text is an event's data as it is, such as `[DONE]`."""
    _given(beyond_spec)
    data = [event.encode() if isinstance(event, str) else streams.encode(event) for event in events]
    return b"".join(b"data: %s\n\n" % line for line in data)


def _given(reason: str) -> str:
    if not reason.strip():
        raise ValueError("beyond_spec needs its reason")
    return reason
