"""The `wryme` command: a thin layer over the public API."""

import sys
from typing import NoReturn

import click

from wryme_actors.cli import options, prompt
from wryme_actors.cli.options import Options
from wryme_actors.cli.output import warn
from wryme_actors.cli.running import run
from wryme_actors.errors import WrymeError


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.option("-p", "--prompt", "text", help="Print one reply. Piped input is added to the text.")
@options.window
@options.models
@options.places
@click.version_option(package_name="wryme-actors", message="wryme-actors %(version)s")
def wryme(given: Options, text: str | None) -> None:
    """Talk to language models in windows that last. With no command, start a chat."""
    sys.exit(run(prompt.answer, given, prompt.with_piped_input(text or "")))


def main() -> NoReturn:
    try:
        sys.exit(wryme.main(prog_name="wryme", standalone_mode=False))
    except click.Abort:
        sys.exit(130)
    except click.ClickException as error:
        warn(error.format_message())
        sys.exit(error.exit_code)
    except (WrymeError, OSError) as error:
        warn(str(error))
        sys.exit(1)
