"""Watches in, passes out: the queue, and the one place that turns a pass's end into a retry and a metric."""

import asyncio
import gc
from collections.abc import Callable
from dataclasses import dataclass, field

import structlog

from klusterlet.api import names
from klusterlet.api.kinds import KLUSTERLET, Key, Obj, is_terminating
from klusterlet.api.status import HUB_DEGRADED, verdicts_of
from klusterlet.controller import addons, metrics
from klusterlet.controller.connections import Connections, secret_key
from klusterlet.controller.context import Context, Superseded
from klusterlet.controller.converge import ApplyFailed
from klusterlet.controller.home import Home
from klusterlet.controller.hub import FUNCTIONAL, HubCheck
from klusterlet.controller.pacing import Pacer
from klusterlet.controller.settings import Settings
from klusterlet.controller.teardown import Blocked, Teardown
from klusterlet.controller.upkeep import Upkeep
from klusterlet.kube.client import Client
from klusterlet.kube.errors import Conflict, KubeError, NotFound
from klusterlet.kube.informer import Informer
from klusterlet.kube.limits import RateLimit
from klusterlet.kube.queue import WorkQueue
from klusterlet.kube.tasks import Tasks, race

log = structlog.get_logger()

_COPIES = "copies/"  # in the queue, before an add-on namespace; no Klusterlet's name has a slash


@dataclass
class _Member:
    """What is remembered of a Klusterlet between passes."""

    uid: str
    hub: HubCheck
    # A fight with another controller over an object must not run at the speed of the network.
    repairs: RateLimit = field(default_factory=lambda: RateLimit(per_second=1, burst=20))
    rest_until: float = 0.0


