"""Telegram's Bot API, by long polling. It cannot tell a repeated post from a new one."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from wryme_actors.daemon.channels import markup
from wryme_actors.daemon.channels.http import NetworkError
from wryme_actors.daemon.channels.network import Attachment, Incoming, Json, Network

_LONGEST_POST = 4_096
_MOST_ENTITIES = 100  # Telegram ignores any more.
_UNREADABLE = ("voice", "audio", "video", "video_note", "contact", "poll", "story")
_CODE = ("code", "pre")


class Telegram(Network):
    """A chat is `<id>`, or `<id>:<topic>` in a forum."""

    default_url = "https://api.telegram.org"
    user_pattern = r"[1-9][0-9]*"
    user_example = "people's numeric ids, such as [123456789] (the log shows a stranger's id)"
    command_form = ("/", "_")  # A command with no space in it can be tapped.

    _me: Json
    _album: str | None = None  # Only one picture of an album has the caption that names the bot.

    async def connect(self) -> str:
        self._me = await self._call("getMe")
        return f"@{self._me['username']}"

    async def advice(self) -> list[tuple[bool, str]]:
        found = []
        if not self._me.get("can_read_all_group_messages"):
            found.append((False, "for it to hear all in groups, turn off /setprivacy at BotFather"))
        with contextlib.suppress(NetworkError):
            if (await self._call("getWebhookInfo")).get("url"):
                found.append((True, "a webhook takes its messages; remove it with deleteWebhook"))
        return found

    async def receive(self, cursor: Any) -> tuple[list[Incoming], Any]:
        ours = cursor and cursor["bot"] == self._me["id"]
        updates = await self._call(
            "getUpdates",
            offset=cursor["offset"] if ours else None,
            timeout=self.http.poll_seconds,
            allowed_updates=["message"],
        )
        read = (self._read(update["message"]) for update in updates if "message" in update)
        # Once Telegram has heard an offset, it is dropped. After a quiet week, ids start anywhere.
        after = {"bot": self._me["id"], "offset": updates[-1]["update_id"] + 1} if updates else None
        return [message for message in read if message], after

    def _read(self, message: Json) -> Incoming | None:
        text, attachments = _text(message), [*_attachments(message)]
        if not (user := message.get("from")) or not (text or attachments):
            return None  # It is a service message, such as that someone has joined.
        me = re.escape(self._me["username"])
        if re.match(rf"/\w+@(?!{me}\b)", text, re.IGNORECASE):
            return None  # It is a command for another bot.
        answered = message.get("reply_to_message", {})
        # In a forum, every message counts as a reply to the one that opened its topic.
        author = None if "forum_topic_created" in answered else answered.get("from", {}).get("id")
        addressed = bool(
            message["chat"]["type"] == "private"
            or author == self._me["id"]
            or re.search(rf"(^/\w+|(?<!\w))@{me}\b", text, re.IGNORECASE)
            or message.get("media_group_id", "") == self._album
        )
        if addressed:
            self._album = message.get("media_group_id", self._album)
            if str(author) in self.allow:
                attachments += _attachments(answered)
        topic = f":{message['message_thread_id']}" if message.get("is_topic_message") else ""
        return Incoming(
            chat=f"{message['chat']['id']}{topic}",
            id=f"{self._me['id']}:{message['message_id']}",
            user=str(user["id"]),
            name=f"{user.get('first_name', '')} {user.get('last_name', '')}",
            text=re.sub(rf"(?i)^(/\w+)@{me}\b|^@{me}\s+(?=/)", r"\1", text),
            attachments=tuple(attachments),
            addressed=addressed,
        )

    async def download(self, attachment: Attachment) -> bytes:
        try:
            path = (await self._call("getFile", file_id=attachment.handle)).get("file_path", "")
        except NetworkError as error:
            raise NetworkError(str(error), 413) if "too big" in str(error) else error from None
        return await self.http.download(f"/file/bot{self.http.token}/{quote(path)}")

    def render(self, markdown: str) -> list[Json]:
        """Styles go as entities beside plain text, so that there is no markup to be misread."""
        text, spans = markup.styled(markdown)
        return [*_parts(text if text.strip() else markdown, spans, _LONGEST_POST)]

    async def post(self, chat: str, part: Json, id: str) -> None:
        # A preview would have Telegram fetch any address that a model was talked into writing.
        unpreviewed = {"link_preview_options": {"is_disabled": True}}
        try:
            await self._call("sendMessage", **_address(chat), **part, **unpreviewed)
        except NetworkError as error:
            match error.body:
                case {"parameters": {"migrate_to_chat_id": int(supergroup)}}:
                    await self._call("sendMessage", chat_id=supergroup, **part, **unpreviewed)
                case _ if error.status == 400 and part["entities"]:  # A link may be refused.
                    for plain in _unstyled(part):
                        await self._call("sendMessage", **_address(chat), text=plain, **unpreviewed)
                case _:
                    raise

    async def typing(self, chat: str, on: bool) -> None:
        if on:  # It ends by itself, with the next post.
            await self._call("sendChatAction", **_address(chat), action="typing")

    async def _call(self, method: str, **arguments: object) -> Any:
        given = {name: value for name, value in arguments.items() if value is not None}
        answer = await self.http.json("POST", f"/bot{self.http.token}/{method}", given)
        if "result" not in answer:
            raise NetworkError("the answer is not the Bot API's")
        return answer["result"]


def _address(chat: str) -> Json:
    id, _, topic = chat.partition(":")
    return {"chat_id": int(id), "message_thread_id": int(topic) if topic else None}


def _text(message: Json) -> str:
    match message:
        case {"text": str(text)} | {"caption": str(text)}:
            entities = message.get("entities") or message.get("caption_entities") or ()
            return "\n".join([text, *(one["url"] for one in entities if "url" in one)])
        case {"sticker": sticker}:
            return f"[a sticker: {sticker.get('emoji', 'no emoji')}]"
        case {"location": {"latitude": latitude, "longitude": longitude}}:
            return f"[a location: {latitude}, {longitude}]"
    return ""


def _attachments(message: Json) -> Iterator[Attachment]:
    if sizes := message.get("photo"):
        largest = max(sizes, key=lambda size: size["width"] * size["height"])
        yield Attachment(largest["file_id"], "image/jpeg", "photo.jpg")
    if file := message.get("document"):
        yield Attachment(file["file_id"], file.get("mime_type", ""), file.get("file_name", "file"))
    for kind in _UNREADABLE:
        if kind in message:
            yield Attachment("", "application/x-unreadable", kind.replace("_", " "))


def _parts(text: str, spans: list[markup.Span], most: int) -> Iterator[Json]:
    for start, stop in markup.cuts(text, most):
        piece = text[start:stop].rstrip()
        inside = [
            markup.Span(one.style, first - start, last - start, one.detail)
            for one in spans
            if (first := max(one.start, start)) < (last := min(one.stop, start + len(piece)))
        ]
        if len(entities := [*_entities(piece, inside)]) > _MOST_ENTITIES and most > _MOST_ENTITIES:
            yield from _parts(piece, inside, most // 2)
        elif piece:
            yield {"text": piece, "entities": entities}


def _entities(text: str, spans: list[markup.Span]) -> Iterator[Json]:
    """Code may lie within no other style, and a quotation within no other quotation."""
    around: list[markup.Span] = []
    outer_first = spans[::-1]  # Of two spans with the same bounds, the later one is the outer.
    for span in sorted(outer_first, key=lambda span: (span.start, -span.stop)):
        around = [one for one in around if one.stop > span.start]
        styles = {one.style for one in around}
        if span.style in styles or (span.style in _CODE and styles - {"blockquote"}):
            continue
        around.append(span)
        entity = {
            "type": "text_link" if span.style == "link" else span.style,
            "offset": markup.units(text[: span.start]),
            "length": markup.units(text[span.start : span.stop]),
        }
        detail = "url" if span.style == "link" else "language"
        yield entity | ({detail: span.detail} if span.detail else {})


def _unstyled(part: Json) -> list[str]:
    text = "\n".join([part["text"], *(one["url"] for one in part["entities"] if "url" in one)])
    return [text[start:stop] for start, stop in markup.cuts(text, _LONGEST_POST)]
