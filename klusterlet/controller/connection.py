"""One managed cluster: its client, its cache and its health, kept by a task of their own."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable, Sequence

import structlog
from yarl import URL

from klusterlet.api import names
from klusterlet.api.kinds import CLUSTER_ROLE, CLUSTER_ROLE_BINDING, NAMESPACE, SERVICE_ACCOUNT, Key
from klusterlet.controller.tokens import Tokens, is_accepted
from klusterlet.kube.cache import Cache
from klusterlet.kube.client import Client
from klusterlet.kube.endpoint import Endpoint
from klusterlet.kube.errors import KubeError
from klusterlet.kube.informer import Informer
from klusterlet.kube.limits import backoff, jitter, turn
from klusterlet.kube.replies import not_kubernetes
from klusterlet.kube.tasks import pause, race

log = structlog.get_logger()

WATCHED = (SERVICE_ACCOUNT, CLUSTER_ROLE, CLUSTER_ROLE_BINDING)  # a watch costs a socket, so the rest is polled
PROBE_EVERY = 20.0  # with a read's deadline of 8 s, silence shows within 30 s
LONGEST_REDIAL = 15.0
CAPACITY = 8 * 2**20  # bytes of cached objects


class Connection:
    """Only its own requests decide its health. A failure of anyone else's makes it look at once."""

    def __init__(
        self,
        name: str,
        endpoint: Endpoint,
        proxy: URL | None,
        tokens: Tokens,
        *,
        wake: Callable[[], None],
        fence: Callable[[], None],
        returns: asyncio.Semaphore,
    ) -> None:
        self.endpoint, self.proxy, self.tokens, self.expiry = endpoint, proxy, tokens, endpoint.expiry()
        self.polled: Sequence[Key] = ()
        self.cache: Cache | None = None  # None unless healthy
        self.fault: KubeError | None = None
        self.watching = self.closed = False
        self._name, self._wake, self._fence, self._returns = name, wake, fence, returns
        self._settled, self._doubted, self._watch_wanted = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def settle(self, *, watching: bool) -> None:
        """Wait for the first look at the cluster. Once it is known to be down, this never waits."""
        if watching:
            self._watch_wanted.set()
            if self.cache and not self.watching:
                self._settled.clear()
        if not self.closed:
            await self._settled.wait()

    def doubt(self) -> None:
        self._doubted.set()

    def close(self) -> None:
        """Release whoever waits. The owner of the task cancels it."""
        self.closed, self.cache = True, None
        self._settled.set()

    async def run(self) -> None:
        failures, clock = 0, asyncio.get_running_loop().time
        while True:
            start = clock()
            fault = await self._until_fault()
            self._announce(None, fault)
            failures = failures + 1 if clock() - start < 2 * PROBE_EVERY else 1
            await asyncio.sleep(max(fault.retry_after, backoff(failures, 0.5, LONGEST_REDIAL)))

    async def _until_fault(self) -> KubeError:
        """Every socket and all that was cached go with a fault: it may be another cluster that comes back."""
        try:
            async with Client(self.endpoint, proxy=self.proxy, fence=self._fence) as client:
                try:
                    await self._serve(Cache(client, names.OWNER_LABEL, lambda key, owners: self._wake()))
                finally:
                    self.cache, self.watching = None, False
        except KubeError as error:
            return error.with_traceback(None)
        except Exception:  # whatever one cluster answers, it must not end the process
            log.exception("unexpected answer", klusterlet=self._name)
        return not_kubernetes(self.endpoint.server)

    async def _serve(self, cache: Cache) -> None:
        if self.fault:  # one socket finds out whether it is still down, and a whole fleet may be
            await cache.client.get(self.polled[0])
        mine = f"{names.OWNER_LABEL}={self._name}"
        informers = [
            Informer(cache, kind, labels=mine, on_error=lambda error: self.doubt(), capacity=CAPACITY)
            for kind in WATCHED
        ]
        # A new cluster has nothing of ours to list, so its agents come first and its watches afterwards.
        # Its namespaces are listed too, since an earlier spec may have left one with nothing in it yet.
        earlier = Informer(cache, NAMESPACE, labels=mine, covers=lambda key: key not in self.polled, capacity=CAPACITY)
        listed = [*informers, earlier] if self._watch_wanted.is_set() else []
        # A fleet that comes back at once would miss its own deadlines, and fail again.
        async with turn(self._returns, patience=4.0) if self.fault else contextlib.nullcontext():
            await race([*map(cache.refresh, self.polled), *(informer.sync() for informer in listed)])
        self.watching = bool(listed)
        if self.watching or not self._watch_wanted.is_set():
            self._announce(cache, None)
        await race([self._watch(cache, informers), self._probe(cache)])

    async def _watch(self, cache: Cache, informers: list[Informer]) -> None:
        if not self.watching:
            await self._watch_wanted.wait()
            await race(informer.sync() for informer in informers)
            self.watching = True
            self._announce(cache, None)
        await race(informer.run() for informer in informers)

    async def _probe(self, cache: Cache) -> None:
        """One request a turn, each on another polled object or token, so that the probe also finds drift."""
        for count in itertools.count():
            if await pause(jitter(PROBE_EVERY), self._doubted):
                await race(cache.refresh(key, quietly=False) for key in self.polled)
                await asyncio.sleep(1)
                continue
            subjects = [*self.polled, *self.tokens.trusted]
            key = subjects[count % len(subjects)]
            if key not in self.tokens.trusted:
                await cache.refresh(key, quietly=False)
            elif not await is_accepted(cache.client, self.tokens.trusted[key]):
                self.tokens.trusted.pop(key, None)
                self._wake()

    def _announce(self, cache: Cache | None, fault: KubeError | None) -> None:
        changed = repr(fault) != repr(self.fault)
        if changed and fault:
            log.warning("cluster is out of reach", klusterlet=self._name, error=str(fault), detail=fault.detail)
        self.cache, self.fault = cache, fault
        if self._settled.is_set() and changed:  # else a pass is waiting for this
            self._wake()
        self._settled.set()
