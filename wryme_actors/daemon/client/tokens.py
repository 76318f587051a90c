"""The tokens of a store that a daemon serves."""

from collections.abc import Iterable

import attrs

from wryme_actors.daemon import routes
from wryme_actors.daemon.client.caller import Caller
from wryme_actors.daemon.grants import Grant, Right


@attrs.frozen
class RemoteTokens:
    _caller: Caller = attrs.field(repr=False)

    async def create(
        self,
        name: str,
        *,
        prefix: str = "",
        rights: Iterable[Right] = ("read", "say"),
        tools: Iterable[str] = (),
    ) -> str:
        return await self._caller.call(
            routes.tokens.create_token, name=name, prefix=prefix, rights=[*rights], tools=[*tools]
        )

    async def grants(self) -> list[Grant]:
        return await self._caller.call(routes.tokens.list_tokens)

    async def revoke(self, name: str) -> bool:
        return await self._caller.call(routes.tokens.revoke_token, name=name)
