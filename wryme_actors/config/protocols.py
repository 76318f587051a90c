"""The registry of wire protocols. A new protocol is a folder under `wire/` and a line here.

It holds only names, so that a shop's settings can be checked without loading any protocol.
"""

from msgspec import Struct


class Registration(Struct, frozen=True, eq=False):
    package: str  # It has a `PROTOCOL`, as `wire/protocol.py` describes.
    path: str  # Requests go here, below the shop's url.
    images_in_results: bool = False  # Otherwise a tool's images follow in a user's message.
    signs_preamble: bool = False  # How a history is sent depends on the prompt and the tools.
    refusals_last: bool = False  # A turn that was refused in mid-answer has later ones refused too.


PROTOCOLS = {
    "responses": Registration("wryme_actors.wire.responses", "/responses", images_in_results=True),
    "chat-completions": Registration("wryme_actors.wire.chat", "/chat/completions"),
    "anthropic": Registration(
        "wryme_actors.wire.anthropic",
        "/messages",
        images_in_results=True,
        signs_preamble=True,
        refusals_last=True,
    ),
}
