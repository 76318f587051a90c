"""The sandbox, which is bubblewrap's. A command sees only what is listed here. All of this blocks.

It has the system's programs, this Python and the folders that tools share, all read-only, and one
folder to write in. Whatever is private and lies inside any of those is covered over.
"""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from msgspec import Struct

WORKSPACE = "/workspace"  # This is where a command finds its window's folder.

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
# The rest of /etc holds other programs' secrets.
_SETTINGS = (
    *("alternatives", "fonts", "ld.so.cache", "localtime", "mime.types", "os-release", "papersize"),
    *("passwd", "group", "nsswitch.conf", "matplotlibrc", "ImageMagick-*", "java-*", "R", "texmf"),
    *("ssl/certs", "ssl/openssl.cnf", "pki/tls/certs", "pki/ca-trust", "ca-certificates"),
)
_FOR_NETWORK = ("hosts", "resolv.conf", "services", "protocols")
_OF_PYTHON = ("bin", "lib", "lib64", "share", "ssl", "pyvenv.cfg")
_VARIABLES = ("LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ")
_APART = ("--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--hostname", "sandbox")
_PROBE_SECONDS = 10


class Sandbox(Struct, frozen=True):
    program: str
    sizes: bool  # whether it can cap /tmp, which takes bubblewrap 0.7

    def command(
        self,
        folder: Path,
        seen_at: str,
        *,
        shared: Iterable[Path] = (),
        hidden: Iterable[Path] = (),
        network: bool = False,
        temporary_bytes: int,
    ) -> list[str]:
        """What goes before a command. `folder` is the one that it may write in."""
        size = ["--size", str(temporary_bytes)] * self.sizes
        argv = [self.program, *_APART, *["--share-net"] * network, "--proc", "/proc"]
        argv += ["--dev", "/dev", *size, "--tmpfs", "/dev/shm", *size, "--tmpfs", "/tmp"]
        wanted = [path for path in (*_programs(network), *shared) if path.exists()]
        # A virtual environment may lie in the folder, where a command could add a link to anything.
        wanted = [one for one in wanted if not (one.is_symlink() and _is_in(folder, one))]
        mounts = {path.resolve(): "--ro-bind" for path in wanted}
        if seen_at == str(folder):
            mounts[folder] = "--bind"
        else:
            argv += ["--bind", str(folder), seen_at]
        links = [one for one in wanted if not any(map(one.is_relative_to, mounts))]
        mounts = _covered(mounts, hidden)
        for path, how in sorted(mounts.items()):
            source = {"--tmpfs": [], "empty": [os.devnull]}.get(how, [str(path)])
            argv += ["--ro-bind" if how == "empty" else how, *source, str(path)]
        for link in dict.fromkeys(links):
            if not any(parent in links for parent in link.parents):
                argv += ["--symlink", str(link.resolve()), str(link)]
        for path, how in mounts.items():
            argv += ["--remount-ro", str(path)] * (how == "--tmpfs")
        return [*argv, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", seen_at, "--"]


def _is_in(folder: Path, path: Path) -> bool:
    return path.parent.resolve().is_relative_to(folder)


def _programs(network: bool) -> Iterator[Path]:
    yield from map(Path, _SYSTEM)
    for pattern in _SETTINGS + _FOR_NETWORK * network:
        yield from Path("/etc").glob(pattern)
    # Not the whole prefix, since a virtual environment may be made in a project's own folder.
    for prefix in (sys.prefix, sys.base_prefix, getattr(sys, "_home", None) or sys.prefix):
        home = Path(prefix)
        yield from [home] if home.name == "bin" else (home / part for part in _OF_PYTHON)


def _covered(mounts: Mapping[Path, str], hidden: Iterable[Path]) -> dict[Path, str]:
    """The mounts, and more to cover what is private in them. The deepest one over a path counts."""
    found = dict(mounts)

    def around(path: Path) -> Path | None:
        return next((parent for parent in path.parents if parent in found), None)

    for path in sorted({one.resolve() for one in hidden if one.exists()} - {*mounts}):
        if (outer := around(path)) and found[outer] != "--tmpfs":
            found[path] = "--tmpfs" if path.is_dir() else "empty"
    # A command could rename a directory above a cover, and the next would find it bare. No mount
    # can be renamed.
    for path in sorted(found):
        if (outer := around(path)) and found[outer] == "--bind":
            found |= dict.fromkeys(path.parents[: path.parents.index(outer)], "--bind")
    return found


def environment() -> dict[str, str]:
    """Nothing else is passed on, since any variable may hold a secret."""
    folders = [str(Path(sys.executable).parent), "/usr/local/bin", "/usr/bin", "/bin"]
    kept = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    shell = "/bin/bash" if Path("/bin/bash").exists() else "/bin/sh"
    return {"LANG": "C.UTF-8", "PATH": ":".join(folders), "HOME": "/tmp", "SHELL": shell} | kept


def find() -> Sandbox | str:
    """The sandbox, or why there is none. Many containers forbid it, which only trying can show."""
    if not (program := shutil.which("bwrap")):
        return "bubblewrap (bwrap) is not installed"
    return _tried(program)


@functools.cache
def _tried(program: str) -> Sandbox | str:
    for sandbox in (Sandbox(program, sizes=True), Sandbox(program, sizes=False)):
        argv = sandbox.command(Path(tempfile.gettempdir()), WORKSPACE, temporary_bytes=4_096)
        try:
            tried = subprocess.run(
                [*argv, "/bin/sh", "-c", "echo inside"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env=environment(),
                timeout=_PROBE_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"bubblewrap cannot be run ({type(error).__name__})"
        if tried.stdout.strip() == b"inside":
            return sandbox
    return f"bubblewrap does not work here ({tried.stderr.decode(errors='replace').strip()})"
