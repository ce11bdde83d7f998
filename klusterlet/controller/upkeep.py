"""The pass of a live Klusterlet: observe, plan, converge, report."""

import time

import structlog

from klusterlet.api import names
from klusterlet.api import status as st
from klusterlet.api.kinds import NAMESPACE, Key, Obj
from klusterlet.controller import metrics
from klusterlet.controller.context import PATIENCE_TO_WRITE, Context, Pass, Superseded
from klusterlet.controller.converge import (
    APPLY_FAILED,
    MANAGED_FAILED,
    MANAGEMENT_FAILED,
    ApplyFailed,
    Convergence,
    renew_tokens,
)
from klusterlet.controller.hub import HubCheck
from klusterlet.controller.observe import facts_of, is_paused
from klusterlet.controller.report import EXPIRY_NOTICE
from klusterlet.controller.sweep import HomeSweep, ManagedSweep, uids
from klusterlet.controller.teardown import Blocked, leave_hosted_cluster
from klusterlet.kube.cache import Cache
from klusterlet.kube.errors import Conflict, KubeError
from klusterlet.plan.items import Side
from klusterlet.plan.layout import BadName, SpecError
from klusterlet.plan.plan import Plan, plan

log = structlog.get_logger()

OTHER_HUBS_EVERY = 25.0  # bootstrap Secrets under other names than the usual are not watched


