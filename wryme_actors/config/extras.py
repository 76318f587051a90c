"""What to install when an extra is missing."""

import contextlib
import re
import shlex
from collections.abc import Iterator

from wryme_actors.errors import ConfigError


def advice(extra: str) -> str:
    """It names the extra's packages, which works however this one was installed."""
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
    """Put this around a late import."""
    try:
        yield
    except ImportError as error:
        raise ConfigError(f"{error}; this needs {advice(extra)}") from None
