"""Every public operation and route, asked so that a young store and an old one answer alike.

Each function passes its calls through `timed(name, call)`. `tag` keeps its windows' names apart.
"""

import contextlib
import datetime
import time

from tests.bench.aged.bot import SECRET
from tests.bench.aged.year import RARE, name_of
from tests.bench.search import _WORDS
from wryme_actors import ApprovalNeeded, Page, Refused
from wryme_actors.daemon.webhooks import signatures

OLD, PERSON, WORD = name_of(3, 10), "person 3-5", _WORDS[30]
# These have no index, and look at every window, book or failure.
WHOLE_STORE = {
    "search, in all windows",
    "usage, of all time by model",
    "windows, with a prefix that has no slash",
    "GET /windows/search?query=3-10",
    "GET /windows/search?order=name",
    "GET /windows/search?order=turns",
    "GET /windows/search?order=cost",
    "GET /people?query=3-5",
    "GET /books?query=3-1",
    "GET /books, by a small tenant",
}


async def operations(supervisor, timed, tag):
    """`supervisor` is a local one, or the daemon's client."""
    old = await timed("find", supervisor.find(OLD))
    await _looking(old, timed)
    window = await timed("fork", old.fork(f"probe/{tag}"))
    await timed("window", supervisor.window(window.name, person=f"probe {tag}"))
    await _talking(window, timed)
    await _approving(supervisor, window, timed)
    await _editing(window, timed)
    await _book(window.book, timed)
    await _all_windows(supervisor, timed)
    await _feeds(supervisor, window, timed, tag)
    rehearsal = supervisor.rehearse("main", window=window.name, limit=2)
    await timed("rehearse, one window", rehearsal)
    copy = await timed("import_window", supervisor.import_window(f"copy/{tag}", await old.export()))
    await supervisor.window(copy.name, circle=copy.name)
    await copy.book.write(Page("tea", facts=["green"]))
    await timed("delete_book", supervisor.delete_book(copy.name))
    await timed("delete", copy.delete())
    await timed("link", supervisor.link(f"account {tag}", f"probe {tag}"))
    await timed("forget", supervisor.forget(f"probe {tag}"))


async def _looking(window, timed):
    for name in ("info", "history", "replies", "pending", "timers", "jobs", "withheld", "export"):
        await timed(name, getattr(window, name)())
    await timed("trace", window.trace(3))
    await timed("search, in one window", window.search(WORD))


async def _talking(window, timed):
    await window.ask("hello")
    reply = await timed("ask", window.ask("hello"))
    turn = await timed("say", window.say("hello again", key="said"))
    await timed("wait", turn.wait())
    await timed("idle", window.idle())
    await timed("request", window.request(turn))
    await timed("rate", window.rate(reply, 1))
    await timed("append", window.append("overheard", key="heard"))
    await timed("retract", window.retract("heard"))
    await timed("change", window.change({"prompt": "Be brief."}))
    timer = await timed("deliver", window.deliver("tea", after=3600))
    await timed("fire_timer", window.fire_timer(timer))
    await window.idle()
    timer = await window.deliver("tea", after=3600)
    await timed("cancel_timer", window.cancel_timer(timer))
    await timed("pause", window.pause())
    await timed("withdraw", window.withdraw(await window.deliver("tea")))
    await timed("answer", window.answer("By hand."))
    await timed("resume", window.resume())
    await window.say("slowly")
    await timed("cancel", window.cancel())
    await timed("retry", window.retry())


async def _approving(supervisor, window, timed):
    for word, verb, *said in (
        ("launch", "approve"),
        ("launch", "deny"),
        ("consult", "resolve", "Yes"),
    ):
        async with window.watch() as events:
            turn = await window.say(word)
            while not isinstance(call := await anext(events), ApprovalNeeded):
                pass
        await timed("approvals", window.approvals())
        await timed("approvals, of all windows", supervisor.approvals())
        calls = supervisor.approval_feed("staff")
        await timed("approval_feed", anext(calls))
        await timed("approval_feed.ack", calls.ack(call))
        await timed(verb, getattr(window, verb)(call.call_id, *said))
        await turn.wait()


async def _editing(window, timed):
    reply = await window.ask("once more")
    await timed("rewind", window.rewind(reply))
    await timed("undo_rewind", window.undo_rewind())
    await (await timed("regenerate", window.regenerate())).wait()
    position = (await window.info()).entries
    await window.ask("to be edited")
    await (await timed("edit", window.edit(position, "edited"))).wait()
    await timed("erase", window.erase(position))
    await timed("restore", window.restore(1))
    await timed("clear", window.clear())
    await window.ask("and so on")


async def _book(book, timed):
    await timed("book.write", book.write(Page("tea", facts=["green"])))
    await timed("book.change", book.change(Page("coffee", facts=["black"])))
    await timed("book.pages", book.pages())
    await timed("book.find", book.find("green"))
    await timed("book.read", book.read("tea"))
    await timed("book.thread", book.thread("tea"))
    await timed("book.delete", book.delete("coffee"))


