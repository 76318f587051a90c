"""The store's account of the folders. It is kept here because no command can reach it here.

1. A folder belongs to a circle, a person or a lone window, and has a random name. So no name that a
   user chose is on disk, and a new window or a new store never finds an old folder.
2. Nothing in a folder changes unless a `Change` is open, which is stored first. Changes that
   overlap share their marks, since each may copy from the other.
3. A file that has sources has a `Record`, or else the change that made it is still open. So the
   records and the open changes together cover every mark, even just after a crash.
4. What is `doomed` is for the eraser to remove from the disk. Its row goes only after that.
"""

import json
import os
import secrets
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path

import attrs
from msgspec import Struct

from wryme_actors.errors import Refused
from wryme_actors.history.sources import Sources, joined, marks, people
from wryme_actors.store.cause import read_sources
from wryme_actors.store.engine import erasures
from wryme_actors.store.engine.database import Tx
from wryme_actors.store.row import Row, digest, person_key

# A row of `folder_people` may outlast the files, so it says only where to look.
_NOTE_PERSON = (
    "INSERT INTO folder_people VALUES (?, ?)"
    " ON CONFLICT (person, folder) DO UPDATE SET folder = excluded.folder"
)


class Place(Struct, frozen=True):
    """A folder, and where it is."""

    id: int
    path: Path
    ours: bool = True  # Otherwise it is the application's, and only its marks are followed.


@attrs.frozen
class Record:
    """The sources of one version of a file or a directory."""

    path: str
    content: str  # See `content_of`. It is the same after a rename.
    changed: int  # Its ctime, which no command can set.
    sources: Sources
    doomed: bool = attrs.field(default=False, eq=False)

    @property
    def is_file(self) -> bool:
        return not self.content.endswith("/")

    @property
    def key(self) -> str:
        sources = [[one.kind, one.name] for one in self.sources]
        return digest(_spelled([self.path, self.content, self.changed, sources]))


class Change(Struct, frozen=True):
    id: int
    since: int  # by the clock of the folder's disk
    sources: Sources
    doomed: bool
    orphaned: bool  # Its node has gone.


class Ledger(Struct, frozen=True):
    records: Sequence[Record]
    changes: Sequence[Change]


def content_of(status: os.stat_result) -> str:
    slash = "/" * stat.S_ISDIR(status.st_mode)
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}{slash}"


# Whose the folders are


def _owner(tx: Tx, row: Row) -> str:
    return str(tx.value("SELECT circle FROM windows WHERE id = ?", row.root) or row.circle)


def of_owner(tx: Tx, owner: str) -> list[Place]:
    sql = "SELECT id, path_json FROM folders WHERE owner = ? AND doomed = 0 ORDER BY id"
    return [Place(id, Path(json.loads(path))) for id, path in tx.run(sql, owner)]


def of_window(tx: Tx, row: Row) -> list[Place]:
    return of_owner(tx, _owner(tx, row))


def of_person(tx: Tx, keys: Sequence[str]) -> list[tuple[Place, bool]]:
    """The folders that hold something of a person's, and whether each is their own."""
    sql = (
        "SELECT id, path_json, owner FROM folders WHERE doomed = 0 AND id IN (SELECT id FROM"
        " folders WHERE owner = ? UNION SELECT folder FROM folder_files"
        " WHERE folder IN (SELECT folder FROM folder_people WHERE person = ?) AND people LIKE ?)"
    )
    found = sorted({tuple(one) for key in keys for one in tx.run(sql, key, key, f"%{key}%")})
    return [(Place(id, Path(json.loads(path))), owner in keys) for id, path, owner in found]


def make(tx: Tx, row: Row, root: Path) -> None:
    _insert(tx, _owner(tx, row), root / secrets.token_hex(16))


def of_application(tx: Tx, path: Path) -> Place:
    owner = f"={digest(str(path))}"
    tx.database.exclude(f"folder {owner}")
    if not of_owner(tx, owner):
        _insert(tx, owner, path)
    return Place(of_owner(tx, owner)[0].id, path, ours=False)


def _insert(tx: Tx, owner: str, path: Path) -> None:
    tx.run("INSERT INTO folders (owner, path_json) VALUES (?, ?)", owner, json.dumps(str(path)))


def relocate(tx: Tx, id: int, path: Path) -> None:
    tx.run("UPDATE folders SET path_json = ? WHERE id = ?", json.dumps(str(path)), id)


def hand_over(tx: Tx, owner: str, to: str) -> None:
    """If the new owner has a folder already, the two become one when it is next opened."""
    tx.run("UPDATE folders SET owner = ? WHERE owner = ?", to, owner)


def doom(tx: Tx, owner: str) -> None:
    tx.run("UPDATE folders SET doomed = 1 WHERE owner = ?", owner)


def doom_person(tx: Tx, key: str) -> list[Sources]:
    """Their folders, and what their turns wrote in others. Returns the sources of those files."""
    doom(tx, key)
    tx.run("UPDATE folder_changes SET doomed = 1 WHERE doomed = 0 AND people LIKE ?", f"%{key}%")
    # This waits for any node that is adding a file of theirs, which has locked its row.
    folders = tx.run("DELETE FROM folder_people WHERE person = ? RETURNING folder", key)
    theirs, found = "WHERE folder = ? AND doomed = 0 AND people LIKE ?", []
    for (folder,) in folders:
        values = folder, f"%{key}%"
        found += tx.run(f"SELECT folder, text_of(body) FROM folder_files {theirs}", *values)
        tx.run(f"UPDATE folder_files SET doomed = 1 {theirs}", *values)
    records = ((folder, _record(body)) for folder, body in found)
    return [*{(folder, one.path): one.sources for folder, one in records if one.is_file}.values()]