class Controller:
    def __init__(self, client: Client, settings: Settings, fence: Callable[[], None]) -> None:
        self._settings, self._tasks = settings, Tasks()
        self._queue = queue = WorkQueue(metrics.CONTROLLER, settings.workers)
        self._home = Home(client, settings, self._changed)
        connections = Connections(settings, self._tasks, queue.add, fence)
        pacer = Pacer(settings.rollout_interval * settings.shard_count, queue.add)
        self._context = Context(settings, self._home, queue, connections, pacer)
        self._members: dict[str, _Member] = {}

    @property
    def is_ready(self) -> bool:
        return self._home.complete

    async def run(self) -> None:
        self._tasks.start("start-up", self._start())
        await self._tasks.run()

    async def _start(self) -> None:
        """New Klusterlets are served as soon as the inputs are known, before the fleet's objects have been listed."""
        home = self._home
        await self._follow([home.klusterlets])
        for key in home.cache.keys_of(KLUSTERLET):
            home.index(key.name)
        await self._follow(home.inputs)
        self._tasks.start("queue", self._queue.run(self._handle))
        self._tasks.start("pacer", self._context.pacer.run())
        for klusterlet in self._klusterlets():
            self._context.pacer.inherit(klusterlet)
            if _is_new(klusterlet):
                self._queue.add(klusterlet["metadata"]["name"])
        await self._follow(home.outputs)
        home.complete = True
        for klusterlet in self._klusterlets():
            self._queue.add(klusterlet["metadata"]["name"], urgent=_is_behind(klusterlet))
        self._wake_copies(addons.every_namespace(home.cache))
        log.info("serving", klusterlets=len(home.names))
        gc.freeze()  # all that exists now is here to stay, so collections need not walk it

    def _klusterlets(self) -> list[Obj]:
        return list(filter(None, map(self._home.cache.get, self._home.cache.keys_of(KLUSTERLET))))

    async def _follow(self, informers: list[Informer]) -> None:
        await race(informer.sync_patiently() for informer in informers)
        for informer in informers:
            self._tasks.start(f"watch {informer.kind.plural} {informer.fields}", informer.run())

    def _changed(self, key: Key, concerned: set[str]) -> None:
        if key == secret_key(key.namespace):
            self._context.connections.secret_changed(key.namespace, self._home.cache.get(key))
        for name in sorted(concerned):
            self._queue.add(name)
        self._wake_copies(addons.concerned(self._home.cache, key, self._settings.namespace))

    def _wake_copies(self, namespaces: list[str]) -> None:
        if self._settings.shard_index == 0:
            for namespace in namespaces:
                self._queue.add(_COPIES + namespace)

    async def _handle(self, name: str) -> None:
        structlog.contextvars.bind_contextvars(klusterlet=name)
        with metrics.ACTIVE.track_inprogress(), metrics.PASS_TIME.time():
            try:
                await self._serve(name)
            except Superseded:
                result = "requeue_after"
            except (ApplyFailed, Blocked, KubeError) as error:
                log.warning("will try again", error=str(error))
                result = self._retry(name, getattr(error, "retry_after", 0.0))
            except Exception:  # one Klusterlet must not take the fleet's operator down
                log.exception("the pass failed")
                result = self._retry(name, 1.0)
            else:
                result = "success"
                self._queue.succeeded(name)
        metrics.PASSES.labels(metrics.CONTROLLER, result).inc()

    def _retry(self, name: str, at_least: float) -> str:
        self._queue.retry(name, at_least)
        metrics.ERRORS.inc()
        return "error"

    async def _serve(self, name: str) -> None:
        cache = self._home.cache
        if name.startswith(_COPIES):
            return await addons.sync(cache, name.removeprefix(_COPIES), self._settings.namespace)
        klusterlet = cache.get(key := Key(KLUSTERLET, "", name))
        if name in self._members and (not klusterlet or klusterlet["metadata"]["uid"] != self._members[name].uid):
            self._forget(name)
        if not klusterlet or not (self._home.complete or _is_new(klusterlet)):
            return None  # start-up queues everyone once it is complete
        try:
            return await self._take_turn(name, klusterlet)
        except (Conflict, NotFound):  # only a write to the Klusterlet itself ends a pass with these
            await cache.refresh(key, quietly=False)
            self._queue.retry(name)
            raise Superseded from None

    async def _take_turn(self, name: str, klusterlet: Obj) -> None:
        member, now = self._member(name, klusterlet), asyncio.get_running_loop().time
        if is_terminating(klusterlet):
            member.hub.stop()
            await Teardown(self._context, klusterlet).run()
        elif now() < member.rest_until:
            self._queue.add_after(name, member.rest_until - now(), urgent=True)
        else:
            upkeep = Upkeep(self._context, klusterlet, member.hub)
            try:
                await upkeep.run()
            finally:
                if upkeep.wrote:
                    log.info("applied", objects=len(upkeep.wrote), first=str(upkeep.wrote[0]))
                    member.rest_until = now() + member.repairs.delay()

    def _member(self, name: str, klusterlet: Obj) -> _Member:
        if name not in self._members:
            stored = verdicts_of(klusterlet).get(HUB_DEGRADED)
            trusting = stored is not None and stored.reason == FUNCTIONAL and not _is_behind(klusterlet)
            hub = HubCheck(name, self._tasks, lambda: self._queue.add(name), trusting=trusting)
            self._members[name] = _Member(klusterlet["metadata"]["uid"], hub)
        return self._members[name]

    def _forget(self, name: str) -> None:
        self._members.pop(name).hub.stop()
        self._context.connections.close(name)
        self._context.pacer.forget(name)
        metrics.FLEET.forget(name)
        log.info("gone")


def _is_new(klusterlet: Obj) -> bool:
    """Nothing has been written for it, so nothing needs to be looked up."""
    return not {names.CLEANUP_FINALIZER, names.HOSTED_FINALIZER} & set(klusterlet["metadata"].get("finalizers", ()))


def _is_behind(klusterlet: Obj) -> bool:
    observed = (klusterlet.get("status") or {}).get("observedGeneration")
    return bool(observed != klusterlet["metadata"]["generation"] or is_terminating(klusterlet))
