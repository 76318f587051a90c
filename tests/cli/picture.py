"""Make docs/chat.svg from a real chat in tmux: `python -m tests.cli.picture`."""

import io
import os
import re
import tempfile
from pathlib import Path

import trio
from rich.console import CONSOLE_SVG_FORMAT, Console
from rich.terminal_theme import DIMMED_MONOKAI
from rich.text import Text

from tests.cli.test_terminal import Tmux
from wryme_actors.testing import Call, Think, open_shop

PICTURE = Path(__file__).parents[2] / "docs/chat.svg"
SCRIPT = [
    [Think("The log will say."), Call("shell", {"command": "grep -h ERROR *.log"})],
    "The backup failed because **/srv is full**. Free space, then run `backup -r`.",
    Call("remind", {"text": "resume the backup", "after": 2}),
    "I will.",
    "Time to resume the backup. Shall I run it?",
]


async def capture(home):
    (home / "backup.log").write_text("02:00 started\n02:14 ERROR /srv: no space left on device\n")
    tmux = Tmux(f"{home}/tmux", home)
    async with open_shop(*SCRIPT) as fake:
        try:
            await tmux.chat("--url", fake.url, "--window", "ops")
            await tmux.enter("Why did last night's backup fail?")
            await tmux.shows("run it? [y/N]")
            await tmux.enter("y")
            await tmux.shows("backup -r")
            await tmux.enter("Remind me in two seconds.")
            await tmux("send", "-l", "Yes, and tell me wh")
            await tmux.shows("Shall I run it?\nops> Yes")
            return await tmux("capturep", "-p", "-e", "-S", "-")
        finally:
            await tmux("kill-server", check=False)


def draw(screen):
    console = Console(width=80, record=True, file=io.StringIO())
    console.print(Text.from_ansi(screen.rstrip()))
    # rich's own template fetches a font from the web.
    template = re.sub(r"@font-face \{\{.*?\}\}|<!--.*?-->", "", CONSOLE_SVG_FORMAT, flags=re.DOTALL)
    return console.export_svg(title="wryme", theme=DIMMED_MONOKAI, code_format=template)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        path = os.environ["PATH"]
        os.environ.clear()
        os.environ.update(HOME=home, PATH=path, SHELL="/bin/sh", LANG="C.UTF-8")
        PICTURE.write_text(draw(trio.run(capture, Path(home))), encoding="utf-8")
