"""The door for people: /clusters/NAME/... goes to that cluster's API with the caller's own token, and nothing more."""

import asyncio
import collections
import contextlib
import socket
import ssl
from collections.abc import AsyncIterator, Mapping
from typing import Any

import aiohttp
from aiohttp import web
from multidict import CIMultiDict, MultiMapping
from yarl import URL

from klusterlet.kube.endpoint import Endpoint
from klusterlet.kube.tasks import race
from klusterlet.relay.pipe import CHUNK, DIAL, FAILURES, IDLE, hang_up, pipe
from klusterlet.relay.tunnels import MOST_CONNECTIONS, Refused, Tunnel

# Anyone can send a made-up token, so people get only part of a cluster's connections and the operator keeps the rest.
MOST_REQUESTS = MOST_CONNECTIONS // 4
ANSWER_DEADLINE = 65.0  # an API server gives up on a request after 60 s
_HOP_BY_HOP = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "host", "expect"}
_NOT_PASSED = _HOP_BY_HOP | {"proxy-authorization", "proxy-connection", "cookie", "set-cookie"}


def bearer(request: web.Request) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _passed(headers: MultiMapping[str]) -> CIMultiDict[str]:
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in _NOT_PASSED)


class FrontDoor:
    def __init__(self, tunnels: Mapping[str, Tunnel]) -> None:
        self._tunnels = tunnels
        self._busy = collections.Counter[str]()
        self._sessions: dict[Tunnel, aiohttp.ClientSession] = {}

    async def tidy(self) -> None:
        """Close the sessions of revoked records from time to time, and all of them at the end."""
        try:
            while True:
                await asyncio.sleep(60)
                for tunnel in [tunnel for tunnel in self._sessions if self._tunnels.get(tunnel.name) is not tunnel]:
                    await self._sessions.pop(tunnel).close()
        finally:
            await race(session.close() for session in self._sessions.values())

    async def forward(self, request: web.Request) -> web.StreamResponse:
        if not bearer(request):
            raise Refused(401, "a bearer token for the cluster is needed")
        if (tunnel := self._tunnels.get(name := request.match_info["name"])) is None:
            raise Refused(404, "there is no such cluster")
        if {".", ".."} & set(request.path.split("/")):  # with a path prefix, these could lead to another cluster
            raise Refused(400, "the path has a dot segment")
        if self._busy[name] >= MOST_REQUESTS:
            raise Refused(429, f"{name} has {MOST_REQUESTS} requests open already")
        rest = "/".join(request.rel_url.raw_path.split("/")[3:])
        query = request.rel_url.raw_query_string
        url = URL(f"{URL(tunnel.record.server)!s}".rstrip("/") + f"/{rest}{'?' * bool(query)}{query}", encoded=True)
        self._busy[name] += 1
        try:
            with tunnel.holding(request.transport):
                return await (_upgrade if "Upgrade" in request.headers else self._exchange)(tunnel, request, url)
        except TimeoutError:
            raise Refused(504, f"the API server of {name} does not answer") from None
        except (ssl.SSLError, aiohttp.ClientSSLError):
            raise Refused(502, f"the certificate of {name} is not from its CA") from None
        except FAILURES:
            raise Refused(502, f"the connection to {name} failed") from None
        finally:
            self._busy[name] -= 1

    async def _exchange(self, tunnel: Tunnel, request: web.Request, url: URL) -> web.StreamResponse:
        if tunnel not in self._sessions:
            self._sessions[tunnel] = aiohttp.ClientSession(
                connector=_Connector(tunnel),
                auto_decompress=False,
                cookie_jar=aiohttp.DummyCookieJar(),
                skip_auto_headers=["Accept", "Accept-Encoding", "User-Agent", "Content-Type"],
                timeout=aiohttp.ClientTimeout(sock_read=IDLE),
            )
        body = request.content if request.body_exists else None
        async with asyncio.timeout(ANSWER_DEADLINE):
            reply = await self._sessions[tunnel].request(
                request.method, url, headers=_passed(request.headers), data=body, allow_redirects=False
            )
        async with reply:
            response = web.StreamResponse(status=reply.status, headers=_passed(reply.headers))
            try:
                await response.prepare(request)
                async for chunk in reply.content.iter_any():
                    await response.write(chunk)
            except FAILURES:
                request.protocol.force_close()  # so that a reply cut short never looks whole
            return response


