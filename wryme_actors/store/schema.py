"""The tables of both databases. Migrations are only appended: a store's version counts them."""

import re
from collections.abc import Iterable, Iterator, Mapping

from wryme_actors.errors import StoreError

MIGRATIONS = {
    "first tables": """
        CREATE TABLE nodes (
            id {serial}, stations TEXT NOT NULL, home TEXT NOT NULL, sharing {count},
            expires {real} NOT NULL, writer BIGINT
        );

        CREATE TABLE windows (
            id {serial},
            digest TEXT NOT NULL UNIQUE,
            name_json TEXT NOT NULL,
            circle_json TEXT NOT NULL DEFAULT 'null',
            station_json TEXT NOT NULL DEFAULT 'null',
            tools_json TEXT NOT NULL DEFAULT 'null',
            circle TEXT NOT NULL DEFAULT '', home TEXT,
            turns {count}, running {count}, owner BIGINT, cancelled {count}, resumes {count},
            waiting TEXT, broken TEXT, hops {count},
            due {real}, retry_at {real}, owed {count}, next_turn {count}, backlog {count},
            length {count}, start {count},
            filed {count}, unfiled_rows {count}, unfiled_bytes {count}, quiet_rows {count}
        );
        CREATE INDEX windows_due ON windows (due) WHERE due IS NOT NULL;
        CREATE INDEX windows_owner ON windows (owner) WHERE owner IS NOT NULL;
        CREATE INDEX windows_broken ON windows (id) WHERE broken IS NOT NULL;
        CREATE INDEX windows_circle ON windows (circle);

        CREATE TABLE entries (
            win BIGINT NOT NULL, position BIGINT NOT NULL, body TEXT NOT NULL,
            PRIMARY KEY (win, position)
        );

        CREATE TABLE items (
            id {serial}, win BIGINT NOT NULL, turn BIGINT, due {real} NOT NULL,
            wake {count}, hops {count}, cron TEXT, zone TEXT, size {count}, body TEXT NOT NULL
        );
        CREATE INDEX items_due ON items (win, due, id);

        CREATE TABLE keys (
            win BIGINT NOT NULL, digest TEXT NOT NULL, answer BIGINT NOT NULL,
            PRIMARY KEY (win, digest)
        ) {compact};

        CREATE TABLE turns (
            id {serial}, win BIGINT NOT NULL, turn BIGINT NOT NULL, place BIGINT,
            status TEXT NOT NULL, text TEXT NOT NULL, error TEXT,
            input_tokens {count}, output_tokens {count},
            cached_tokens {count}, reasoning_tokens {count},
            UNIQUE (win, turn)
        );
        CREATE INDEX turns_place ON turns (place, id);
        CREATE TABLE feeds (digest TEXT PRIMARY KEY, place {count});

        CREATE TABLE approvals (
            id {serial}, win BIGINT NOT NULL, call_id TEXT NOT NULL, name TEXT NOT NULL,
            arguments TEXT NOT NULL, verdict TEXT, reason TEXT,
            UNIQUE (win, call_id)
        );

        CREATE TABLE jobs (
            win BIGINT NOT NULL, id TEXT NOT NULL, node BIGINT NOT NULL, what TEXT NOT NULL,
            hops {count}, started {real} NOT NULL,
            PRIMARY KEY (win, id)
        );

        CREATE TABLE usage (
            win BIGINT NOT NULL, day TEXT NOT NULL,
            input_tokens {count}, output_tokens {count},
            cached_tokens {count}, reasoning_tokens {count},
            PRIMARY KEY (win, day)
        ) {compact};
        CREATE TABLE spent (
            day TEXT NOT NULL, node BIGINT NOT NULL, tokens {count}, PRIMARY KEY (day, node)
        ) {compact};

        CREATE TABLE pages (
            id {serial}, circle TEXT NOT NULL, digest TEXT NOT NULL, topic TEXT NOT NULL,
            lists TEXT NOT NULL, inked {real} NOT NULL,
            UNIQUE (circle, digest)
        );
        CREATE TABLE spans (
            id {serial}, page BIGINT NOT NULL, win BIGINT, start {count}, stop {count}
        );
        CREATE INDEX spans_page ON spans (page, id);
        CREATE INDEX spans_win ON spans (win);
        CREATE TABLE open_pages (
            id {serial}, win BIGINT NOT NULL, page BIGINT NOT NULL, UNIQUE (win, page)
        );
        CREATE INDEX open_pages_page ON open_pages (page);
        {search}
    """,
    "attachments, settings, delegates, traces and money": """
        CREATE TABLE blobs (reference TEXT PRIMARY KEY, url TEXT NOT NULL);
        CREATE TABLE blob_uses (
            win BIGINT NOT NULL, reference TEXT NOT NULL, uses {count}, PRIMARY KEY (win, reference)
        ) {compact};
        CREATE INDEX blob_uses_reference ON blob_uses (reference);

        ALTER TABLE turns ADD COLUMN details TEXT NOT NULL DEFAULT '{{}}';
        ALTER TABLE windows ADD COLUMN warnings_json TEXT NOT NULL DEFAULT '[]';
        ALTER TABLE windows ADD COLUMN shaped {count};
        ALTER TABLE windows ADD COLUMN failed_turns {count};
        ALTER TABLE items ADD COLUMN attached {count};
        CREATE INDEX pages_order ON pages (circle, id);
        DROP INDEX windows_due;
        CREATE INDEX windows_due ON windows (due, id) WHERE due IS NOT NULL;

        ALTER TABLE windows ADD COLUMN settings_json TEXT NOT NULL DEFAULT '{{}}';
        ALTER TABLE windows ADD COLUMN cause_json TEXT NOT NULL DEFAULT '{{}}';
        ALTER TABLE windows ADD COLUMN active {real} NOT NULL DEFAULT 0;
        ALTER TABLE windows ADD COLUMN began {real} NOT NULL DEFAULT 0;
        ALTER TABLE windows ADD COLUMN paused {count};
        ALTER TABLE windows ADD COLUMN hold {real} NOT NULL DEFAULT 0;
        ALTER TABLE windows ADD COLUMN burst {real} NOT NULL DEFAULT 0;
        ALTER TABLE windows ADD COLUMN editing {count};
        ALTER TABLE windows ADD COLUMN edition {count};
        ALTER TABLE windows ADD COLUMN draft {count};
        ALTER TABLE windows ADD COLUMN root BIGINT;
        ALTER TABLE windows ADD COLUMN delegated {count};
        ALTER TABLE windows ADD COLUMN traced {count};
        CREATE INDEX windows_draft ON windows (id) WHERE draft = 1;

        ALTER TABLE items ADD COLUMN accepted {real} NOT NULL DEFAULT 0;
        ALTER TABLE items ADD COLUMN is_answer {count};
        ALTER TABLE items ADD COLUMN is_heartbeat {count};
        ALTER TABLE items ADD COLUMN traceparent TEXT;

        ALTER TABLE approvals ADD COLUMN external {count};
        ALTER TABLE approvals ADD COLUMN expires {real};
        ALTER TABLE approvals ADD COLUMN decided_by TEXT;
        ALTER TABLE approvals ADD COLUMN root BIGINT;
        ALTER TABLE approvals ADD COLUMN told TEXT NOT NULL DEFAULT '';
        CREATE INDEX approvals_root ON approvals (root) WHERE root IS NOT NULL;

        CREATE TABLE delegates (
            win BIGINT PRIMARY KEY, parent BIGINT NOT NULL, turn {count}, call_id TEXT NOT NULL
        );
        CREATE INDEX delegates_parent ON delegates (parent, turn);

        CREATE TABLE traces (
            win BIGINT NOT NULL, turn {count}, number {count}, body TEXT NOT NULL,
            chain BIGINT, chained {count}, request {bytes}, PRIMARY KEY (win, turn, number)
        );

        ALTER TABLE turns ADD COLUMN cache_write_tokens {count};
        ALTER TABLE turns ADD COLUMN cost {count};
        ALTER TABLE turns ADD COLUMN unpriced BIGINT NOT NULL DEFAULT 1;
        ALTER TABLE turns ADD COLUMN ended {real};
        ALTER TABLE turns ADD COLUMN seconds {real};
        ALTER TABLE spent ADD COLUMN cost {count};
        CREATE TABLE spending (
            win BIGINT NOT NULL, day TEXT NOT NULL, model TEXT NOT NULL,
            input_tokens {count}, output_tokens {count},
            cached_tokens {count}, reasoning_tokens {count},
            cache_write_tokens {count}, cost {count}, unpriced {count},
            PRIMARY KEY (win, day, model)
        ) {compact};
        INSERT INTO spending SELECT
            win, day, '', input_tokens, output_tokens, cached_tokens, reasoning_tokens, 0, 0, 1
            FROM usage;
        DROP TABLE usage;

        CREATE TABLE claims (digest TEXT PRIMARY KEY, node BIGINT NOT NULL);
        CREATE TABLE state (
            name TEXT NOT NULL, digest TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (name, digest)
        );

        CREATE TABLE deleted_windows (win BIGINT PRIMARY KEY, digest TEXT NOT NULL UNIQUE);
        CREATE TABLE erasures (id {serial}, search {count}, free_pages {count})
    """,
    "slots, books and holders": """
        ALTER TABLE state ADD COLUMN win BIGINT;
        CREATE INDEX state_win ON state (win) WHERE win IS NOT NULL;
        ALTER TABLE deleted_windows ADD COLUMN name_json TEXT;
        ALTER TABLE entries ADD COLUMN revises BIGINT;
        CREATE INDEX entries_revisions ON entries (win, position, revises)
            WHERE revises IS NOT NULL;
        ALTER TABLE entries ADD COLUMN lull BIGINT;
        ALTER TABLE windows ADD COLUMN source BIGINT;
        ALTER TABLE windows ADD COLUMN last_sending {count};
        UPDATE windows SET settings_json = '{{"station": ' || station_json
            || ', "circle": ' || circle_json || ', "tools": ' || tools_json
            || CASE settings_json WHEN '{{}}' THEN '}}' ELSE ', ' || substr(settings_json, 2) END;
        ALTER TABLE windows DROP COLUMN station_json;
        ALTER TABLE windows DROP COLUMN circle_json;
        ALTER TABLE windows DROP COLUMN tools_json;
        ALTER TABLE windows RENAME COLUMN owed TO wake_attempts;
        ALTER TABLE items ADD COLUMN holder TEXT;
        CREATE INDEX items_holder ON items (holder) WHERE holder IS NOT NULL AND due > 0;
        CREATE TABLE books (circle TEXT PRIMARY KEY, name_json TEXT NOT NULL, secret TEXT NOT NULL);
        DROP TABLE IF EXISTS next_search;
        DROP TABLE search;
        {search};
        DROP TABLE erasures;
        CREATE TABLE erasures (id {serial}, free_pages {count});
        ALTER TABLE windows ADD COLUMN person TEXT;
        ALTER TABLE windows ADD COLUMN reach BIGINT;
        ALTER TABLE windows ADD COLUMN capped {count};
        UPDATE windows SET capped = 1 WHERE settings_json LIKE '%"cost":%';
        CREATE INDEX windows_capped ON windows (id) WHERE capped = 1;
        ALTER TABLE windows ADD COLUMN family TEXT NOT NULL DEFAULT '';
        ALTER TABLE windows ADD COLUMN active_hour {count};
        CREATE INDEX windows_family ON windows (family, id);
        CREATE INDEX windows_active ON windows (active_hour, id);
        DROP INDEX windows_broken;
        CREATE INDEX windows_troubled ON windows (id)
            WHERE broken IS NOT NULL OR failed_turns > 0 OR (paused = 1 AND root IS NULL);
        CREATE INDEX spending_day ON spending (day);
        CREATE INDEX deleted_windows_named ON deleted_windows (win) WHERE name_json IS NOT NULL;
        CREATE INDEX items_time ON items (due, id);
        CREATE INDEX pages_inked ON pages (inked);
        CREATE INDEX windows_person ON windows (person) WHERE person IS NOT NULL;
        ALTER TABLE state ADD COLUMN person TEXT;
        CREATE INDEX state_person ON state (person) WHERE person IS NOT NULL;
        ALTER TABLE windows ADD COLUMN exposure_json TEXT NOT NULL DEFAULT '[]';
        ALTER TABLE turns ADD COLUMN score BIGINT;
        CREATE INDEX turns_score ON turns (score, id) WHERE score IS NOT NULL;
        CREATE INDEX turns_failed ON turns (id) WHERE status = 'failed';
        ALTER TABLE approvals ADD COLUMN why TEXT;
        ALTER TABLE jobs ADD COLUMN sources TEXT NOT NULL DEFAULT '[]';
        CREATE TABLE accounts (
            account TEXT PRIMARY KEY, person TEXT NOT NULL, name_json TEXT NOT NULL
        );
        CREATE INDEX accounts_person ON accounts (person);
        CREATE TABLE sourced (
            source TEXT NOT NULL, part BIGINT NOT NULL, win BIGINT NOT NULL, first {count},
            stopped {count}, PRIMARY KEY (source, part, win)
        ) {compact};
        CREATE INDEX sourced_win ON sourced (win);
        CREATE TABLE sourced_pages (
            source TEXT NOT NULL, page BIGINT NOT NULL, PRIMARY KEY (source, page)
        ) {compact};
        CREATE INDEX sourced_pages_page ON sourced_pages (page);
        CREATE TABLE purges (
            id {serial}, source TEXT NOT NULL, first_part {count}, last_part {count}
        );
        ALTER TABLE windows ADD COLUMN indexed {count};
        CREATE INDEX windows_unindexed ON windows (id) WHERE indexed < length;
        CREATE TABLE indexes (win BIGINT PRIMARY KEY, secret TEXT NOT NULL, begun {count});
        CREATE TABLE passages (
            id {serial}, win BIGINT NOT NULL, position {count}, file {count}, piece {count},
            at {real} NOT NULL, size {count}, text TEXT, model TEXT NOT NULL DEFAULT ''
        );
        CREATE INDEX passages_place ON passages (win, position, file, piece);
        CREATE INDEX passages_model ON passages (model, win, id);
        CREATE TABLE vectors (id BIGINT PRIMARY KEY, vector {vector} NOT NULL);
        CREATE TABLE folders (
            id {serial}, owner TEXT NOT NULL, path_json TEXT NOT NULL, doomed {count}
        );
        CREATE INDEX folders_owner ON folders (owner);
        CREATE INDEX folders_doomed ON folders (id) WHERE doomed = 1;
        CREATE TABLE folder_files (
            folder BIGINT NOT NULL, key TEXT NOT NULL, people TEXT NOT NULL, doomed {count},
            body TEXT NOT NULL, PRIMARY KEY (folder, key)
        );
        CREATE INDEX folder_files_doomed ON folder_files (folder) WHERE doomed = 1;
        CREATE TABLE folder_people (
            person TEXT NOT NULL, folder BIGINT NOT NULL, PRIMARY KEY (person, folder)
        ) {compact};
        CREATE INDEX folder_people_folder ON folder_people (folder);
        CREATE TABLE folder_changes (
            id {serial}, folder BIGINT NOT NULL, win {count}, node {count}, since {count},
            people TEXT NOT NULL, doomed {count}, sources TEXT NOT NULL
        );
        ALTER TABLE pages ADD COLUMN made {real} NOT NULL DEFAULT 0;
        CREATE TABLE rehearsed (
            win BIGINT NOT NULL, turn {count}, digest TEXT NOT NULL, at {real} NOT NULL,
            finished {count}, body TEXT NOT NULL, PRIMARY KEY (win, turn, digest)
        );
        CREATE TABLE kept_turns (
            win BIGINT NOT NULL, turn {count}, digest TEXT NOT NULL, PRIMARY KEY (win, turn, digest)
        ) {compact};
        {passage_terms};
        {slots};
        {signals}
    """,
}
VERSION = len(MIGRATIONS)
FIRST_WITH_SLOTS = 3