class Upkeep(Pass):
    def __init__(self, context: Context, klusterlet: Obj, hub: HubCheck) -> None:
        super().__init__(context, klusterlet)
        self._hub = hub
        self.wrote: list[Key] = []

    async def run(self) -> None:
        """Raises ApplyFailed, once it is reported, if the pass should be tried again."""
        outcome, cache = self.outcome, self.home.cache
        outcome.paused = is_paused(self.klusterlet)
        try:
            nodes = self.home.control_plane_nodes()
            facts = facts_of(self.klusterlet, cache.get, self.settings, nodes=nodes, local_server=cache.client.server)
            outcome.plan = plan(self.klusterlet, facts)
            await self._check_hub(outcome.plan)
        except SpecError as error:
            outcome.spec_error = error
        connectable = self.layout.hosted and not isinstance(outcome.spec_error, BadName)
        await self._work(await self.connect() if connectable else None)
        outcome.hub = self._hub.verdict if outcome.plan else None
        outcome.deployments = {key: cache.get(key) for key in map(self.layout.deployment, self.layout.agents)}
        verdicts = await self.record.report(outcome)
        expiry = {names.MANAGED_SECRET: outcome.expiry} if outcome.expiry else {}
        metrics.FLEET.set(self.name, verdicts, expiry | self._hub.expiries | self._token_expiries())
        self._schedule(verdicts)
        if outcome.failure and not outcome.failure.lasting:
            raise outcome.failure

    async def _check_hub(self, plan: Plan) -> None:
        cache, inputs = self.home.cache, plan.inputs
        secrets = {key: cache.get(key) for key in map(self.layout.secret, (names.HUB_SECRET, names.BOOTSTRAP_SECRET))}
        for key in map(self.layout.secret, inputs.bootstrap_secrets):
            if key not in secrets:
                secrets[key] = await cache.client.get(key)
        self._hub.update(inputs, secrets, self.variables())

    async def _work(self, managed: Cache | None) -> None:
        outcome, connection = self.outcome, self.connection
        try:
            if outcome.plan and not outcome.paused:
                await self._apply(outcome.plan, managed if self.layout.hosted else self.home.cache)
            elif connection and managed:
                async with self.context.queue.aside_if_slow(self.name, PATIENCE_TO_WRITE):
                    await renew_tokens(self.layout, self.home.cache, managed, connection.tokens)
        except ApplyFailed as failure:
            outcome.failure = failure
        except Conflict:
            raise
        except (KubeError, Blocked) as error:
            outcome.failure = ApplyFailed(APPLY_FAILED, str(error))
        except Exception:  # such as an object from a managed cluster that is not what its kind promises
            log.exception("the pass failed")
            outcome.failure = ApplyFailed(APPLY_FAILED, "An unexpected error; the operator's log has the details")
        if outcome.failure and connection and self.layout.hosted:
            self._doubt(managed)

    def _doubt(self, managed: Cache | None) -> None:
        assert self.connection
        if self.connection.cache is not managed:  # it failed or was replaced under us, which explains the failure
            self.context.queue.add(self.name)
            raise Superseded
        self.connection.doubt()

    async def _apply(self, plan: Plan, managed: Cache | None) -> None:
        hosted, connection = self.layout.hosted, self.connection
        await self.record.mark(
            add=[names.CLEANUP_FINALIZER, *([names.HOSTED_FINALIZER] if hosted and managed else [])],
            annotations={names.EVICTION_TIME: None} if hosted else {},
        )
        convergence = Convergence(plan, self.home.cache, managed, connection.tokens if connection else None)
        self.wrote = convergence.wrote
        if managed is None and names.HOSTED_FINALIZER not in self.finalizers:
            await convergence.make_namespace()  # so that the user has somewhere to put the Secret
            return
        async with self.context.queue.aside_if_slow(self.name, PATIENCE_TO_WRITE):
            await convergence.run(lambda: self.context.pacer.admits(self.klusterlet))
        if managed is None:
            return
        if not convergence.held:
            self.context.pacer.forget(self.name)
        if connection and not connection.watching:
            self.context.queue.add(self.name, urgent=False)  # that pass starts the watches
        elif self.home.complete:
            await self._prune(plan, managed)
        self.outcome.applied = True

    async def _prune(self, plan: Plan, managed: Cache) -> None:
        hosted, no_source = self.layout.hosted, plan.inputs.facts.pull_secret is None
        there = [item.key for item in plan.on(Side.MANAGED)]
        here = [item.key for item in plan.items if item.side is Side.MANAGEMENT or not hosted]
        local = HomeSweep(self.klusterlet, self.home, self.settings.namespace, here)
        remote = ManagedSweep(self.klusterlet, managed, there)
        ours = [*here, Key(NAMESPACE, "", self.settings.namespace)]
        await local.stop_agents()
        if not hosted and names.HOSTED_FINALIZER in self.finalizers:
            await leave_hosted_cluster(self, spared=uids(self.home.cache, ours))
        try:
            async with self.context.queue.aside_if_slow(self.name, PATIENCE_TO_WRITE):
                if hosted and remote.stale():
                    await remote.run(uids(self.home.cache, ours))
                if no_source:
                    await remote.drop_pull_secret(names.ADDON_NAMESPACE)
        except KubeError as error:
            raise ApplyFailed(MANAGED_FAILED, f"pruning the managed cluster: {error}") from None
        try:
            if local.stale():
                await local.run(uids(managed, there))
            if no_source:
                await local.drop_pull_secret(self.layout.agent_namespace)
        except KubeError as error:
            raise ApplyFailed(MANAGEMENT_FAILED, f"pruning the management cluster: {error}") from None

    def _token_expiries(self) -> dict[str, float]:
        trusted = self.connection.tokens.trusted if self.connection else {}
        accounts = {agent: self.layout.account(agent, self.layout.managed_namespace) for agent in self.layout.agents}
        return {self.layout.minted_secret(a).name: trusted[k].expiry for a, k in accounts.items() if k in trusted}

    def _schedule(self, verdicts: dict[str, st.Verdict]) -> None:
        """Ask for the passes that no watch will."""
        outcome, now = self.outcome, time.time()
        times = [token.renewal for token in self.connection.tokens.trusted.values()] if self.connection else []
        times += [outcome.expiry - EXPIRY_NOTICE] if outcome.expiry else []
        times += [now + 600] if outcome.failure else []  # a lasting failure may come from a webhook that is mended
        if outcome.plan and outcome.plan.inputs.multiple_hubs and verdicts.get(st.HUB_DEGRADED, (True,))[0]:
            times.append(now + OTHER_HUBS_EVERY)
        if later := [moment for moment in times if moment > now - 5]:
            self.again_in(min(later) - now)
