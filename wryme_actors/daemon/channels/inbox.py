"""From the chats to the windows: messages, their files, and commands.

What an allowed person sends is stored in its chat's lane together with the network's cursor. From
there it enters the window under its own id as the key, so a crash at any point neither loses it nor
adds it twice. Nothing of a stranger's is stored.
"""

import contextlib
import functools
import json
import re
import time

import attrs
import cattrs
import trio

from wryme_actors import File, Refused, Window, WindowBroken, WrymeError
from wryme_actors.daemon.channels import wording
from wryme_actors.daemon.channels.http import NetworkError
from wryme_actors.daemon.channels.lanes import Job, Lanes
from wryme_actors.daemon.channels.network import Attachment, Incoming, Json
from wryme_actors.daemon.channels.outbox import Outbox
from wryme_actors.daemon.channels.tenure import Tenure

# Matrix's clients keep the slash for commands of their own, so "!" does as well.
_COMMAND = re.compile(
    r"[/!](?:(new|stop|help)|(start)(?: \S+)?|(approve|deny)(?:[_ ]+(\w+)\s*(.*))?)",
    re.IGNORECASE | re.DOTALL,
)
_LONGEST_NAME = 100
_STRANGERS_REMEMBERED = 1_024
_TYPING_PERIOD = 4.0
_PACE = 1.0