# The columns that may hold users' words. `store/sqlite/slots.py` says how they are written and
# read.
PRIVATE = {
    "windows": (
        "name_json",
        "settings_json",
        "cause_json",
        "warnings_json",
        "exposure_json",
        "broken",
    ),
    "entries": ("body",),
    "items": ("body",),
    "turns": ("text", "error", "details"),
    "approvals": ("name", "arguments", "reason", "decided_by", "why"),
    "jobs": ("what", "sources"),
    "traces": ("body", "request"),
    "rehearsed": ("body",),
    "blobs": ("url",),
    "accounts": ("name_json",),
    "books": ("name_json", "secret"),
    "pages": ("topic", "lists"),
    "state": ("body",),
    "folder_files": ("body",),
    "folder_changes": ("sources",),
    "indexes": ("secret",),
    "passages": ("text",),
    "vectors": ("vector",),  # A text can be worked out from its vector.
}
READ_PRIVATE = re.compile(r"\b(?P<kind>text|bytes)_of\((?P<column>[\w.]+)\)")

_AFTER_COLUMNS = re.compile(r"(?=,\s*(PRIMARY KEY|UNIQUE) \(|\)[^)]*$)")


def readable(table: str, columns: Iterable[str]) -> str:
    """The columns as a SELECT must name them, to get their values."""
    private = {name: f"text_of({name})" for name in PRIVATE.get(table, ())}
    private |= {"request": "bytes_of(request)", "vector": "bytes_of(vector)"}
    return ", ".join(private.get(column, column) for column in columns)


