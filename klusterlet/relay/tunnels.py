"""The relay's state: which clusters exist, whose agent is connected, and every connection that is open."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field

from aiohttp import WSMsgType, web
from prometheus_client import Counter, Gauge

from klusterlet.kube.limits import RateLimit
from klusterlet.relay.pipe import DIAL, FAILURES
from klusterlet.relay.records import Record

CONNECTED = Gauge("klusterlet_relay_agent_connected", "Whether a cluster's agent is connected.", ["klusterlet"])
OPEN = Gauge("klusterlet_relay_connections", "Connections open to a cluster.", ["klusterlet"])
BYTES = Counter("klusterlet_relay_bytes", "Bytes carried, both ways together.", ["klusterlet"])
REQUESTS = Counter("klusterlet_relay_requests", "Requests, by listener and answer.", ["door", "code"])

MOST_CONNECTIONS = 256  # for each cluster


class Refused(Exception):
    """With the HTTP status that the caller gets."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


@dataclass
class _Ticket:
    arrived: asyncio.Future[web.WebSocketResponse | None]
    finished: asyncio.Event = field(default_factory=asyncio.Event)


class Tunnel:
    """One cluster, for as long as its record stays the same."""

    def __init__(self, name: str, record: Record) -> None:
        self.name, self.record, self.count = name, record, BYTES.labels(name).inc
        self._control: web.WebSocketResponse | None = None
        self._tickets: dict[str, _Ticket] = {}
        self._transports: set[asyncio.Transport] = set()
        self._is_revoked = False
        CONNECTED.labels(name).set_function(lambda: self.is_connected)
        OPEN.labels(name).set_function(lambda: len(self._tickets))

    @property
    def is_connected(self) -> bool:
        return self._control is not None

    def revoke(self) -> None:
        """Drop every connection that was made with these credentials."""
        self._is_revoked = True
        for transport in self._transports:
            transport.abort()
        for metric in (CONNECTED, OPEN, BYTES):
            metric.remove(self.name)

    @contextlib.contextmanager
    def holding(self, transport: asyncio.BaseTransport | None) -> Iterator[None]:
        """Ties a connection to this record."""
        if self._is_revoked or not isinstance(transport, asyncio.Transport):
            raise Refused(502, "the connection has ended")
        self._transports.add(transport)
        try:
            yield
        finally:
            self._transports.discard(transport)

    async def attend(self, control: web.WebSocketResponse) -> None:
        """Serve an agent's control connection. It displaces an earlier one, which may be a dead pod's."""
        earlier, self._control = self._control, control
        try:
            if earlier:
                await earlier.close(drain=False)
            flow = RateLimit(per_second=100, burst=4 * MOST_CONNECTIONS)
            async for message in control:
                if flow.delay():
                    return
                if message.type is WSMsgType.PING:
                    await control.pong(message.data)
                elif message.type is WSMsgType.TEXT:
                    self._answer(message.data, None)
        finally:
            if self._control is control:
                self._control = None
                for ticket in self._tickets:
                    self._answer(ticket, None)

    def awaits(self, ticket: str) -> bool:
        return ticket in self._tickets and not self._tickets[ticket].arrived.done()

    def _answer(self, ticket: str, socket: web.WebSocketResponse | None) -> bool:
        if awaited := self.awaits(ticket):
            self._tickets[ticket].arrived.set_result(socket)
        return awaited

    async def lend(self, ticket: str, socket: web.WebSocketResponse) -> None:
        """Hand a dialled-back connection to the caller who waits for it, until that caller has done."""
        if self._answer(ticket, socket):
            await self._tickets[ticket].finished.wait()

    @contextlib.asynccontextmanager
    async def connection(self) -> AsyncIterator[web.WebSocketResponse]:
        """A new connection to the cluster's API server."""
        if len(self._tickets) >= MOST_CONNECTIONS:
            raise Refused(503, f"{self.name} has {MOST_CONNECTIONS} connections open already")
        ticket = self._tickets[key := secrets.token_hex(16)] = _Ticket(asyncio.get_running_loop().create_future())
        try:
            yield await self._summon(key, ticket)
        finally:
            del self._tickets[key]
            ticket.finished.set()

    async def _summon(self, key: str, ticket: _Ticket) -> web.WebSocketResponse:
        if self._control is None:
            raise Refused(502, f"the relay agent of {self.name} is not connected")
        try:
            async with asyncio.timeout(DIAL):
                await self._control.send_str(key)
                socket = await ticket.arrived
        except TimeoutError:
            raise Refused(504, f"the relay agent of {self.name} does not answer") from None
        except FAILURES:
            socket = None
        if socket is None:
            raise Refused(502, f"the relay agent of {self.name} cannot reach its API server")
        return socket
