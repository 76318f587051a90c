"""What to install when a module of an extra is missing."""

import importlib.metadata
import re
import shlex

_EXTRAS = {
    "pyarrow": "import",
    "mcp": "mcp",
    "psycopg": "postgres",
    "hypercorn": "serve",
    "starlette": "serve",
}


def advice(error: BaseException) -> str | None:
    """What to install, if the error comes of a missing extra, however it was wrapped since."""
    if not isinstance(error, ModuleNotFoundError):
        return advice(error.__context__) if error.__context__ else None
    if not (extra := _EXTRAS.get(str(error.name).partition(".")[0])):
        return None
    packages = [
        requirement.partition(";")[0].strip()
        for requirement in importlib.metadata.requires("wryme-actors") or ()
        if re.search(f"extra == .{extra}.$", requirement)
    ]
    return (
        f"this needs the extra {extra!r}: pip install {shlex.join(packages)}"
        f" (or in a checkout: pip install '.[{extra}]')"
    )
