"""A command's output as a terminal would leave it, in bounded memory.

The last lines are the screen, on which the cursor may move and overwrite. Lines that scroll off it
are final, and only their head and tail are kept. Colours and all other escapes are dropped.
"""

import codecs
import re

_ROWS = 100
_COLUMNS = 4_096  # A longer line scrolls off as it is, and can no longer be overwritten.
_CONTROL = re.compile(
    r"\x1b\[(?P<numbers>[0-?]{0,64})[ -/]{0,4}(?P<command>[@-~])"
    r"|\x1b[\]PX^_][^\a\x1b\n]{0,2048}(?:\a|\x1b\\)"  # a title, a link or the like
    r"|\x1b[ -/]{0,4}[0-~]"
    r"|[\r\b\a\x0e\x0f\x1b]"
)
_UNFINISHED = re.compile(
    r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}|[\]PX^_][^\a\x1b\n]{0,2048}\x1b?|[ -/]{0,4})\Z"
)


class Terminal:
    def __init__(self, most: int) -> None:
        self._half = max(most * 9 // 20, 1)  # leaves room for the words around them
        self._scrolled = bytearray()
        self._cut = 0
        self._screen = [""]
        self._row = self._column = 0
        self._saved = (0, 0)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = ""  # an escape whose end has yet to come

    def add(self, data: bytes | bytearray) -> None:
        text = self._unfinished + self._decoder.decode(data)
        unfinished = _UNFINISHED.search(text)
        end = unfinished.start() if unfinished else len(text)
        text, self._unfinished, done = text[:end].replace("\r\n", "\n"), text[end:], 0
        for control in _CONTROL.finditer(text):
            self._write(text[done : control.start()])
            self._obey(control["command"] or control[0], control["numbers"] or "")
            done = control.end()
        self._write(text[done:])

    def __str__(self) -> str:
        kept = self._scrolled + "\n".join(self._screen).encode() + self._decoder.getstate()[0]
        if cut := self._cut + self._trim(kept):
            kept[self._half : self._half] = f"\n[{cut} bytes cut]\n".encode()
        return kept.decode(errors="replace")

    def _write(self, text: str) -> None:
        if not text:
            return
        screen, (first, *lines) = self._screen, text.split("\n")
        self._overwrite(first)
        while lines and self._row < len(screen) - 1:
            self._row, self._column = self._row + 1, 0
            self._overwrite(lines.pop(0))
        if lines:
            screen += lines
            self._row, self._column = len(screen) - 1, len(lines[-1])
        if len(screen[self._row]) > _COLUMNS or (lines and max(map(len, lines)) > _COLUMNS):
            gone, screen[:] = "\n".join(screen[:-1]) + "\n" * (len(screen) > 1), screen[-1:]
            if len(screen[0]) > _COLUMNS:
                gone, screen[0] = gone + screen[0], ""
            self._row, self._column = 0, len(screen[0])
            self._scroll(gone)
        elif (extra := len(screen) - _ROWS) > 0:
            self._scroll("\n".join(screen[:extra]) + "\n")
            del screen[:extra]
            self._row -= extra

    def _overwrite(self, text: str) -> None:
        if text:
            line, start = self._screen[self._row], self._column
            self._column += len(text)
            self._screen[self._row] = line[:start].ljust(start) + text + line[self._column :]

    def _obey(self, command: str, numbers: str) -> None:
        if command == "m":  # a colour, and by far the commonest
            return
        first, second, *_ = (int(n) if n.isdigit() else 0 for n in f"{numbers};".split(";"))
        screen, row, column, steps = self._screen, self._row, self._column, first or 1
        match command:
            case "\r" | "G":
                column = steps - 1
            case "\b" | "D":
                column -= steps
            case "C":
                column += steps
            case "A" | "F" | "\x1bM":
                row, column = row - steps, 0 if command == "F" else column
            case "B" | "E":
                row, column = row + steps, 0 if command == "E" else column
            case "H" | "f":
                row, column = steps - 1, second - 1
            case "s" | "\x1b7":
                self._saved = row, column
            case "u" | "\x1b8":
                row, column = self._saved
            case "K" | "J":
                line = screen[row]
                screen[row] = {0: line[:column], 1: " " * column + line[column:]}.get(first, "")
                if command == "J" and first == 0:
                    del screen[row + 1 :]
                elif command == "J" and first == 2:
                    screen[:], row = [""], 0
        self._row, self._column = min(max(row, 0), _ROWS - 1), min(max(column, 0), _COLUMNS)
        screen += [""] * (self._row + 1 - len(screen))

    def _scroll(self, text: str) -> None:
        self._scrolled += text.encode()
        self._cut += self._trim(self._scrolled)

    def _trim(self, kept: bytearray) -> int:
        """Cut out the middle, and return its length."""
        extra = max(len(kept) - 2 * self._half, 0)
        del kept[self._half : self._half + extra]
        return extra
