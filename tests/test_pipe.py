import asyncio
import socket

import aiohttp

from klusterlet.relay import pipe


class EndlessSocket:
    def __aiter__(self):
        return self

    async def __anext__(self):
        return aiohttp.WSMessage(aiohttp.WSMsgType.BINARY, b" " * 2**16, None)


async def test_a_peer_that_stops_reading_is_dropped_with_little_buffered(monkeypatch):
    monkeypatch.setattr(pipe, "HEARTBEAT", 0.05)
    near, far = socket.socketpair()
    with far:
        reader, writer = await asyncio.open_connection(sock=near)
        await asyncio.wait_for(pipe.pipe(reader, writer, EndlessSocket()), 30)
        assert 0 < writer.transport.get_write_buffer_size() < 2**18
        writer.transport.abort()
