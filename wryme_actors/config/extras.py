"""What to install when an extra is missing."""

import contextlib
import re
import shlex
from collections.abc import Iterator

from wryme_actors.errors import ConfigError


def advice(extra: str) -> str:
    """Say how to install an extra.

    The command names the extra's own packages, so it works however wryme-actors was installed.
    """
    from importlib.metadata import requires  # slow to import

    packages = [
        requirement.partition(";")[0].strip()
        for requirement in requires("wryme-actors") or ()
        if re.search(f"extra == .{extra}.$", requirement)
    ]
    return (
        f"the extra {extra!r}: pip install {shlex.join(packages)}"
        f" (or in a checkout: pip install '.[{extra}]')"
    )


@contextlib.contextmanager
def needed(extra: str) -> Iterator[None]:
    """Wrap the import of an optional package, so that a failure says which extra to install."""
    try:
        yield
    except ImportError as error:
        raise ConfigError(f"{error}; this needs {advice(extra)}") from None