async def _all_windows(supervisor, timed):
    day = datetime.datetime.now(datetime.UTC).date() - datetime.timedelta(days=3)
    for name, call in {
        "windows": lambda: supervisor.windows(limit=50),
        "windows, with a rare prefix": lambda: supervisor.windows(prefix=RARE),
        "windows, with a common prefix": lambda: supervisor.windows(prefix="site/", limit=20),
        "windows, with a prefix that has no slash": lambda: supervisor.windows(prefix=RARE[:-1]),
        "search, within a prefix": lambda: supervisor.search(WORD, prefix=RARE),
        "books": lambda: supervisor.books(limit=20),
        "usage, of a day": lambda: supervisor.usage(day=day),
        "usage, of some days by model": lambda: supervisor.usage(since=day, by="model"),
        "usage, of a window": lambda: supervisor.usage(window=OLD),
        "usage, of a prefix": lambda: supervisor.usage(prefix=RARE),
        "usage, of all time by model": lambda: supervisor.usage(by="model"),
        "export_person": lambda: supervisor.export_person(PERSON),
        "prune": lambda: supervisor.prune(idle_for=datetime.timedelta(days=1_000)),
    }.items():
        await timed(name, call())


async def _feeds(supervisor, window, timed, tag):
    await supervisor.feed("all").ack(await window.ask("hello"))
    await window.ask("hello")
    reply = await timed("feed", anext(supervisor.feed("all")))
    await timed("feed.ack", supervisor.feed("all").ack(reply))
    await timed("feed, of a quiet prefix", supervisor.feed("all", prefix="quiet/").unacknowledged())


async def own_process(bot, timed, tag):
    """What only the supervisor's own process can ask, and what comes from outside."""
    supervisor, state = bot.local, bot.local.state("notes")
    await timed("state.set", state.set("key", tag))
    await timed("state.get", state.get("key"))
    await timed("state.items", state.items())
    await timed("state.delete", state.delete("key"))
    await timed("claim", supervisor.claim("job"))
    await timed("longest_wait", supervisor.longest_wait())
    await timed("rating_counts", supervisor.rating_counts())
    await timed("configure", supervisor.configure(limits=supervisor.limits))
    await bot.to_pager.send((tag, "hello"))
    await timed("a channel's message and its answer", bot.from_pager.receive())


async def everywhere(supervisor, timed):
    await timed("search, in all windows", supervisor.search(WORD))


async def routes(bot, timed, tag):
    """The routes that `operations` does not reach through the client."""

    async def call(method, path, body=None, *, about="", **more):
        query = f"{'&' if '?' in path else '?'}{about}" if about else ""
        request = bot.http.request(method, path + query, json=body, **more)
        response = await timed(f"{method} {path.replace(tag, '…')}", request)
        assert response.status_code < 400, (path, response.text)
        return response

    window = await bot.local.window(f"files/{tag}")
    await window.ask("jot")
    timer = await window.deliver("tea", after=3600)
    for path in (
        *("/live", "/history/unseen", "/files", "/file?path=notes/plan.md"),
        *("/feed?name=all&prefix=quiet/", "/approvals/feed?name=staff"),
    ):
        await call("GET", path, about="" if "feed" in path else f"window={window.name}")
    await call("GET", "/pending/entry", about=f"window={window.name}&id={timer}")
    await window.delete()
    searches = (
        "",
        "?state=failed&limit=1",
        "?query=3-10",
        "?order=name",
        "?order=turns",
        "?order=cost",
    )
    for path in (
        *(f"/windows/search{query}" for query in searches),
        *("/backlog?limit=5", "/activity", "/turns?limit=5", "/turns?kind=down&limit=5", "/shops"),
        *("/people", "/people?query=3-5", f"/people/holdings?person={PERSON}", "/books?query=3-1"),
        *("/channels", "/channels/codes", "/channels/admissions", "/channels/accounts?person=ann"),
        *("/tokens", "/grant", "/stations", "/health", "/metrics", "/limits", "/livez", "/readyz"),
        *("/openapi.json", "/v1/models", "/v1/models/main", "/console", "/console/"),
    ):
        await call("GET", path)
    await call("POST", "/markdown", {"texts": ["**bold**"]})
    token = (await call("POST", "/tokens", {"name": tag, "prefix": RARE})).json()
    for path in ("/windows/search", "/people", "/activity", "/backlog", "/turns", "/books"):
        request = bot.http.get(path, headers={"Authorization": f"Bearer {token}"})
        (await timed(f"GET {path}, by a small tenant", request)).raise_for_status()
    await call("DELETE", f"/tokens?name={tag}")
    with contextlib.suppress(Refused):
        await timed("POST /channels/admissions", bot.remote.channels.admit("ABCD-EFGH"))
    await call("DELETE", "/channels/admissions?account=pager/bob")
    await call("POST", "/console/link")

    hello = {"role": "user", "content": "hello"}
    await call("POST", "/v1/chat/completions", {"model": "main", "messages": [hello]})
    made = (await call("POST", "/v1/responses", {"model": "main", "input": "hello"})).json()
    for method in ("GET", "DELETE"):
        await timed(
            f"{method} /v1/responses/…", bot.http.request(method, f"/v1/responses/{made['id']}")
        )
    said = {"id": "1", "role": "user", "parts": [{"type": "text", "text": "hello"}]}
    await call("POST", "/api/chat", {"id": f"chat-{tag}", "messages": [said]})
    for part in ("messages", "stream"):
        await call("GET", f"/api/chat/chat-{tag}/{part}")
    signed = signatures.sign(SECRET, tag, b"news", time.time())
    await call("POST", "/webhooks/in", content=b"news", headers=signed)
    await (await bot.local.find("hooks/in")).idle()
    await (await bot.local.find("hooks/in")).clear()
