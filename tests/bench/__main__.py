"""The benchmark. It prints Markdown tables.

python -m tests.bench [peers] [live] [quiet] [tls] [daemon] [features]
python -m tests.bench [thousand] [growth] [scale] [postgres] [aged] [soak] [search]
CONVERSATIONS=FILE python -m tests.bench evidence
AGAINST=CHECKOUT python -m tests.bench against quiet

With no part named, those of the first line run. `thousand` is the peers at 1,000 windows, which
takes them minutes; a run with both it and `peers` draws docs/performance.svg. With RUNS=3, each
figure and each ratio is the median of three runs. `against` compares this checkout with another
one, which must have a `.venv` of its own. So do `quiet` and `postgres`, if AGAINST is set. MINUTES
is the length of the soak. `search.py` says what a file of conversations holds.
"""

import compileall
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import httpx
import psutil

from tests.bench import nodes
from tests.bench.chart import chart, spelled
from tests.bench.process import ROOT, allow_files, figures, in_turns, mock_shop, mock_shop_with_tls

PEERS_PYTHON = ROOT / ".venv-peers/bin/python"
OURS, BARE, DAEMON = "wryme-actors", "bare loop", "daemon"
PEERS = {"openai-agents": "openai_agents", "pydantic-ai": "pydantic_ai", "LangGraph": "langgraph"}
MODULES = {OURS: "ours", **PEERS, BARE: "bare"}
PROTOCOLS = {"Responses": "responses", "Chat": "chat-completions"}
LIVE_PROTOCOLS = PROTOCOLS | {"Anthropic": "anthropic"}  # for the parts that need no peer
RUNS = int(os.environ.get("RUNS", 1))
# A workload, its size, its number of runs, and the titles of its figures.
WORK = [
    ("delta", 2_000, 2, {"delta": "µs a delta, in a reply of {:,}"}),
    ("turn", 10, 2, {"turn": "ms a turn, at {:,} messages"}),
    ("turn", 2_000, 1, {"turn": "ms a turn, at {:,} messages"}),
    ("crowd", 200, 1, {"crowd": "CPU s, {:,} windows"}),
    ("crowd", 1_000, 1, {"crowd": "CPU s, {:,} windows", "memory": "peak MB, {:,} windows"}),
    ("start", 0, 1, {"import": "ms to import", "first": "ms to the first reply"}),
]


def table(head, rows):
    for cells in (head, ["---"] * len(head)):
        print("|", " | ".join(cells), "|")
    for row in rows:
        print("|", " | ".join(map(spelled, row)), "|", flush=True)
    print()


def work(shop, name, protocol, workload, size):
    python = PEERS_PYTHON if name in PEERS else sys.executable
    module = MODULES.get(name, name)
    return figures("work", module, f"{shop}/v1", protocol, workload, size, python=python)


def asked(shop, what):
    return httpx.get(f"{shop}/{what}", trust_env=False, verify=False).json()


def peers(shop):
    return compare(shop, [row for row in WORK if row[1] != 1_000])


def thousand(shop):
    return compare(shop, [row for row in WORK if row[1] == 1_000])


def compare(shop, workloads):
    """Returns the chart's panels. Contenders take turns, so that a slow minute is slow for all.

    The peers are slow, so only the one that has won the first run takes part in the others.
    """
    rows, panels, at_once = [], defaultdict(list), defaultdict(list)

    def run(names, tries, *job):
        found = defaultdict(list)
        for name in [*names] * tries:
            found[name].append(work(shop, name, *job))
            most = asked(shop, "most-streams")
            at_once[name] += [most] * (job[-1] == 1_000)
        return {n: {key: min(f[key] for f in some) for key in some[0]} for n, some in found.items()}

    for workload, size, tries, titles in workloads:
        for label, protocol in PROTOCOLS.items():
            first = run(MODULES, tries, protocol, workload, size)
            best_at = {key: min((first[name][key], name) for name in PEERS)[1] for key in titles}
            rival = next(iter(best_at.values()))
            later = [run([OURS, rival], tries, protocol, workload, size) for _ in range(RUNS - 1)]
            for key, title in titles.items():
                cells = {n: median(r[n][key] for r in (first, *later) if n in r) for n in MODULES}
                best = best_at[key]
                ratio = median(r[best][key] / r[OURS][key] for r in (first, *later) if best in r)
                rows.append([title.format(size), label, *cells.values(), f"{ratio:.1f}×"])
                panels[title.format(size)].append((f"{title.format(size)}: {label}", cells))
    rows.sort(key=lambda row: list(panels).index(row[0]))
    table(["Work", "Protocol", *MODULES, "Best peer ÷ ours"], rows)
    if at_once[OURS]:
        print("Most streams open at once, of 1,000:", dict(at_once))
    names = ["openai-agents", "pydantic-ai-slim", "langgraph", "langchain-openai", "openai"]
    versions = f"import importlib.metadata as m; print(*(n + ' ' + m.version(n) for n in {names}))"
    subprocess.run([PEERS_PYTHON, "-c", versions], check=True)
    return list(panels.values())