def owed(tx: Tx) -> list[tuple[Place, bool]]:
    """The folders that hold something doomed, and whether each is doomed whole."""
    found = tx.run(
        "SELECT id, path_json, doomed FROM folders WHERE id IN ("
        " SELECT id FROM folders WHERE doomed = 1"
        " UNION SELECT folder FROM folder_files WHERE doomed = 1"
        " UNION SELECT folder FROM folder_changes WHERE doomed = 1)"
    )
    return [(Place(id, Path(json.loads(path))), bool(whole)) for id, path, whole in found]


def delete(tx: Tx, folder: int) -> None:
    tx.run("DELETE FROM folders WHERE id = ?", folder)
    for table in ("folder_files", "folder_changes", "folder_people"):
        tx.run(f"DELETE FROM {table} WHERE folder = ?", folder)
    erasures.request(tx)


# What is in them


def changes(tx: Tx, folder: int) -> list[Change]:
    found = tx.run(
        "SELECT id, since, text_of(sources), doomed, node NOT IN (SELECT id FROM nodes)"
        " FROM folder_changes WHERE folder = ? ORDER BY id",
        folder,
    )
    return [
        Change(id, since, read_sources(json.loads(sources)), bool(doomed), bool(orphaned))
        for id, since, sources, doomed, orphaned in found
    ]


def read(tx: Tx, folder: int) -> Ledger:
    # In this order, a change that another node closes meanwhile is seen as one or the other.
    open_changes = changes(tx, folder)
    sql = "SELECT text_of(body), doomed FROM folder_files WHERE folder = ?"
    return Ledger([_record(*found) for found in tx.run(sql, folder)], open_changes)


def _record(body: str, doomed: int = 0) -> Record:
    path, content, changed, sources = json.loads(body)
    return Record(path, content, changed, read_sources(sources), bool(doomed))


def marks_at_work(tx: Tx, row: Row) -> Sources:
    """Those that the window's running commands may have come across."""
    found = tx.run("SELECT text_of(sources) FROM folder_changes WHERE win = ?", row.id)
    return marks(one for (stored,) in found for one in read_sources(json.loads(stored)))


def open_change(tx: Tx, row: Row, folder: int, since: int, sources: Sources) -> int:
    if not _lock(tx, folder):
        raise Refused("the folder was deleted or moved just now")
    others = changes(tx, folder)
    for other in others:
        shared = _spelled(joined(other.sources, marks(sources)))
        tx.run("UPDATE folder_changes SET sources = ? WHERE id = ?", tx.private(shared), other.id)
    sources = joined(sources, *(marks(other.sources) for other in others))
    id: int = tx.value(
        "INSERT INTO folder_changes (folder, win, node, since, people, sources)"
        " VALUES (?, ?, ?, ?, ?, ?) RETURNING id",
        *(folder, row.id, tx.node, since, _keys(sources), tx.private(_spelled(sources))),
    )
    return id


def close_change(
    tx: Tx, folder: int, id: int, new: Iterable[Record], outdated: Iterable[Record]
) -> None:
    """Another open change may have moved a file that seems gone, so then all records stay."""
    _lock(tx, folder)
    open_changes = changes(tx, folder)
    if not (own := next((one for one in open_changes if one.id == id), None)):
        return
    if len(open_changes) == 1:
        drop(tx, folder, outdated)
    forgotten = {*people(own.sources)} if own.doomed else None
    for record in new:
        doomed = record.doomed or bool(forgotten and forgotten.issubset(record.sources))
        add(tx, folder, [attrs.evolve(record, doomed=doomed)])
    tx.run("DELETE FROM folder_changes WHERE id = ?", id)


def add(tx: Tx, folder: int, records: Iterable[Record]) -> None:
    for one in records:
        if not tx.run("SELECT 1 FROM folder_files WHERE folder = ? AND key = ?", folder, one.key):
            body = _spelled([one.path, one.content, one.changed, one.sources])
            tx.run(
                "INSERT INTO folder_files VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                *(folder, one.key, _keys(one.sources), int(one.doomed), tx.private(body)),
            )
            for key in _keys(one.sources).split():
                tx.run(_NOTE_PERSON, key, folder)


def drop(tx: Tx, folder: int, records: Iterable[Record]) -> None:
    for one in records:
        tx.run("DELETE FROM folder_files WHERE folder = ? AND key = ?", folder, one.key)
        if one.doomed:
            erasures.request(tx)


def _lock(tx: Tx, folder: int) -> bool:
    """Returns whether the folder is still in use."""
    sql = "UPDATE folders SET doomed = doomed WHERE id = ? RETURNING 1 - doomed"
    return bool(tx.value(sql, folder))


def _keys(sources: Sources) -> str:
    return " ".join(person_key(one.name) for one in people(sources))


def _spelled(value: object) -> str:
    return json.dumps(value, default=dict)
