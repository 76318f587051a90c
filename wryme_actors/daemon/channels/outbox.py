"""From the windows to the chats: replies, questions about approvals, and the bot's own notices.

A feed's ack covers all earlier replies, so a reply that cannot be posted must not be left there.
Each is noted in its chat's lane and acknowledged at once. The note holds only the turn's number, so
that what is erased or deleted meanwhile is never posted.
"""

import contextlib
import hashlib
import json
import secrets

import trio

from wryme_actors import ApprovalNeeded, WindowGone
from wryme_actors.daemon.channels import wording
from wryme_actors.daemon.channels.http import NetworkError
from wryme_actors.daemon.channels.lanes import Job, Lanes
from wryme_actors.daemon.channels.network import Json
from wryme_actors.daemon.channels.tenure import Tenure

_CODE_LENGTH = 6
_BAD_CONTENT = (400, 413)


class Outbox:
    def __init__(self, tenure: Tenure, nursery: trio.Nursery) -> None:
        self.lanes = Lanes(tenure, "outbox", "posting to", self._post, nursery)
        self._tenure = tenure
        self._nursery = nursery
        self._network = tenure.network
        self._replies = tenure.supervisor.feed(tenure.key, prefix=tenure.prefix)
        self._calls = tenure.supervisor.approval_feed(tenure.key, prefix=tenure.prefix)
        self._salt = ""

    async def prepare(self) -> None:
        state = self._tenure.state("posts")
        if not (salt := await state.get("salt")):
            # The channel is new. Whatever was answered under its prefix before is not its to post.
            while old := await self._replies.unacknowledged():
                await self._replies.ack(old[-1])
            await state.set("salt", salt := secrets.token_hex(16))
        self._salt = salt

    async def start(self) -> None:
        await self.lanes.resume()
        self._nursery.start_soon(self._follow_replies)
        self._nursery.start_soon(self._follow_calls)

    async def tell(self, chat: str, about: str, text: str) -> None:
        """Post a notice `about` a message, which is given by its id."""
        await self.lanes.add([(chat, {"id": f"notice {about}", "text": text})])

    def code(self, call: ApprovalNeeded) -> str:
        """What a person types to name a call. The model cannot work it out."""
        return self._digest(call.window, call.call_id)[:_CODE_LENGTH]

    def question(self, call: ApprovalNeeded) -> str:
        return wording.question(call, self.code(call), self.spell)

    def spell(self, command: str, argument: str = "") -> str:
        lead, joiner = self._network.command_form
        return f"{lead}{command}{joiner if argument else ''}{argument}"

    async def _follow_replies(self) -> None:
        async for reply in self._replies:
            if reply.id != self.lanes.cursor:  # or else it was noted just before a crash
                body = {"id": f"reply {reply.id}", "turn": reply.turn}
                await self.lanes.add(self._for_chat(reply.window, body), reply.id)
            await self._replies.ack(reply)

    async def _follow_calls(self) -> None:
        async for call in self._calls:
            if not call.external:  # Such a call waits for a program, and not for a person.
                body = {"id": f"call {call.call_id}", "call": call.call_id}
                await self.lanes.add(self._for_chat(call.window, body))
            await self._calls.ack(call)

    def _for_chat(self, window: str, body: Json) -> list[tuple[str, Json]]:
        chat = window.removeprefix(self._tenure.prefix)
        return [] if "/" in chat else [(chat, body)]  # A window below a chat's is no chat.

    async def _post(self, job: Job) -> None:
        text = ""
        with contextlib.suppress(WindowGone):
            text = await self._text(job)
        parts = await trio.to_thread.run_sync(self._network.render, text) if text.strip() else []
        for index in range(job.body.get("posted", 0), len(parts)):
            await self._post_part(job, index, parts[index])
            job.body["posted"] = index + 1
            if index + 1 < len(parts):
                await self.lanes.save(job)

    async def _text(self, job: Job) -> str:
        window = await self._tenure.supervisor.find(self._tenure.prefix + job.chat)
        if window is None:  # Deleting it gives up all that its chat is owed.
            return ""
        match job.body:
            case {"text": str(text)}:
                return text
            case {"turn": int(turn), "id": id}:
                replies = {one.turn: one for one in await window.replies(turn - 1, limit=2)}
                if turn in replies and id == f"reply {replies[turn].id}":
                    return wording.answer(replies[turn], replies.get(turn - 1))
            case {"call": id}:
                for call in await window.approvals():
                    if call.call_id == id:
                        return self.question(call)
        return ""

    async def _post_part(self, job: Job, index: int, part: Json) -> None:
        """A refusal may be of the chat or of these words, and only an experiment tells which.

        If the chat takes an apology and still refuses the part, the part is left out, or else it
        would hold up that chat for ever.
        """

        async def post(what: Json) -> None:
            await self._network.post(job.chat, what, self._digest(job.body["id"], index, what))

        async def refusal() -> NetworkError | None:
            try:
                await post(part)
            except NetworkError as error:
                if error.status not in _BAD_CONTENT:
                    raise
                return error
            return None

        if await refusal():
            await post(self._network.render(wording.NOT_POSTED)[0])
            if error := await refusal():
                self._tenure.warn(f"{job.chat} refuses a part of {job.body['id']}: {error}")

    def _digest(self, *parts: object) -> str:
        """The salt keeps apart the ids of two stores that have used one account."""
        return hashlib.sha256(json.dumps([self._salt, *parts]).encode()).hexdigest()[:32]
