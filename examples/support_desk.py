"""A support desk for several companies, as a FastAPI app. Each ticket is a window.

Run it with `uvicorn support_desk:app` in this folder, and try it at http://127.0.0.1:8000/docs.
It trusts its callers: a real one must check who may act for a tenant, and who is an agent.
"""

import contextlib
import re
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Body, Depends, FastAPI, Header, HTTPException, Request, UploadFile
from fastapi.responses import JSONResponse

from wryme_actors import (
    Entry,
    File,
    HookContext,
    Hooks,
    Pending,
    Refused,
    Reply,
    Supervisor,
    ToolContext,
    ToolError,
    Window,
    load_config,
    portal,
    tool,
)

PROMPTS = {
    "acme": "You answer for Acme, which sells anvils. Be brief.",
    "bloom": "You answer for Bloom, a florist. Be warm.",
}
ORDERS = {"acme": {"1001": "shipped on Monday"}, "bloom": {"7": "out for delivery"}}
CARD = re.compile(r"\b(?:\d[ -]?){12,18}\d\b")


@tool(safe_to_rerun=True)
async def order_status(context: ToolContext, number: str) -> str:
    """Look up an order by its number."""
    # The tenant comes from the window's data, so no words can talk the model into another's.
    orders = ORDERS[context.data["tenant"]]
    if number not in orders:
        raise ToolError(f"There is no order {number}.")
    return orders[number]


class Redaction(Hooks):
    """Keeps card numbers out of what customers and the model write. It does not see into files."""

    async def before_input(self, context: HookContext, text: str) -> str:
        return CARD.sub("[card]", text)

    async def after_step(self, context: HookContext, text: str) -> str:
        return CARD.sub("[card]", text)


@contextlib.asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Supervisor]]:
    config = load_config()
    async with portal.open_supervisor(
        store="support_desk.db",
        shops=config.shops,
        stations=config.stations,
        tools=[order_status],
        hooks=Redaction(),
    ) as supervisor:
        yield {"supervisor": supervisor}


app = FastAPI(title="Support desk", lifespan=lifespan)


@app.exception_handler(Refused)
async def refused(request: Request, error: Refused) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 422)


async def open_ticket(request: Request, tenant: str, ticket: int) -> Window:
    if tenant not in PROMPTS:
        raise HTTPException(404, "There is no such tenant.")
    supervisor: Supervisor = request.state.supervisor
    return await supervisor.window(
        f"{tenant}/{ticket}",
        prompt=PROMPTS[tenant],
        data={"tenant": tenant},
        budget={"tokens": 200_000},
    )


Ticket = Annotated[Window, Depends(open_ticket)]
Words = Annotated[str, Body(embed=True)]
# A client that sends a request again with the same key gets the first one's reply.
Key = Annotated[str | None, Header(alias="Idempotency-Key")]


async def answered(window: Window, text: str, key: str | None, *files: File) -> Reply | None:
    """There is no reply yet while an agent has the ticket, and the message waits for them."""
    turn = await window.say(text, key=key, files=files)
    return None if (await window.info()).paused else await turn.wait()


@app.post("/{tenant}/{ticket}/messages")
async def say(window: Ticket, text: Words, key: Key = None) -> Reply | None:
    return await answered(window, text, key)


@app.post("/{tenant}/{ticket}/files")
async def upload(window: Ticket, file: UploadFile, key: Key = None) -> Reply | None:
    attached = File.from_bytes(await file.read(), file.content_type or "", file.filename or "file")
    return await answered(window, "Please look at this file.", key, attached)


@app.post("/{tenant}/{ticket}/regenerate")
async def regenerate(window: Ticket) -> Reply:
    if (await window.info()).paused:
        raise HTTPException(409, "An agent has this ticket.")
    return await (await window.regenerate()).wait()


@app.get("/{tenant}/{ticket}/history")
async def history(window: Ticket) -> list[Entry]:
    return await window.history()


@app.put("/{tenant}/{ticket}/takeover")
async def take_over(window: Ticket) -> None:
    """An agent takes the ticket, and the model says no more."""
    await window.pause()
    await window.cancel()


@app.get("/{tenant}/{ticket}/waiting")
async def waiting(window: Ticket) -> list[Pending]:
    return await window.pending()


@app.post("/{tenant}/{ticket}/answers")
async def answer(window: Ticket, text: Words, key: Key = None) -> Reply:
    """The agent's words answer all that waits. The model will later see them as its own."""
    return await window.answer(text, key=key)


@app.delete("/{tenant}/{ticket}/takeover")
async def hand_back(window: Ticket) -> None:
    await window.resume()
