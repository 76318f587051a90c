"""The daemon's log lines, with the time and, where a record has them, the window and the turn."""

import datetime
import json
import logging
from typing import Any

from wryme_actors.cli.output import safe


class JsonLines(logging.Formatter):
    """One JSON object to a line."""

    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(self.fields(record))

    def fields(self, record: logging.LogRecord) -> dict[str, Any]:
        time = datetime.datetime.fromtimestamp(record.created, datetime.UTC)
        found = {
            "time": time.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "level": record.levelname,
            "logger": record.name,
            "window": getattr(record, "window", None),
            "turn": getattr(record, "turn", None),
            "message": super().format(record),
        }
        return {name: value for name, value in found.items() if value is not None}


class TextLines(JsonLines):
    """A message's later lines are indented, so that no text can pass for a record of its own."""

    def format(self, record: logging.LogRecord) -> str:
        fields = self.fields(record)
        where = [f"{name}={fields[name]!r}" for name in ("window", "turn") if name in fields]
        message = "\n  ".join(safe(fields["message"]).splitlines())
        return " ".join([fields["time"], fields["level"], *where, message])


FORMATS = {"text": TextLines, "json": JsonLines}
LEVELS = ("debug", "info", "warning", "error")


def start(format: str, level: str) -> None:
    """`level` is for our own records. httpx's at INFO have URLs, in which there may be keys."""
    handler = logging.StreamHandler()
    handler.setFormatter(FORMATS[format]())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("wryme_actors").setLevel(level.upper())
