"""Routes that tell a caller its grant, and let the owner make and revoke tokens."""

from wryme_actors.daemon.access import Access
from wryme_actors.daemon.grants import Grant, Right
from wryme_actors.daemon.route import route
from wryme_actors.daemon.tokens import Tokens


@route("GET", "/grant", needs=None)
async def grant(access: Access) -> Grant:
    """The caller's own prefix, rights and tools."""
    return access.grant


@route("GET", "/tokens", needs="administer")
async def list_tokens(tokens: Tokens) -> list[Grant]:
    """What each token may do. Only the daemon's own token may ask."""
    return await tokens.grants()


@route("POST", "/tokens", needs="administer")
async def create_token(
    tokens: Tokens,
    *,
    name: str,
    prefix: str = "",
    rights: tuple[Right, ...] = ("read", "say"),
    tools: tuple[str, ...] = (),
) -> str:
    """Make a token, which is shown only now. Only the daemon's own token may."""
    return await tokens.create(name, prefix=prefix, rights=rights, tools=tools)


@route("DELETE", "/tokens", needs="administer")
async def revoke_token(tokens: Tokens, name: str) -> bool:
    """Revoke a token and end its requests. False if none has that name."""
    return await tokens.revoke(name)