class Inbox:
    def __init__(self, tenure: Tenure, outbox: Outbox, nursery: trio.Nursery) -> None:
        self._tenure = tenure
        self._outbox = outbox
        self._nursery = nursery
        self._network = tenure.network
        self._limits = tenure.supervisor.limits
        self._lanes = Lanes(tenure, "inbox", "taking a message from", self._take, nursery)
        self._typing: set[str] = set()
        self._log_stranger = functools.lru_cache(_STRANGERS_REMEMBERED)(self._warn_of_stranger)

    async def run(self) -> None:
        await self._lanes.resume()
        while True:
            await self._receive()

    async def _receive(self) -> None:
        lanes, failed = self._lanes, False

        async def pause(seconds: float) -> None:
            nonlocal failed
            failed = True
            await self._tenure.brief_pause(seconds)

        while len(lanes) >= self._limits.waiting:  # noqa: ASYNC110, since this is rare
            await trio.sleep(_PACE)
        messages, cursor = await self._tenure.keep_trying(
            "receiving", lambda: self._network.receive(lanes.cursor), pause
        )
        if failed:  # The outage is over.
            self._outbox.lanes.hurry()
        jobs = [(one.chat, self._stored(one)) for one in messages if self._is_allowed(one)]
        flowing = {chat for chat, _ in jobs if chat not in lanes}
        if jobs or cursor != lanes.cursor:
            await lanes.add(jobs, cursor)
        # Read no faster than the windows take it in, but never wait long for one chat.
        with trio.move_on_after(_PACE):
            for chat in flowing:
                await lanes.emptied(chat)

    def _is_allowed(self, message: Incoming) -> bool:
        if message.user not in self._tenure.channel.allow:
            self._log_stranger(message.user)
            return False
        self._outbox.lanes.hurry(message.chat)  # Whoever had blocked the bot is back.
        return True

    def _warn_of_stranger(self, user: str) -> None:
        self._tenure.warn(f"ignored a stranger; to let them in, add {json.dumps(user)} to allow")

    def _stored(self, message: Incoming) -> Json:
        body = attrs.asdict(attrs.evolve(message, name=message.name[:_LONGEST_NAME].strip()))
        spelled = json.dumps([message.chat, body], ensure_ascii=False)
        if len(spelled.encode(errors="surrogatepass")) > self._limits.message_bytes:
            return body | {"text": "", "attachments": [], "notice": wording.NOT_TAKEN}
        return body

    async def _take(self, job: Job) -> None:
        message, channel = cattrs.structure(job.body, Incoming), self._tenure.channel
        window = await self._tenure.supervisor.window(
            self._tenure.prefix + job.chat, station=channel.station, debounce=channel.debounce
        )
        command = not message.attachments and _COMMAND.fullmatch(message.text.strip())
        notice = ""
        try:
            if message.notice:
                notice = message.notice
            elif command:
                notice = await self._obey(window, message, *filter(None, command.groups()))
            elif message.addressed:
                notice = await self._say(window, message, job)
            else:
                await self._overhear(window, message)
        except (Refused, WindowBroken) as error:
            self._tenure.warn(f"a message from {job.chat} was refused: {error}")
            notice = wording.NOT_TAKEN if command or message.addressed else ""
        if notice:
            await self._outbox.tell(job.chat, message.id, notice)

    async def _say(self, window: Window, message: Incoming, job: Job) -> str:
        """Returns what the chat must be told of the files that were left out."""
        files, lines, notices = [], [message.text], []
        for attachment in message.attachments:
            if isinstance(found := await self._fetch(attachment, job), File):
                files.append(found)
            else:
                lines.append(_in_place_of(attachment))
                notices.append(wording.unread(attachment.name, found))
        if files or message.text.strip():
            await window.say(
                "\n".join(filter(None, lines)),
                key=message.id,
                sender=message.name or message.user,
                files=files,
                data={"user": message.user, "message": message.id, "files": len(files)},
            )
            self._start_typing(window, message.chat)
        return "\n\n".join(notices)

    async def _overhear(self, window: Window, message: Incoming) -> None:
        text = "\n".join(filter(None, [message.text, *map(_in_place_of, message.attachments)]))
        if text.strip():
            await window.append(text, key=message.id, sender=message.name or message.user)

    async def _fetch(self, attachment: Attachment, job: Job) -> File | str:
        """The file, or else why it cannot be had."""
        kind = attachment.media_type, attachment.name
        try:
            File.from_bytes(b"", *kind)  # What no model can read is not downloaded.
            return File.from_bytes(await self._network.download(attachment), *kind)
        except Refused:
            return wording.WRONG_KIND
        except NetworkError as error:
            waited = time.time() - job.body.setdefault("failing_since", time.time())
            if error.passing and waited < self._limits.channel_patience:
                raise
            self._tenure.warn(f"a file from {job.chat} is left out: {error}")
            return wording.TOO_LARGE if error.status == 413 else wording.NOT_FETCHED

    async def _obey(
        self, window: Window, message: Incoming, command: str, code: str = "", reason: str = ""
    ) -> str:
        """Returns the answer. Each command is harmless if a crash makes it run twice in a row."""
        match command := command.lower():
            case "stop" | "new":
                await window.cancel()  # the turn that runs
                await window.cancel()  # and the one whose messages waited behind it
                if command == "stop":
                    return wording.STOPPED
                await window.clear()
                return wording.CLEARED
            case "approve" | "deny":
                # Only a code decides. A bare word might fall on a call that nobody has seen yet.
                waiting = [call for call in await window.approvals() if not call.external]
                for call in waiting:
                    if self._outbox.code(call) == code.lower():
                        if command == "approve":
                            await window.approve(call.call_id, by=message.user)
                        else:
                            await window.deny(call.call_id, reason, by=message.user)
                        self._start_typing(window, message.chat)
                        return wording.APPROVED if command == "approve" else wording.DENIED
                if waiting and not code:
                    return self._outbox.question(waiting[0])
                return wording.NO_SUCH_CALL
        return wording.introduction(self._outbox.spell)

    def _start_typing(self, window: Window, chat: str) -> None:
        if chat not in self._typing:
            self._typing.add(chat)
            self._nursery.start_soon(self._show_typing, window, chat)

    async def _show_typing(self, window: Window, chat: str) -> None:
        """Show it while the window works. This is a courtesy, so its first failure ends it."""
        with contextlib.suppress(WrymeError):
            try:
                while not ((info := await window.info()).waiting or info.paused or info.broken):
                    await self._network.typing(chat, True)
                    with trio.move_on_after(_TYPING_PERIOD):
                        await window.idle()
                        break
            finally:
                self._typing.remove(chat)
            await self._network.typing(chat, False)


def _in_place_of(attachment: Attachment) -> str:
    return f"[a file that was not read: {json.dumps(attachment.name, ensure_ascii=False)}]"
