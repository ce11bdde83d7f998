"""Bringing one object into line, or removing it."""

import structlog

from klusterlet.api.kinds import DEPLOYMENT, Key, Obj, is_terminating
from klusterlet.controller.diff import desired, must_replace
from klusterlet.kube.cache import Cache
from klusterlet.kube.client import retry_conflicts
from klusterlet.kube.errors import Conflict, Invalid, KubeError, NotFound
from klusterlet.plan.items import Item

log = structlog.get_logger()


class Terminating(KubeError):
    """The object must finish going before it can be made again."""


def is_in_place(cache: Cache, item: Item) -> bool:
    live = cache.get(item.key)
    return live is not None and not is_terminating(live) and desired(item, live) == live


async def apply(cache: Cache, item: Item) -> None:
    """What is not cached is simply created: one request for a new object, and a Conflict tells us of an old one."""
    try:
        await _apply(cache, item)
    except Conflict:
        await _apply_afresh(cache, item)


@retry_conflicts
async def _apply_afresh(cache: Cache, item: Item) -> None:
    await cache.refresh(item.key)
    await _apply(cache, item)


async def _apply(cache: Cache, item: Item) -> None:
    key, live = item.key, cache.get(item.key)
    if live and is_terminating(live):
        raise Terminating("it is still being deleted; look at its finalizers if this lasts")
    if live and must_replace(item, live):
        await remove(cache, key)
        live = None
    if live is None:
        await cache.write(key, cache.client.create(desired(item, None)))
        log.debug("created", object=str(key), side=item.side)
    elif (wanted := desired(item, live)) != live:
        await _update(cache, item, live, wanted)
        log.debug("updated", object=str(key), side=item.side)


async def _update(cache: Cache, item: Item, live: Obj, wanted: Obj) -> None:
    try:
        await cache.write(item.key, cache.client.replace(wanted))
    except NotFound:
        raise Conflict("it was deleted meanwhile") from None
    except Invalid:
        if item.key.kind is not DEPLOYMENT:
            raise
        # What someone else added may be unable to stand beside ours, such as a second source for one volume.
        await cache.write(item.key, cache.client.replace(desired(item, live, overwrite=True)))


async def remove(cache: Cache, key: Key, *, quietly: bool = True) -> None:
    """Delete the object that is cached under the key, and never a later one of the same name."""
    if (live := cache.get(key)) and not is_terminating(live):
        await cache.write(key, cache.client.delete(key, live["metadata"]["uid"]), quietly=quietly)
        log.debug("deleted", object=str(key))
