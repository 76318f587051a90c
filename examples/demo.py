"""A tour of a few seconds. The model's words are scripted; all that handles them is real."""

import contextlib
import tempfile
from pathlib import Path

import trio

from wryme_actors import (
    Delivered,
    Events,
    Limits,
    Retrying,
    Station,
    Supervisor,
    Text,
    ToolCalled,
    ToolReturned,
    TurnEnded,
    Window,
    open_supervisor,
    tool,
)
from wryme_actors.testing import Call, Fail, Pause, Say, ScriptedShop, Stall, open_shop
from wryme_actors.tools import notes

ANSWERS = {
    "ann": "Tea wants water just off the boil.",
    "bob": "Sow the beans after the last frost.",
    "eve": "The night train leaves at ten sharp.",
}
COLUMN = 20


@tool
async def weather(city: str) -> str:
    """Report the weather in a city."""
    return f"Rain in {city}, 9 degrees."


def line(window: str, what: str, text: str) -> None:
    print(f"  {window:5}{what:12}{' '.join(text.splitlines())}")


async def say(window: Window, text: str) -> None:
    line(window.name, "is told", text)
    await window.say(text)


async def show(events: Events, turns: int = 1) -> None:
    """Print what happens, until that many turns have ended."""
    while turns:
        match await anext(events):
            case ToolCalled(window=window, name=name, arguments=arguments):
                line(window, "calls", f"{name} {arguments}")
            case ToolReturned(window=window, text=text):
                line(window, "gets", text)
            case Delivered(window=window, source=source, sender=sender, text=text):
                line(window, "wakes", f"{source} from {sender or 'the program'}: {text}")
            case Retrying(window=window, reason=reason):
                line(window, "retries", reason)
            case TurnEnded(window=window, reply=reply):
                line(window, reply.status, reply.error or reply.text)
                turns -= 1


async def show_history(window: Window, start: int = 0) -> None:
    for entry in await window.history(start):
        calls = [f"(a call to {call.name})" for call in getattr(entry, "calls", [])]
        line(window.name, "has stored", f"{type(entry).__name__:9}{entry.text or calls[0]}")


async def streams(shop: ScriptedShop, supervisor: Supervisor, events: Events) -> None:
    print("\n1. Three windows stream at once\n")
    print("  " + "".join(name.ljust(COLUMN) for name in ANSWERS).rstrip())
    all_asked = trio.Event()
    for number, (name, answer) in enumerate(ANSWERS.items()):
        pause = Pause(0.2 + 0.03 * number)
        words = [[Say(f"{word} ", pieces=1), pause] for word in answer.split()]
        shop.script([words[0], Stall(all_asked), *words[1:]])
        await (await supervisor.window(name, circle="home")).say("Tell me something useful.")
        await shop.request(number)  # the script's replies go to requests in their order
    all_asked.set()
    running = len(ANSWERS)
    while running:
        match await anext(events):
            case Text(window=window, text=text):
                print("  " + " " * COLUMN * list(ANSWERS).index(window) + text.strip())
            case TurnEnded():
                running -= 1


async def tour(shop: ScriptedShop, store: Path) -> None:
    baked = trio.Event()

    @tool(background=True)
    async def bake(what: str) -> str:
        """Bake something, which takes a while."""
        await baked.wait()
        return f"The {what} is done."

    def start() -> contextlib.AbstractAsyncContextManager[Supervisor]:
        return open_supervisor(
            store=store,
            shops=[shop.shop()],
            stations=[Station(name="helper", model="scripted")],
            tools=[weather, bake, notes()],
            limits=Limits(retries=1, wake_retries=0),
        )

    async with start() as supervisor, supervisor.watch() as events:
        await streams(shop, supervisor, events)
        ann, bob, eve = [await supervisor.window(name) for name in ANSWERS]

        print("\n2. A tool call\n")
        shop.script(Call("weather", {"city": "Oslo"}), "Yes. Take an umbrella.")
        await say(ann, "Is it raining in Oslo?")
        await show(events)

        print("\n3. A cancel keeps the words that had come\n")
        shop.script([Say("Once upon a time", pieces=1), Stall()])
        await say(ann, "Tell me a very long story.")
        while not isinstance(await anext(events), Text):
            pass
        await ann.cancel()
        await show(events)

        print("\n4. A job outlasts its turn, and then wakes its window\n")
        shop.script(Call("bake", {"what": "bread"}), "It is in the oven.", "Your bread is ready.")
        await say(bob, "Bake some bread.")
        await show(events)
        await trio.sleep(1)  # bob is idle
        baked.set()
        await show(events)

        print("\n5. A note from one window wakes another\n")
        shop.script(Call("send_note", {"to": "eve", "text": "There is fresh bread."}))
        shop.default = lambda request: (
            "On my way." if "fresh bread" in request.lines[-1][-1] else "I have told her."
        )
        await say(bob, "Tell eve about the bread.")
        await show(events, turns=2)

        print("\n6. A failed turn loses nothing\n")
        shop.default = Fail(503, "the shop is down")
        await eve.deliver("The parcel has come.")
        await show(events)
        await show_history(eve, -1)
        print("  The shop comes back, and the program calls retry().")
        shop.default = lambda request: f"I read: {request.lines[-1][-1]}"
        await eve.retry()
        await show(events)

    print("\n7. After a restart, the history is still there\n")
    async with start() as supervisor:
        await show_history(await supervisor.window("ann"))


async def main() -> None:
    print("No model runs here: a scripted shop on a loopback port plays prepared replies.")
    print("The windows, the HTTP streams, the tools and the SQLite store are real.")
    with tempfile.TemporaryDirectory() as folder:
        async with open_shop() as shop:
            await tour(shop, Path(folder, "demo.db"))
    print("\nTo talk to a real model: wryme -p Hello --url URL --model MODEL")


trio.run(main)
