"""The callers' door: HTTP CONNECT. TLS runs through it from end to end, so the relay sees no cluster's credential."""

import asyncio
import base64
import contextlib
import http
from collections.abc import Mapping

from klusterlet.relay.pipe import hang_up, pipe
from klusterlet.relay.records import is_token
from klusterlet.relay.tunnels import REQUESTS, Refused, Tunnel

MAX_HEAD = 2**13
HEAD_DEADLINE = 10.0


async def serve_caller(
    tunnels: Mapping[str, Tunnel], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    try:
        with contextlib.suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            try:
                tunnel = _admit(tunnels, await _read_head(reader))
                with tunnel.holding(writer.transport):
                    async with tunnel.connection() as socket:
                        _reply(writer, 200)
                        await pipe(reader, writer, socket, tunnel.count)
            except Refused as refusal:
                _reply(writer, refusal.status, f"{refusal}\n")
    finally:
        hang_up(writer)


async def _read_head(reader: asyncio.StreamReader) -> list[str]:
    with contextlib.suppress(asyncio.LimitOverrunError):
        async with asyncio.timeout(HEAD_DEADLINE):
            if len(head := await reader.readuntil(b"\r\n\r\n")) <= MAX_HEAD:
                return head.decode("latin-1").split("\r\n")
    raise Refused(431, "the request is too large")


def _admit(tunnels: Mapping[str, Tunnel], head: list[str]) -> Tunnel:
    words = head[0].split()
    if len(words) != 3 or words[0] != "CONNECT":
        raise Refused(405, "this is a proxy for CONNECT only")
    name, token = _login(head[1:])
    if (tunnel := tunnels.get(name)) is None or not is_token(token, tunnel.record.caller_token):
        raise Refused(407, "a cluster's name and its caller token are needed")
    if words[1].lower() != tunnel.record.address:
        raise Refused(403, f"this credential leads only to the API server of {name}")
    return tunnel


def _login(headers: list[str]) -> tuple[str, str]:
    for header in headers:
        match header.replace(":", " ", 1).split():
            case [name, scheme, login] if (name.lower(), scheme.lower()) == ("proxy-authorization", "basic"):
                with contextlib.suppress(ValueError):
                    return base64.b64decode(login).decode().partition(":")[::2]
    return "", ""


def _reply(writer: asyncio.StreamWriter, status: int, text: str = "") -> None:
    REQUESTS.labels("proxy", status).inc()
    lines = [f"HTTP/1.1 {status} {http.HTTPStatus(status).phrase}"]
    lines += ['Proxy-Authenticate: Basic realm="klusterlet"'] if status == 407 else []
    lines += [f"Content-Length: {len(text.encode())}", "Connection: close"] if text else []
    writer.write("\r\n".join([*lines, "", text]).encode())
