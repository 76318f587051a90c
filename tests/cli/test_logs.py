import json
import logging
import re

from wryme_actors.cli.logs import JsonLines, TextLines

FORGED = "bad\x1b[2J\n2030-01-01T00:00:00.000Z ERROR forged"


def record(**fields):
    return logging.makeLogRecord({"name": "n", "levelname": "WARNING", "created": 1.5} | fields)


def test_a_text_line_has_the_time_window_and_turn_and_stays_one_record():
    first, second = TextLines().format(record(msg=FORGED, window="a\nb", turn=2)).split("\n")
    assert first == r"1970-01-01T00:00:01.500Z WARNING window='a\nb' turn=2 bad␛[2J"
    assert re.match(r" +2030", second)
    assert TextLines().format(record(msg="hi")) == "1970-01-01T00:00:01.500Z WARNING hi"


def test_a_json_line_holds_the_message_and_its_traceback():
    error = (ValueError, ValueError("why"), None)
    line = JsonLines().format(record(msg=FORGED, window="", turn=2, exc_info=error))
    assert line.isprintable()
    assert json.loads(line) == {
        "time": "1970-01-01T00:00:01.500Z",
        "level": "WARNING",
        "logger": "n",
        "window": "",
        "turn": 2,
        "message": f"{FORGED}\nValueError: why",
    }
