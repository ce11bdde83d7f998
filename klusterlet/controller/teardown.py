"""The pass of a Klusterlet that is being deleted. Each step can be repeated, so a crash anywhere loses nothing."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection

from klusterlet.api import names
from klusterlet.api.kinds import CRD, NAMESPACE, Key, annotations_of, key_of
from klusterlet.api.spec import Spec
from klusterlet.api.times import format_time, parse_time
from klusterlet.controller import events, metrics
from klusterlet.controller.context import PATIENCE_TO_WRITE, Pass, Superseded
from klusterlet.controller.namespaces import release_addon_namespace
from klusterlet.controller.sweep import HomeSweep, ManagedSweep, OrphaningSweep, uids
from klusterlet.controller.works import release_works
from klusterlet.kube.errors import Conflict, KubeError
from klusterlet.plan.inputs import Facts, Inputs
from klusterlet.plan.managed import managed_set

OURS = (names.CLEANUP_FINALIZER, names.HOSTED_FINALIZER)
EVICT, ORPHAN, WAIT = "", "orphan", "wait"
LONGEST_ATTEMPT = 120.0  # each request has a deadline, but a cluster could answer a list slowly for hours


class Blocked(Exception):
    """The clean-up cannot go on yet. The message says what it waits for."""


class Teardown(Pass):
    async def run(self) -> None:
        """Raises Blocked, once it is reported, if the pass should be tried again."""
        try:
            await self._steps()
        except Conflict:
            raise
        except (Blocked, KubeError) as error:
            lead = "" if isinstance(error, Blocked) else "The management cluster cannot be cleaned up: "
            await self._say(f"{lead}{error}")
            raise Blocked(self.outcome.deleting) from None

    async def _say(self, waiting_for: str) -> None:
        self.outcome.deleting = waiting_for
        metrics.FLEET.set(self.name, await self.record.report(self.outcome), {})

    async def _steps(self) -> None:
        cache, is_orphan = self.home.cache, _policy(self) == ORPHAN
        sweep = (OrphaningSweep if is_orphan else HomeSweep)(self.klusterlet, self.home, self.settings.namespace)
        if set(OURS) & set(self.finalizers):
            await sweep.stop_agents()
            if names.HOSTED_FINALIZER in self.finalizers:
                kept = [Key(NAMESPACE, "", name) for name in (self.settings.namespace, self.name)]
                await leave_hosted_cluster(self, spared=uids(cache, kept))
            if not self.layout.hosted:
                await _within_grace(self, lambda: release_works(cache.client, self.layout.uid))
            await sweep.run(leaving=[self.layout.agent_namespace])
            if not self.layout.hosted and not is_orphan and not self.settings.disable_default_addon_namespace:
                await release_addon_namespace(cache)
        if others := [finalizer for finalizer in self.finalizers if finalizer not in OURS]:
            await self._say(f"The operator has cleaned up; other finalizers remain: {', '.join(others)}")
        await self.record.mark(drop=OURS)


async def leave_hosted_cluster(turn: Pass, spared: Collection[str]) -> None:
    """Clean up the managed cluster and drop its finalizer, after which no credential is needed. Raises Blocked."""
    await _within_grace(turn, lambda: _clean_managed_cluster(turn, spared))
    await turn.record.mark(drop=[names.HOSTED_FINALIZER], annotations={names.EVICTION_TIME: None})
    turn.context.connections.close(turn.name)


async def _clean_managed_cluster(turn: Pass, spared: Collection[str]) -> None:
    if (cache := await turn.connect()) is None:
        raise Blocked(turn.outcome.kubeconfig_error or str(turn.outcome.fault))
    assert turn.connection
    try:
        async with turn.context.queue.aside_if_slow(turn.name, PATIENCE_TO_WRITE):
            had_works = await release_works(cache.client, turn.layout.uid)
            await ManagedSweep(turn.klusterlet, cache).run(spared, leaving=[turn.layout.managed_namespace])
            if had_works:  # a pod that was still stopping could put the finalizer back, until it lost its permissions
                await release_works(cache.client, turn.layout.uid)
            if not turn.settings.disable_default_addon_namespace:
                await release_addon_namespace(cache)
    except KubeError:
        turn.connection.doubt()
        raise


def _policy(turn: Pass) -> str:
    return annotations_of(turn.klusterlet).get(names.DELETION_POLICY, "").strip().lower()


async def _within_grace(turn: Pass, clean: Callable[[], Awaitable[object]]) -> None:
    """Clean the managed cluster, or give up on it when the deletion policy allows, or else raise Blocked."""
    if (policy := _policy(turn)) not in (EVICT, ORPHAN, WAIT):  # a misspelt Orphan must not delete anything
        raise Blocked(f"The annotation {names.DELETION_POLICY} must be Orphan or Wait, or be removed")
    if policy == ORPHAN:
        return await _tell_what_is_left(turn, "the deletion policy is Orphan")
    try:
        async with asyncio.timeout(LONGEST_ATTEMPT):
            await clean()
        return None
    except Superseded:
        raise
    except Exception as error:  # whatever the cause, the grace period must start
        cause = error if isinstance(error, Blocked | KubeError) else f"an attempt ended in {type(error).__name__}"
        why = f"The managed cluster cannot be cleaned up: {cause}"
    deadline = await _first_failure(turn) + turn.settings.eviction_grace
    skip = f"`klusterlet remove {turn.name} --orphan` skips it"
    if policy == WAIT:
        raise Blocked(f"{why}. The deletion policy is Wait, so this is tried for ever; {skip}")
    if time.time() < deadline:
        turn.again_in(deadline - time.time())
        raise Blocked(f"{why}. This is tried until {format_time(deadline)}; {skip} now")
    return await _tell_what_is_left(turn, "it could not be cleaned up in time")


async def _first_failure(turn: Pass) -> float:
    since = parse_time(annotations_of(turn.klusterlet).get(names.EVICTION_TIME, ""))
    if since is None or not 0 <= since < 2**36:
        since = int(time.time())
        await turn.record.mark(annotations={names.EVICTION_TIME: format_time(since)})
    return since


async def _tell_what_is_left(turn: Pass, why: str) -> None:
    keys = map(key_of, managed_set(Inputs(turn.layout, Spec(), {}, Facts(addon_namespace=False))))
    message = f"Left on the managed cluster, since {why}: {', '.join(str(k) for k in keys if k.kind is not CRD)}"
    await events.emit(turn.home.cache.client, turn.klusterlet, "ManagedResourcesLeft", message, warning=True)
