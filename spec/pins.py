"""Which version of each spec binds us, and how a copy of it is had."""

import argparse
import hashlib
import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import httpx
import trio

Json = dict[str, Any]

HOME = Path(__file__).parent
_HOST = "https://raw.githubusercontent.com"
_PATIENCE = 4.0


class PullError(Exception):
    pass


def read_pins(home: Path) -> dict[str, Json]:
    return dict(json.loads((home / "pins.json").read_bytes()))


def load(name: str, home: Path = HOME) -> Json | None:
    """A spec's schemas by name, or None unless they were pulled for the pin as it now stands."""
    try:
        kept = json.loads((home / "pulled" / f"{name}.json").read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return dict(kept["schemas"]) if kept["pin"] == read_pins(home)[name] else None


def cut(schemas: Json, roots: Sequence[str]) -> Json:
    """The schemas that the roots reach. With no roots, all of them."""
    kept: Json = {}
    wanted = list(roots or schemas)
    while wanted:
        if (name := wanted.pop()) not in kept:
            kept[name] = schemas[name]
            wanted += re.findall(r'"\$ref": "#/components/schemas/([^"/]+)', json.dumps(kept[name]))
    return kept


async def _fetch(name: str, pin: Json, host: str) -> bytes:
    folder = os.environ.get("WRYME_SPEC_DIR")
    url = f"{host}/{pin['repository']}/{pin['commit']}/{pin['path']}"
    try:
        if folder:
            return await trio.Path(folder, f"{name}.json").read_bytes()
        # Only the async client's timeout covers a name lookup, which is what hangs offline.
        async with httpx.AsyncClient(timeout=_PATIENCE, follow_redirects=True) as client:
            return (await client.get(url)).raise_for_status().content
    except (OSError, httpx.HTTPError) as error:
        why = str(error).partition("\n")[0] or type(error).__name__
        raise PullError(f"cannot get {name}.json from {folder or url}: {why}") from None


def _pull(name: str, pin: Json, home: Path, host: str) -> Json:
    """Keep the spec, and return its pin. A pin without a hash takes that of what comes."""
    document = trio.run(_fetch, name, pin, host)
    found = hashlib.sha256(document).hexdigest()
    if pin["sha256"] not in (found, None):
        raise PullError(f"{name}.json has the sha256 {found}, but {pin['sha256']} is pinned")
    pin = pin | {"sha256": found}
    try:
        schemas = cut(json.loads(document)["components"]["schemas"], pin["roots"])
    except (ValueError, KeyError) as error:
        raise PullError(f"{name}.json is not the OpenAPI document expected: {error!r}") from None
    (home / "pulled").mkdir(exist_ok=True)
    (home / "pulled" / f"{name}.json").write_text(json.dumps({"pin": pin, "schemas": schemas}))
    return pin


def main(argv: Sequence[str] | None = None, home: Path = HOME, host: str = _HOST) -> int:
    pins = read_pins(home)
    parser = argparse.ArgumentParser(
        prog="spec/pull",
        description="Fetch the pinned specs into spec/pulled/, unless they are there.",
        epilog="With WRYME_SPEC_DIR set, NAME.json is read from that folder instead.",
    )
    parser.add_argument("--move", nargs=2, metavar=("NAME", "COMMIT"), help="pin another commit")
    parser.add_argument("--path", help="with --move: the document's new path in its repository")
    options = parser.parse_args(argv)
    try:
        if options.move:
            name, commit = options.move
            if name not in pins or not re.fullmatch(r"[0-9a-f]{40}", commit):
                parser.error(f"--move takes {' or '.join(pins)}, and all 40 digits of a commit")
            moved = {"commit": commit, "path": options.path or pins[name]["path"], "sha256": None}
            pins[name] = _pull(name, pins[name] | moved, home, host)
            (home / "pins.json").write_text(json.dumps(pins, indent=2) + "\n")
        for name, pin in pins.items():
            if load(name, home) is None:
                _pull(name, pin, home, host)
    except PullError as error:
        print(f"spec/pull: {error}", file=sys.stderr)
        return 1
    return 0