def streaming(shop, size, names, protocols):
    """A table of the `live` workload. The last of the `names` is what the others are held to."""

    def run(name, protocol):
        asked(shop, "median-seconds")  # This makes the shop forget the replies before.
        found = work(shop, name, protocol, "live", size)
        return found | {"shop": asked(shop, "median-seconds")}

    def rows():
        for label, protocol in protocols.items():
            # The bare loop is slow and only gives the scale, so it runs once.
            runs = [
                {name: run(name, protocol) for name in names if name != BARE or not number}
                for number in range(RUNS)
            ]
            for name in names:
                own = [one[name] for one in runs if name in one]
                pairs = [one for one in runs if {name, names[-1]} <= one.keys()]
                dearer = median(one[name]["cpu"] / one[names[-1]]["cpu"] for one in pairs)
                slower = median(one["reply"] / one["shop"] for one in own)
                cpu, shops, small = (
                    median(f[key] for f in own) for key in ("cpu", "shop", "small")
                )
                yield label, name, cpu, f"{dearer:.2f}×", shops, f"{slower:.2f}×", small

    head = [f"{size:,} watched windows, {shop.partition(':')[0]}", "Read by", "CPU s"]
    head += [f"CPU ÷ that of {names[-1]}", "The shop's s for a reply", "A reply's time ÷ that"]
    table([*head, "Median small turn, s"], rows())


def live(shop):
    streaming(shop, 1_000, [OURS, BARE], LIVE_PROTOCOLS)


def tls(_):
    """Each delta is a record of its own. One core cannot encrypt those for 1,000 windows."""
    with mock_shop_with_tls() as shop:
        streaming(shop, 300, [OURS, BARE], {"Responses": "responses"})


def daemon(shop):
    """The daemon's clients share a core with the shop, so there are fewer windows."""
    streaming(shop, 200, [DAEMON, OURS], {"Responses": "responses"})


def quiet(shop):
    checkouts = {"This checkout": (ROOT, sys.executable)}
    if os.environ.get("AGAINST"):
        checkouts["The other"] = other_checkout(), other_checkout() / ".venv/bin/python"
    found = []
    for root, python in checkouts.values():
        with tempfile.TemporaryDirectory() as folder:
            job = ("scale", "delay", f"{shop}/v1", f"{folder}/store.db", 0)
            found.append(figures(*job, python=python, checkout=root))
    rows = ([name, *(one[name] for one in found)] for name in found[0])
    table(["A quiet supervisor", *checkouts], rows)


def against(shop):
    """The checkouts take turns, on one mock shop. Each runs its own library and workloads.

    A ratio is the median over pairs of runs, since a shared machine's speed varies too much for the
    best of one side to be compared with the best of the other.
    """
    pythons = [(ROOT, sys.executable), (other := other_checkout(), other / ".venv/bin/python")]
    # Neither may spend its measured time on compiling.
    compiling = ["-m", "compileall", "-q", "wryme_actors", "tests/bench"]
    subprocess.run([pythons[1][1], *compiling], cwd=other, check=True)

    def pairs(protocol, workload, size):
        if workload in ("delta", "turn"):
            unit = 1e6 / size if workload == "delta" else 1e3
            found = in_turns(pythons, 100 * RUNS, f"{shop}/v1", protocol, workload, size)
            return [[{workload: seconds * unit} for seconds in pair] for pair in found]
        job = ("work", MODULES[OURS], f"{shop}/v1", protocol, workload, size)
        return [
            [figures(*job, python=python, checkout=root) for root, python in pythons]
            for _ in range((21 if workload == "start" else 5) * RUNS)
        ]

    def rows():
        for workload, size, _, titles in WORK:
            for label, protocol in PROTOCOLS.items():
                found = pairs(protocol, workload, size)
                for key, title in titles.items():
                    here, there = (median(p[side][key] for p in found) for side in (0, 1))
                    ratio = median(ours[key] / theirs[key] for ours, theirs in found)
                    yield title.format(size), label, here, there, f"{ratio:.2f}×"

    table(["Work", "Protocol", "This checkout", "The other", "This ÷ the other"], rows())


