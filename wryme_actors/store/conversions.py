"""Converting an older store's rows, once `schema.statements` has brought its tables up to date.

The caller holds the one transaction that does it all. A corrupt row is left for its own window to
find, and keeps no other window out.
"""

import contextlib
import json
import time

import attrs

from wryme_actors.config.limits import Limits
from wryme_actors.history import attachments
from wryme_actors.history.entries import Delivery, Entry, Message, Omission, Summary
from wryme_actors.history.sources import Sources, joined, person
from wryme_actors.memory.pages import rewritten
from wryme_actors.store.book import books, pages, threads
from wryme_actors.store.engine import codec
from wryme_actors.store.engine.database import Corrupt, Database, Tx
from wryme_actors.store.history import blobs, entries, sourced
from wryme_actors.store.row import Row, digest, family_of, hour_of, person_key
from wryme_actors.store.windows import drafts, windows


def convert(database: Database, version: int) -> None:
    tx = Tx(database, Limits(), node=0)
    tx.now = time.time()
    if version == 1:
        _set_images_apart(tx)
        _note_last_activity(tx)
    if version in (1, 2):
        _mark_revisions(tx)
        _index_windows(tx)
        _index_books(tx)
        _share_out_the_empty_circle(tx)
        _bring_back_lost_books(tx)
        _measure_reaches(tx)
        _name_the_speakers(tx)
        _name_those_who_wait(tx)
        drafts.discard(tx, [win for (win,) in tx.run("SELECT id FROM windows WHERE draft = 1")])
    tx.save()


def _set_images_apart(tx: Tx) -> None:
    """One row is in memory at a time, since each may hold many megabytes."""
    # In JSON, a quote that is part of some text has a backslash before it, so this finds only keys.
    has_images = """text_of(body) LIKE '%"images":[%'"""
    for table, key in (("entries", "position"), ("items", "id")):
        where = f"WHERE win = ? AND {key} = ?"
        for win, place in tx.run(f"SELECT win, {key} FROM {table} WHERE {has_images}"):
            body = tx.value(f"SELECT text_of(body) FROM {table} {where}", win, place)
            try:
                entry, urls = attachments.set_apart(codec.decode(body))
            except Corrupt:
                continue
            blobs.keep(tx, win, entry, urls)
            body = tx.private(codec.encode(entry))
            tx.run(f"UPDATE {table} SET body = ? {where}", body, win, place)
            if table == "items":
                size = attachments.size(entry)
                tx.run(f"UPDATE items SET attached = ? {where}", size, win, place)


def _note_last_activity(tx: Tx) -> None:
    """A window whose last entry cannot tell counts as active now, so that no `prune` takes it."""
    tx.run("UPDATE windows SET active = ?", tx.now)
    for win, length in tx.run("SELECT id, length FROM windows WHERE length > 0"):
        with contextlib.suppress(Corrupt):
            if at := codec.decode("".join(entries.bodies(tx, win, length - 1, length))).at:
                tx.run("UPDATE windows SET active = ? WHERE id = ?", at, win)


def _mark_revisions(tx: Tx) -> None:
    sql = "SELECT win, position FROM entries WHERE text_of(body) LIKE ? OR text_of(body) LIKE ?"
    for win, position in sorted(tx.run(sql, '%"Summary"%', '%"Omission"%')):
        with contextlib.suppress(Corrupt):
            [entry] = entries.decoded(tx, win, position, position + 1)
            sql = "UPDATE entries SET revises = ?, lull = ? WHERE win = ? AND position = ?"
            tx.run(
                sql, entries.revises(entry), entries.lull(tx, win, position, entry), win, position
            )


def _index_windows(tx: Tx) -> None:
    tx.save()
    for win, name, active in tx.run("SELECT id, text_of(name_json), active FROM windows"):
        with contextlib.suppress(ValueError, AttributeError):  # Its name is corrupt.
            sql = "UPDATE windows SET family = ?, active_hour = ? WHERE id = ?"
            tx.run(sql, family_of(json.loads(name)), hour_of(active), win)


def _measure_reaches(tx: Tx) -> None:
    for (win,) in tx.run("SELECT id FROM windows WHERE circle NOT LIKE ?", "#%"):
        with contextlib.suppress(ValueError, TypeError):  # Its settings are corrupt.
            tx.window(win).measure_reach()


def _index_books(tx: Tx) -> None:
    """The index held words, and now holds digests."""
    for (circle,) in tx.run("SELECT DISTINCT circle FROM pages"):
        member = tx.peek(tx.value("SELECT min(id) FROM windows WHERE circle = ?", circle) or 0)
        nameless = None if circle.startswith("#") else books.unnamed(circle)
        pages.begin_book(tx, circle, member.settings.circle if member else nameless)
        for id, page in pages.of_book(tx, circle):
            threads.index_page(tx, circle, id, page)
            with contextlib.suppress(Corrupt):
                threads.index_spans(tx, "page = ?", id)


