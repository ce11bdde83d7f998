"""Events on a Klusterlet. The same news again raises the count of one Event."""

import hashlib
import time

import structlog

from klusterlet.api.kinds import EVENT, KLUSTERLET, Key, Obj
from klusterlet.api.times import format_time
from klusterlet.kube.client import Client
from klusterlet.kube.errors import Conflict, KubeError

log = structlog.get_logger()

NAMESPACE = "default"  # where Kubernetes keeps the Events of objects that have no namespace


async def emit(client: Client, klusterlet: Obj, reason: str, message: str, *, warning: bool = False) -> None:
    """Also logs it. An Event that cannot be stored holds nothing up."""
    name, uid, now = klusterlet["metadata"]["name"], klusterlet["metadata"]["uid"], format_time(time.time())
    (log.warning if warning else log.info)(message, reason=reason)
    digest = hashlib.sha256(f"{uid} {reason} {message}".encode()).hexdigest()[:16]
    key = Key(EVENT, NAMESPACE, f"{name[:200].rstrip('.-')}.{digest}")
    event = key.new(
        involvedObject={"apiVersion": KLUSTERLET.api_version, "kind": KLUSTERLET.name, "name": name, "uid": uid},
        type="Warning" if warning else "Normal",
        reason=reason,
        message=message,
        source={"component": "klusterlet"},
        firstTimestamp=now,
        lastTimestamp=now,
        count=1,
    )
    try:
        try:
            await client.create(event)
        except Conflict:
            count = (await client.get(key) or {}).get("count", 1)
            await client.patch(key, {"count": count + 1, "lastTimestamp": now})
    except KubeError as error:
        log.warning("cannot store an event", error=str(error))
