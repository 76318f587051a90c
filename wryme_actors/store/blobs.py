"""Attachments, stored once by their hash. Entries, the queue and signals hold only references.

Each window counts its uses of a blob, and a blob goes in the transaction that ends its last use.
"""

from collections.abc import Iterable, Mapping

from wryme_actors.history import attachments
from wryme_actors.history.entries import Entry
from wryme_actors.store.database import Tx


def keep(tx: Tx, win: int, entry: Entry, urls: Mapping[str, str]) -> None:
    """Count an entry's uses, and store those of its `urls` that are new."""
    for reference in sorted(map(str, attachments.references([entry]))):
        tx.database.exclude(reference)  # Another node may be freeing it just now.
        if not tx.value("SELECT 1 FROM blobs WHERE reference = ?", reference):
            tx.run("INSERT INTO blobs VALUES (?, ?)", reference, urls[reference])
        tx.run(
            "INSERT INTO blob_uses VALUES (?, ?, 1)"
            " ON CONFLICT (win, reference) DO UPDATE SET uses = blob_uses.uses + 1",
            *(win, reference),
        )


def load(tx: Tx, reference: str) -> str | None:
    url: str | None = tx.value("SELECT url FROM blobs WHERE reference = ?", str(reference))
    return url


def forget_window(tx: Tx, win: int) -> None:
    used = tx.run("DELETE FROM blob_uses WHERE win = ? RETURNING reference", win)
    _free(tx, (reference for (reference,) in used))


def _free(tx: Tx, references: Iterable[str]) -> None:
    for reference in sorted(references):
        tx.database.exclude(reference)
        if not tx.value("SELECT 1 FROM blob_uses WHERE reference = ? LIMIT 1", reference):
            tx.run("DELETE FROM blobs WHERE reference = ?", reference)