def _share_out_the_empty_circle(tx: Tx) -> None:
    """An empty name made a circle. Each window there keeps the pages, with its own threads."""
    shared = pages.of_book(tx, digest(""))
    members = tx.lock_found("SELECT id FROM windows WHERE circle = ?", digest(""))
    for row in members:
        opened = pages.opened(tx, row)
        windows.configure(tx, row, {"circle": None})
        for id, page in shared:
            own = books.add(tx, row.circle, page)
            tx.run("UPDATE spans SET page = ? WHERE page = ? AND win = ?", own, id, row.id)
            threads.index_spans(tx, "page = ?", own)
        for page in opened:
            pages.keep_open(tx, row, page.topic)
    if members:
        books.delete(tx, "")


def _bring_back_lost_books(tx: Tx) -> None:
    """A window that joined a circle left its own pages behind, where nothing could reach them."""
    for (circle,) in tx.run("SELECT circle FROM books WHERE circle LIKE '#%'"):
        for row in tx.lock([int(circle[1:])]):
            if row.circle != circle:
                books.merge(tx, circle, row.circle, row.settings.circle)


def _name_the_speakers(tx: Tx) -> None:
    """A channel kept each writer's id in their message's `data`. That becomes their person."""
    wins = "SELECT win FROM {} WHERE text_of(body) LIKE ?"
    sql = f"{wins.format('entries')} UNION {wins.format('items')}"
    for row in tx.lock_found(sql, *['%"data":{%"user":%'] * 2):
        speakers = _name_in_history(tx, row)
        for id, body in tx.run("SELECT id, text_of(body) FROM items WHERE win = ?", row.id):
            if speaker := _speaker(row, entry := entries.readable(body)):
                body = tx.private(codec.encode(attrs.evolve(entry, person=speaker)))  # type: ignore[arg-type]
                tx.run("UPDATE items SET body = ? WHERE id = ?", body, id)
                speakers = joined(speakers, person(speaker))
        sourced.note(tx, row, speakers, first=0)
        if speakers == person(row.name):  # On Telegram, a private chat has its user's id.
            windows.configure(tx, row, {"person": row.name})


def _name_those_who_wait(tx: Tx) -> None:
    """A message may also have waited in a channel's inbox, which is in the state."""
    sql = "SELECT name, digest, text_of(body) FROM state WHERE text_of(body) LIKE ?"
    waiting = tx.run(sql, '%"user": %')
    names = tx.run("SELECT text_of(name_json) FROM windows") if waiting else []
    channels = {json.loads(name).partition("/")[0] for (name,) in names} | {"telegram", "matrix"}
    inboxes = {digest(f"channel {channel}/inbox"): channel for channel in channels}
    for name, key, body in waiting:
        match name in inboxes and json.loads(body):
            case [_, [_, {"user": str(user)}]]:
                sql = "UPDATE state SET person = ? WHERE name = ? AND digest = ?"
                tx.run(sql, person_key(f"{inboxes[name]}/{user}"), name, key)


def _name_in_history(tx: Tx, row: Row) -> Sources:
    """Give the messages their people, and the turns and pages that were made from them theirs."""
    spoke: dict[int, Sources] = {}
    turn, answered = 0, Sources()
    for position in range(row.length):
        entry = entries.readable("".join(entries.bodies(tx, row.id, position, position + 1)))
        is_input = isinstance(entry, Message | Delivery)
        if entry.turn > turn:  # A turn that begins with no input answers the last one's again.
            turn, answered = entry.turn, () if is_input else answered
        if speaker := _speaker(row, entry):
            spoke[position], answered = person(speaker), joined(answered, person(speaker))
            entries.overwrite(tx, row, position, attrs.evolve(entry, person=speaker))  # type: ignore[arg-type]
        elif answered and not (is_input or entry.erased or isinstance(entry, Summary | Omission)):
            entries.overwrite(tx, row, position, attrs.evolve(entry, sources=answered))
    row.draw_on(answered)
    filed: dict[int, Sources] = {}
    for id, start, stop in tx.run("SELECT page, start, stop FROM spans WHERE win = ?", row.id):
        filed[id] = joined(filed.get(id, ()), *(spoke.get(at, ()) for at in range(start, stop)))
    for id, sources in filed.items():
        if sources and (page := pages.by_id(tx, id)):
            # Nothing says who gave which line, so each is from all who speak in the thread.
            circle = tx.value("SELECT circle FROM pages WHERE id = ?", id)
            pages.put(tx, circle, rewritten(None, page, joined(page.sources, sources)))
    return joined(*spoke.values())


def _speaker(row: Row, entry: Entry) -> str | None:
    match entry:
        case Message(data={"user": str(user), "message": _, "files": _}) if "/" in row.name:
            return f"{row.name.partition('/')[0]}/{user}"
    return None
