"""A TCP proxy in front of the tests' PostgreSQL, which loses what it is told to."""

import contextlib

import trio

COMMIT = b";COMMIT;"
_NOTIFICATION = ord("A")


class Proxy:
    def __init__(self, upstream):
        self.url = None
        self.deaf = False  # drop notifications
        self.notifications = 0
        self.down = False  # hang up on new connections
        self._upstream = upstream
        self._trap = None
        self._flowing = trio.Event()
        self._flowing.set()

    def trap(self, words, handle):
        """Hang up on the next commit that holds `words`, then `await handle(message, server)`."""
        self._trap = words, handle

    def freeze(self):
        self._flowing = trio.Event()

    def thaw(self):
        self._flowing.set()

    async def serve(self, client):
        if self.down:
            return
        trapped = None
        async with await trio.open_tcp_stream("127.0.0.1", self._upstream) as server:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._answers, server, client, nursery.cancel_scope)
                trapped = await self._questions(client, server)
                nursery.cancel_scope.cancel()
            if trapped:
                await client.aclose()
                await trapped()

    async def _questions(self, client, server):
        with contextlib.suppress(trio.BrokenResourceError):
            async for data in client:
                await self._flowing.wait()
                if self._trap and COMMIT in data and self._trap[0] in data:
                    (_, handle), self._trap = self._trap, None
                    return lambda: handle(data, server)
                await server.send_all(data)
        return None

    async def _answers(self, server, client, scope):
        data = b""
        with contextlib.suppress(trio.BrokenResourceError):
            async for more in server:
                await self._flowing.wait()
                data += more
                while len(data) >= 5 and len(data) >= (end := 1 + int.from_bytes(data[1:5])):
                    message, data = data[:end], data[end:]
                    self.notifications += message[0] == _NOTIFICATION
                    if not (self.deaf and message[0] == _NOTIFICATION):
                        await client.send_all(message)
        await self._flowing.wait()
        scope.cancel()


@contextlib.asynccontextmanager
async def open_proxy(url, port):
    proxy = Proxy(port)
    async with trio.open_nursery() as nursery:
        listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
        nursery.start_soon(trio.serve_listeners, proxy.serve, listeners)
        own = listeners[0].socket.getsockname()[1]
        proxy.url = url.replace(f":{port}/", f":{own}/") + "&sslmode=disable&gssencmode=disable"
        yield proxy
        nursery.cancel_scope.cancel()
