"""Server-sent events, framed from bytes as the WHATWG standard says, with a cap on their size."""

import re
from collections.abc import Iterator

from wryme_actors.wire.faults import Fault

_BOM = b"\xef\xbb\xbf"
# Events as nearly all shops spell them. The last group takes all from the first that is otherwise.
_USUAL = re.compile(rb"(?:event: (.*)\n)?data: (.*)\n\n|((?s:.+))")


class Framer:
    def __init__(self, most: int) -> None:
        self._most = most
        self._unended = bytearray()
        self._after_cr = False
        self._first_line = True
        self._name = b""
        self._data = bytearray()
        self._size = 0

    def feed(self, chunk: bytes) -> Iterator[tuple[bytes, bytes]]:
        """Yield the name and the data of each event that this chunk completes."""
        if b"\r" not in chunk and len(chunk) <= self._most:
            first, blank_line, chunk = chunk.partition(b"\n\n")
            yield from self._line_by_line(first + blank_line)  # This ends any event under way.
            for name, data, other in _USUAL.findall(chunk):
                if other:
                    yield from self._line_by_line(other)
                else:
                    yield name, data
        else:
            yield from self._line_by_line(chunk)

    def _line_by_line(self, chunk: bytes) -> Iterator[tuple[bytes, bytes]]:
        for line in self._lines(chunk):
            if not line:
                if self._data:
                    yield self._name, bytes(self._data[:-1])
                self._name, self._data, self._size = b"", bytearray(), 0
                continue
            if self._size + len(line) > self._most:
                raise self._too_big()
            field, _, value = line.partition(b":")
            if field == b"data":
                self._data += value.removeprefix(b" ") + b"\n"
                self._size += len(line)
            elif field == b"event":
                self._name = value.removeprefix(b" ")
            elif field == b"error":  # llama-server's until late 2025, with [DONE] after it
                yield field, value
        if self._size + len(self._unended) > self._most:
            raise self._too_big()

    def _lines(self, chunk: bytes) -> list[bytes]:
        if not chunk:
            return []
        rest = chunk.removeprefix(b"\n") if self._after_cr else chunk
        self._after_cr = chunk.endswith(b"\r")
        lines = rest.splitlines()  # unlike str's, this splits at CR and LF alone
        unended = b"" if chunk.endswith((b"\n", b"\r")) else lines.pop()
        if lines and self._unended:
            lines[0] = bytes(self._unended) + lines[0]
            self._unended.clear()
        if lines and self._first_line:
            lines[0], self._first_line = lines[0].removeprefix(_BOM), False
        self._unended += unended
        return lines

    def _too_big(self) -> Fault:
        return Fault(f"one event is over {self._most} bytes", "see Limits.event_bytes")
