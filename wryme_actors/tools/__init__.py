"""Opt-in tool sets. Pass each as one element of `open_supervisor`'s `tools`."""

from wryme_actors.tools.book_tool import book
from wryme_actors.tools.delegate_tool import delegates
from wryme_actors.tools.mcp_tools import mcp
from wryme_actors.tools.note_tools import notes
from wryme_actors.tools.reminder_tools import reminders
from wryme_actors.tools.shell_tool import shell

__all__ = ["book", "delegates", "mcp", "notes", "reminders", "shell"]