_carriers: set[asyncio.Task[None]] = set()


async def _tunnelled(tunnel: Tunnel) -> tuple[socket.socket, dict[str, Any]]:
    """A local socket that leads to the cluster's API server, and how to start TLS on it."""
    near, far = socket.socketpair()
    opened = asyncio.get_running_loop().create_future()

    async def carry() -> None:
        reader, writer = await asyncio.open_connection(sock=far, limit=CHUNK)
        try:
            async with tunnel.connection() as through:
                if not opened.done():
                    opened.set_result(None)
                    await pipe(reader, writer, through, tunnel.count)
        except Refused as refusal:
            if not opened.done():
                opened.set_exception(refusal)
        finally:
            hang_up(writer)

    _carriers.add(task := asyncio.create_task(carry()))
    task.add_done_callback(_carriers.discard)
    try:
        await opened
        record = tunnel.record
        tls, name = Endpoint(record.server, record.ca).tls(), record.server_name or URL(record.server).raw_host
    except BaseException:
        near.close()
        raise
    return near, {"ssl": tls, "server_hostname": name, "ssl_handshake_timeout": DIAL}


class _Connector(aiohttp.BaseConnector):
    def __init__(self, tunnel: Tunnel) -> None:
        super().__init__(limit=0)
        self._tunnel = tunnel

    async def _create_connection(self, *_: Any, **__: Any) -> Any:
        sock, tls = await _tunnelled(self._tunnel)
        return (await self._loop.create_connection(self._factory, sock=sock, **tls))[1]


async def _upgrade(tunnel: Tunnel, request: web.Request, url: URL) -> web.StreamResponse:
    """For exec, attach and port-forward, over WebSocket or SPDY alike: after the two heads, only bytes."""
    sock, tls = await _tunnelled(tunnel)
    reader, writer = await asyncio.open_connection(sock=sock, **tls)
    try:
        headers = _passed(request.headers)
        headers.update(Host=url.raw_authority, Connection="Upgrade", Upgrade=request.headers["Upgrade"])
        headers["Content-Length"] = "0"
        lines = [f"{request.method} {url.raw_path_qs} HTTP/1.1", *(f"{k}: {v}" for k, v in headers.items()), "", ""]
        writer.write("\r\n".join(lines).encode(errors="surrogateescape"))
        try:
            head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), ANSWER_DEADLINE)
        except (asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            raise ConnectionError from None
        switched = head.split(b" ", 2)[1:2] == [b"101"]
        async with _taken_over(request) as (near_reader, near_writer):
            near_writer.write(head if switched else head[:-2] + b"Connection: close\r\n\r\n")
            # A refused upgrade must not leave an open line on which to send requests that we have not seen.
            onwards = _copy(near_reader, writer) if switched else near_reader.read(1)
            await race([_copy(reader, near_writer), onwards], first=True)
        return web.StreamResponse(status=101 if switched else 400)  # only counted: the connection has closed
    finally:
        hang_up(writer)


@contextlib.asynccontextmanager
async def _taken_over(request: web.Request) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
    """The request's connection as plain streams. aiohttp itself can upgrade only to a WebSocket that it ends."""
    if (transport := request.transport) is None:
        raise ConnectionError
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
    transport.set_protocol(protocol := asyncio.StreamReaderProtocol(reader))
    protocol.connection_made(transport)
    writer = asyncio.StreamWriter(transport, protocol, reader, loop)
    try:
        with contextlib.suppress(OSError):
            yield reader, writer
    finally:
        transport.set_protocol(request.protocol)
        if transport.is_closing():
            loop.call_soon(request.protocol.connection_lost, None)
        hang_up(writer)


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(CHUNK):
        writer.write(data)
        await writer.drain()