def other_checkout():
    named = os.environ.get("AGAINST")
    if not named or not Path(named, ".venv/bin/python").exists():
        sys.exit("AGAINST must name another checkout, in which `make demo` has made a .venv")
    return Path(named).resolve()


def growth(shop):
    def rows():
        for workload, size, _, titles in WORK[:-1]:
            small, large = (work(shop, OURS, "responses", workload, n) for n in (size, 10 * size))
            for key, title in titles.items():
                yield title.format(size), small[key], large[key]

    table(["Work", "At that size", "At ten times"], rows())


def measures(shop, *chosen, module="scale"):
    def rows():
        for title, size, *names in chosen:
            with tempfile.TemporaryDirectory() as folder:
                for name in names:
                    found = figures(module, name, f"{shop}/v1", f"{folder}/store.db", size)
                    yield from ([title.format(size), *item] for item in found.items())

    table(["Case", "Measure", "Figure"], rows())


def scale(shop):
    measures(
        shop,
        ("{:,} stored window", 1, "fill", "asleep"),
        ("{:,} stored windows", 100_000, "fill", "asleep"),
        ("Idle", 0, "delay"),
        ("{:,} windows streaming", 100, "delay"),
        ("{:,} windows streaming", 200, "delay"),
        ("Another window reads {:,} entries", 100_000, "long_history", "beside_history"),
        ("{:,} turns in one window", 5_000, "age"),
        ("{:,} pages", 10_000, "find"),
        ("{:,} streams cancelled", 1_000, "cancel"),
        ("{:,} windows, 1,024 files", 2_000, "few_files"),
    )


def features(shop):
    measures(
        shop,
        ("Traces, at {:,} messages", 10, "tracing"),
        ("Traces, at {:,} messages", 2_000, "tracing"),
        ("A window of {:,} entries", 20_000, "editing"),
        module="features",
    )


def search(shop):
    measures(
        shop,
        ("A store of {:,} entries", 10_000, "fill", "searches"),
        ("A store of {:,} entries", 1_000_000, "fill", "searches"),
        ("A window of {:,} entries", 100_000, "long_window"),
        ("Answers of {:,} deltas", 20, "turn_cpu"),
        module="search",
    )


def evidence(shop):
    path = Path(os.environ.get("CONVERSATIONS", ROOT / "tests/search/conversations.json")).resolve()
    measures(shop, (path.name, path, "evidence"), module="search")


def postgres(shop):
    other = other_checkout() if os.environ.get("AGAINST") else None
    rows = nodes.costs(f"{shop}/v1", RUNS, other)
    table(rows[0], [row.values() for row in rows])


def aged(_):
    subprocess.run([sys.executable, "-m", "tests.bench.aged"], cwd=ROOT, check=True)


def soak(shop):
    measures(shop, ("{} minutes", int(os.environ.get("MINUTES", 20)), "soak"))


def main(*chosen):
    usual = (peers, live, quiet, tls, daemon, features)
    others = (thousand, against, growth, scale, postgres, aged, soak, search, evidence)
    parts, results = {part.__name__: part for part in (*usual, *others)}, {}
    if not set(chosen) <= set(parts):
        sys.exit(__doc__)
    allow_files()
    for folder in ("wryme_actors", "tests/bench"):  # as pip has done for the peers
        compileall.compile_dir(ROOT / folder, quiet=1)
    memory = psutil.virtual_memory().total / 2**30
    print(f"Python {platform.python_version()}, {psutil.cpu_count()} cores, {memory:.0f} GiB\n")
    with mock_shop() as shop:
        for name in chosen or [part.__name__ for part in usual]:
            began = time.monotonic()
            results[name] = parts[name](shop)
            print(f"`{name}` took {time.monotonic() - began:.0f} s.\n", flush=True)
    if {"peers", "thousand"} <= set(results):
        drawn = chart(results["peers"] + results["thousand"], OURS)
        (ROOT / "docs/performance.svg").write_text(drawn)


if __name__ == "__main__":
    main(*sys.argv[1:])
