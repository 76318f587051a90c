import pytest
import trio

from tests.fixtures import Gate, drain, story
from wryme_actors import (
    ConfigError,
    HookContext,
    Hooks,
    Refused,
    Result,
    Status,
    Text,
    ToolError,
    tool,
)
from wryme_actors.hooks import HookChain
from wryme_actors.testing import Call, Cut, Say, Stall, Think


def hooks(**methods):
    return type("Made", (Hooks,), {name: staticmethod(one) for name, one in methods.items()})()


async def redact(context, text):
    return text.replace("secret", "[gone]")


async def broken(context, *arguments):
    raise ValueError(f"cannot check {arguments}")


async def slow(*arguments):
    await trio.sleep_forever()


async def forgetful(*arguments):
    return 7


async def test_input_passes_each_hook_in_order_before_it_is_stored(start):
    contexts = []

    async def shout(context, text):
        contexts.append((context.window, context.data, context.sender))
        if "bad" in text:
            raise Refused("not here")
        return text.upper()

    async with start(hooks=[hooks(before_input=redact), hooks(before_input=shout)]) as supervisor:
        window = await supervisor.window("a", data={"t": 1})
        await window.pause()
        await window.append("a secret")
        await window.say("b secret", sender="u")
        await window.deliver("c secret")
        with pytest.raises(Refused, match="not here"):
            await window.say("bad")
        stored = [*await window.history(), *await window.pending()]
        assert [one.text for one in stored] == ["A [GONE]", "B [GONE]", "C [GONE]"]
        other = await supervisor.import_window("b", [{"role": "user", "content": "secret"}])
        assert story(await other.history()) == [("Message", "[GONE]")]
    assert contexts[1] == ("a", {"t": 1}, "u")


@pytest.mark.parametrize("fault", [broken, slow, forgetful])
@pytest.mark.parametrize("name", ["before_input", "before_turn", "after_step"])
async def test_a_hook_that_fails_fails_closed_and_leaks_no_text(start, fake, caplog, name, fault):
    fake.default = "a secret"
    async with start(hooks=hooks(**{name: fault}), hook_timeout=0.01) as supervisor:
        window = await supervisor.window("a")
        async with window.watch() as events:
            if name == "before_input":
                with pytest.raises(Refused, match="before_input hook"):
                    await window.say("my secret")
            else:
                reply = await (await window.say("hi")).wait()
                assert (reply.status, f"{name} hook" in reply.error) == (Status.FAILED, True)
                assert bool(reply.usage.total_tokens) == (name == "after_step")
            seen = [await drain(events), await window.history(), await window.pending()]
    assert "secret" not in repr(seen) + caplog.text


async def test_added_context_is_stored_once_and_later_requests_extend_it(start, fake, kind):
    gate, asked = Gate(), []

    async def context_of(context):
        asked.append(context.turn)
        return f"context {len(asked)}"

    hold = tool(gate.wait, name="hold", safe_to_rerun=True)
    fake.script(Call("hold"))
    async with start(hold, shop=kind, hooks=[hooks(before_turn=context_of)]) as supervisor:
        await (await supervisor.window("a")).say("1")
        await gate.reached.wait()
    gate.opened.set()
    async with start(hold, shop=kind, hooks=[hooks(before_turn=context_of)]) as supervisor:
        window = await supervisor.window("a")
        await window.idle()
        await window.ask("2")
    users = [line[1] for line in fake.requests[-1].lines if line[0] == "user"]
    assert (asked, users) == ([1, 2], ["1", "context 1", "2", "context 2"])


async def test_no_text_is_shown_or_stored_before_it_has_passed(start, fake, kind):
    leak = [Think(heart="the secret"), Say("a secret word", pieces=9)]
    fake.script([*leak, Cut()], leak, [*leak, Stall()])
    async with start(shop=kind, hooks=[hooks(after_step=redact)]) as supervisor:
        window = await supervisor.window("a")
        async with window.watch() as watcher:
            assert (await window.ask("1")).text == "a [gone] word"
            await window.say("2")
            await fake.request(2)
            await window.cancel()
            events = await drain(watcher)
        await window.ask("3")
        kept = [events, await window.export(), fake.requests[-1].lines]
    assert [event.text for event in events if isinstance(event, Text)] == ["a [gone] word"]
    assert "secret" not in repr(kept)


async def test_a_hook_may_change_a_call_refuse_it_or_withhold_its_exception(start, fake, caplog):
    ran = []

    async def pay(amount: int) -> dict:
        ran.append(amount)
        if amount < 0:
            raise LookupError(f"password{amount}")
        return {"paid": amount}

    async def guard(context, name, arguments, run):
        match arguments["amount"]:
            case 1_000:
                raise ToolError("Too much.")
            case 13:
                raise KeyError("password of the hook")
            case 14:
                await trio.sleep_forever()
            case -2:
                return await run(arguments)
        try:
            return await run({"amount": min(arguments["amount"], 5)}) | {"by": name}
        except LookupError:
            return "It did not work."

    amounts = (50, 1_000, 13, 14, -1, -2)
    fake.script(*[Call("pay", {"amount": amount}) for amount in amounts])
    async with start(pay, hooks=[hooks(around_call=guard)], hook_timeout=0.2) as supervisor:
        window = await supervisor.window("a")
        await window.ask("go")
        results = [entry.text for entry in await window.history() if isinstance(entry, Result)]
    assert results == [
        '{"paid":5,"by":"pay"}',
        "Too much.",
        "Error: the around_call hook raised KeyError, so the call was not run",
        "Error: the around_call hook took over 0.2 s (Limits.hook_timeout),"
        " so the call was not run",
        "It did not work.",
        "Error: LookupError: password-2",
    ]
    assert ran == [5, -1, -2]
    assert "password-1" not in caplog.text


async def test_the_time_of_a_call_does_not_count_against_its_hook(autojump_clock):
    async def shout(context, name, arguments, run):
        return (await run(arguments)).upper()

    async def nap(arguments):
        await trio.sleep(3_600)
        return "rested"

    chain = HookChain([hooks(around_call=shout)], timeout=1)
    assert await chain.around(HookContext("a"), "nap", nap)({}) == "RESTED"


@pytest.mark.parametrize("given", [[Hooks], [redact], ["hook"]])
async def test_what_is_no_hook_is_refused_at_the_start(start, given):
    with pytest.raises(ConfigError, match="subclass of Hooks"):
        async with start(hooks=given):
            pass


@pytest.mark.parametrize("hook", ["redacts", "refuses"])
async def test_a_summary_is_the_models_text_and_passes_the_hook_too(start, fake, hook):
    async def refuse(context, text):
        if "secret" in text:
            raise Refused("not that")
        return text

    fake.default = lambda request: "a secret" if "keep the notes" in request.system else "fine"
    given = hooks(after_step=redact if hook == "redacts" else refuse)
    async with start(hooks=given, context=800) as supervisor:
        window = await supervisor.window("a")
        replies = [await window.ask("word " * 100) for _ in range(6)]
        kept = repr(await window.export())
    assert any("keep the notes" in request.system for request in fake.requests)
    assert ("secret" in kept, "a [gone]" in kept) == (False, hook == "redacts")
    assert hook == "refuses" or "changed the summary" in repr(replies)
