"""Attachments, stored once by their hash. Entries, the queue and signals hold only references.

Each window counts its uses of a blob, and the transaction that ends the last use deletes it.
"""

import zlib
from collections.abc import Collection, Iterable, Mapping

from wryme_actors.errors import Refused
from wryme_actors.history import attachments
from wryme_actors.history.entries import Entry
from wryme_actors.store.engine.database import Tx

_BUCKETS = 64


def keep(tx: Tx, win: int, entry: Entry, urls: Mapping[str, str]) -> None:
    """Count an entry's uses, and store those of its `urls` that are new."""
    _lock(tx, map(str, attachments.references([entry])), shared=True)
    for reference in sorted(map(str, attachments.references([entry]))):
        if not tx.value("SELECT 1 FROM blobs WHERE reference = ?", reference):
            sql = "INSERT INTO blobs VALUES (?, ?) ON CONFLICT DO NOTHING"
            tx.run(sql, reference, tx.private(urls[reference]))
        tx.run(
            "INSERT INTO blob_uses VALUES (?, ?, 1)"
            " ON CONFLICT (win, reference) DO UPDATE SET uses = blob_uses.uses + 1",
            *(win, reference),
        )


def share(tx: Tx, win: int, entry: Entry) -> None:
    """Count the uses of an entry that was copied from another window."""
    try:
        keep(tx, win, entry, {})
    except KeyError:
        raise Refused("an attachment was erased while it was being copied") from None


def load(tx: Tx, reference: str) -> str | None:
    sql = "SELECT text_of(url) FROM blobs WHERE reference = ?"
    url: str | None = tx.value(sql, str(reference))
    return url


def release(tx: Tx, win: int, entry: Entry) -> None:
    """Take back an entry's uses."""
    references = [*map(str, attachments.references([entry]))]
    for reference in references:
        sql = "UPDATE blob_uses SET uses = uses - 1 WHERE win = ? AND reference = ?"
        tx.run(sql, win, reference)
    if references:
        tx.run("DELETE FROM blob_uses WHERE win = ? AND uses <= 0", win)
        _free(tx, references)


def forget_window(tx: Tx, win: int) -> None:
    used = tx.run("DELETE FROM blob_uses WHERE win = ? RETURNING reference", win)
    _free(tx, [reference for (reference,) in used])


def _free(tx: Tx, references: Collection[str]) -> None:
    _lock(tx, references, shared=False)
    for reference in references:
        if not tx.value("SELECT 1 FROM blob_uses WHERE reference = ? LIMIT 1", reference):
            tx.run("DELETE FROM blobs WHERE reference = ?", reference)


def _lock(tx: Tx, references: Iterable[str], *, shared: bool) -> None:
    """No node may free a blob that another is starting to use.

    Blobs share a few locks, since PostgreSQL's lock table has room for only some thousands.
    """
    for bucket in sorted({zlib.crc32(reference.encode()) % _BUCKETS for reference in references}):
        tx.database.exclude(f"blobs {bucket}", shared=shared)