def statements(
    where: str, version: int, spellings: Mapping[str, str], up_to: int | None = None
) -> Iterator[str]:
    """What brings a store from `version` to ours, or `up_to` another, in a database's spelling."""
    check(where, version)
    for migration in list(MIGRATIONS.values())[version:up_to]:
        sql = migration.format(count="BIGINT NOT NULL DEFAULT 0", **spellings)
        yield from filter(str.strip, sql.split(";"))


def folded(migration: Iterable[str]) -> list[str]:
    """The same for a new store, whose tables have their later columns from the start.

    SQLite reads the whole schema again for each ADD COLUMN, which doubles a new store's making.
    """
    kept: list[str] = []
    made_by: dict[str, int] = {}
    for statement in migration:
        match statement.split(maxsplit=5):
            case ["ALTER", "TABLE", table, "ADD", "COLUMN", column] if table in made_by:
                at = made_by[table]
                kept[at] = _AFTER_COLUMNS.sub(f", {column}", kept[at], count=1)
                continue
            case ["CREATE", "TABLE", table, *_]:
                made_by[table] = len(kept)
        kept.append(statement)
    return kept


def check(where: str, version: int) -> None:
    if version > VERSION:
        raise StoreError(
            f"{where} is from a newer wryme-actors (format {version}; this one reads up to"
            f" {VERSION}). It was left untouched: upgrade to open it"
        )
