"""No statement of a public operation reads a table from end to end.

The operations are those of the benchmark, which times them in an old store.
"""

import re
import sqlite3

from tests.bench.aged import bot, cases, year
from wryme_actors.daemon.routes import ROUTES
from wryme_actors.daemon.routing import endpoint
from wryme_actors.store import schema
from wryme_actors.store.sqlite import slots
from wryme_actors.store.sqlite.database import SQLite

# These hold only what is under way, or a row for each node or feed.
SMALL = {
    *("nodes", "claims", "feeds", "jobs", "approvals", "erasures", "purges", "folder_changes"),
    *("wryme", "writers", "signals", "rehearsed"),
}
# These count the rows of an index, or walk one only as far as their LIMIT.
WALKS = re.compile(
    r"^SELECT count\(\*\) FROM windows$"
    r"|FROM (windows|pages)\b.* ORDER BY (active_hour|inked) DESC.* LIMIT \?"
    r"|FROM turns ORDER BY id DESC LIMIT \?",
    re.DOTALL,
)
PARTIAL = re.findall(r"CREATE INDEX (\w+) ON [^;]* WHERE", ";".join(schema.MIGRATIONS.values()))


def sqlite_scans(store, sql, values):
    connection = sqlite3.connect(f"file:{store}?mode=ro", uri=True)
    plan = connection.execute(f"EXPLAIN QUERY PLAN {slots.resolved(sql)}", values).fetchall()
    tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    connection.close()
    for *_, step in plan:
        match step.replace("COVERING ", "").replace("TABLE ", "").split():
            case ["SCAN", table, *how] if table in tables | {"top", "own"}:
                if "VIRTUAL" not in how and not (how and how[-1] in PARTIAL):
                    yield table


def postgres_scans(store, sql, values):
    def walk(node):
        index = node.get("Index Name")
        is_whole = index and index not in PARTIAL and "Index Cond" not in node
        if is_whole or node["Node Type"] == "Seq Scan":
            yield node.get("Relation Name") or index.removesuffix("_pkey")
        for child in node.get("Plans", ()):
            yield from walk(child)

    [([plan],)] = store.execute(f"EXPLAIN (FORMAT JSON) {sql}", values)
    return walk(plan["Plan"])


async def test_no_operation_scans_a_table_that_grows(store, tmp_path, monkeypatch):
    statements, served, excused = {}, set(), [False]
    is_postgres = "://" in str(store)
    if is_postgres:
        from wryme_actors.store.postgres.link import Link as Connection
    else:
        Connection = SQLite
    execute, serve_route = Connection.execute, endpoint._serve_route

    def note_statement(connection, sql, values=()):
        if re.match("SELECT|UPDATE|DELETE", sql.strip()) and not excused[0] and "pg_" not in sql:
            statements.setdefault(sql, values)
        return execute(connection, sql, values)

    async def note_route(route, visit):
        served.add((route.method, route.path))
        await serve_route(route, visit)

    async def timed(name, call):
        excused[0] = name in cases.WHOLE_STORE
        try:
            return await call
        finally:
            excused[0] = False

    await year.build(store, days=4, windows_a_day=11)
    async with bot.running(store, tmp_path / "files") as one:
        monkeypatch.setattr(Connection, "execute", note_statement)
        monkeypatch.setattr(endpoint, "_serve_route", note_route)
        await cases.operations(one.remote, timed, "remote")
        await cases.own_process(one, timed, "own")
        await cases.routes(one, timed, "route")
    monkeypatch.undo()

    assert {(route.method, route.path) for route in ROUTES} - served == set()
    scans, explainer = sqlite_scans, store
    if is_postgres:
        scans, explainer = postgres_scans, Connection(store, {}, 60)
        explainer.open()
    found = {
        sql: scanned
        for sql, values in statements.items()
        if not WALKS.search(sql) and (scanned := {*scans(explainer, sql, values)} - SMALL)
    }
    if is_postgres:
        explainer.close()
    assert len(statements) > 150
    assert not found, "\n\n".join(f"{tables}: {sql}" for sql, tables in found.items())
