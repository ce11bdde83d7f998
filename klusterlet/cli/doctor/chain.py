"""The links between a Klusterlet and its hub, in order. Those on the managed cluster are in `managed_links`."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator

from klusterlet.api import names
from klusterlet.api import status as st
from klusterlet.api.kinds import DEPLOYMENT, LEASE, Key, Obj, is_terminating
from klusterlet.api.times import parse_time
from klusterlet.cli.common.access import listing
from klusterlet.cli.common.api import Api
from klusterlet.cli.common.installation import operator_deployment, plan_as_installed
from klusterlet.cli.common.progress import ready_of
from klusterlet.cli.common.service import proxy_environment
from klusterlet.cli.doctor.findings import Finding
from klusterlet.cli.doctor.managed_links import ManagedLinks, drift_of
from klusterlet.controller.hub import degraded
from klusterlet.controller.hub_access import Access, agent_access, bootstrap_access
from klusterlet.controller.observe import is_paused
from klusterlet.controller.readiness import hub_cause
from klusterlet.controller.shards import shard_of
from klusterlet.kube.lease import holder_of
from klusterlet.plan.items import Side
from klusterlet.plan.layout import SpecError, layout_of
from klusterlet.plan.plan import Plan


class Chain:
    def __init__(self, api: Api, klusterlet: Obj, namespace: str) -> None:
        self._api, self._klusterlet, self._namespace = api, klusterlet, namespace
        self._layout, self._reported = layout_of(klusterlet), st.verdicts_of(klusterlet)

    async def walk(self) -> AsyncIterator[Finding]:
        yield await self._operator()
        try:
            plan = plan_as_installed(self._api, self._klusterlet, self._namespace)
        except SpecError as error:
            yield Finding("spec", False, str(error), f"kubectl edit klusterlet {self._layout.name}")
            return
        yield self._spec()
        if self._layout.hosted:
            async for finding in ManagedLinks(self._api, plan, self._reported.get(st.CONNECTED)).walk():
                yield finding
        yield self._drift(plan)
        for finding in self._pods():
            yield finding
        yield await self._hub(plan)

    async def _operator(self) -> Finding:
        fix = f"look at `kubectl -n {self._namespace} logs deployment/klusterlet`, or start `klusterlet run`"
        key = Key(LEASE, self._namespace, names.LOCK)
        if (count := holder_of(self._api.get(key)).removesuffix("-shards")).isdecimal():
            key = key._replace(name=f"{key.name}-{shard_of(self._layout.name, int(count))}-of-{count}")
            lease = self._api.get(key) or {}
        elif (lease := self._api.get(key) or {}) == {}:
            return self._operator_without_lease(fix)
        if holder_of(lease) and await self._is_renewed(key, lease):
            return Finding("operator", True, f"{holder_of(lease)} holds {key}")
        return Finding("operator", False, f"nobody is renewing {key}", fix)

    async def _is_renewed(self, key: Key, lease: Obj) -> bool:
        spec = lease["spec"]
        if time.time() - (parse_time(spec.get("renewTime", "")) or 0) < spec.get("leaseDurationSeconds", 0) / 3:
            return True
        await asyncio.sleep(3)  # this machine's clock may be wrong, so see whether it moves
        return bool((self._api.get(key) or lease)["spec"] != spec)

    def _operator_without_lease(self, fix: str) -> Finding:
        deployment = operator_deployment(self._api, self._namespace)
        if deployment and not deployment["status"].get("availableReplicas"):
            return Finding("operator", False, f"Deployment {self._namespace}/klusterlet has no available pod", fix)
        if ready_of(self._klusterlet).holds is None:
            return Finding("operator", False, "no operator has acted on this Klusterlet as it is now", fix)
        return Finding("operator", None, f"one has acted on this spec, but holds no Lease in {self._namespace} to test")

    def _spec(self) -> Finding:
        name = self._layout.name
        if is_terminating(self._klusterlet):
            return Finding("spec", False, "it is being deleted", ready_of(self._klusterlet).message)
        if is_paused(self._klusterlet):
            return Finding("spec", False, "it is paused", f"klusterlet resume {name}")
        for kind, bad in ((st.STALLED, True), (st.VALID_GATES, False)):
            if (verdict := self._reported.get(kind)) and verdict.holds is bad:
                return Finding("spec", False, verdict.message, f"kubectl edit klusterlet {name}")
        return Finding("spec", True, f"valid, in {self._layout.mode or 'Default'} mode")

    def _drift(self, plan: Plan) -> Finding:
        """A Deployment depends on flags that we may not know, so it is held against what the operator recorded."""
        if self._layout.hosted and names.HOSTED_FINALIZER not in self._klusterlet["metadata"].get("finalizers", ()):
            return Finding("drift", None, "nothing is made until the operator has reached the managed cluster")
        items = [item for item in plan.items if item.side is Side.MANAGEMENT or not self._layout.hosted]
        recorded = {g["name"]: g["lastGeneration"] for g in self._klusterlet.get("status", {}).get("generations", ())}
        faults = []
        for item in items:
            live = self._api.get(item.key)
            if live is None or item.key.kind is not DEPLOYMENT:
                faults += drift_of(item, live)
            elif live["metadata"]["generation"] != recorded.get(item.key.name):
                faults.append(f"{item.key} differs")
        if not faults:
            return Finding("drift", True, f"all {len(items)} objects on the management cluster are in place")
        applied = self._reported.get(st.APPLIED)
        fix = (
            applied.message if applied and not applied.holds else "the operator repairs this once the links above work"
        )
        return Finding("drift", False, f"on the management cluster, {listing(faults)}", fix)

    def _pods(self) -> Iterator[Finding]:
        for key in map(self._layout.deployment, self._layout.agents):
            if (deployment := self._api.get(key)) is None:
                yield Finding("pods", None, f"{key} does not exist")
                continue
            have, want = deployment["status"].get("availableReplicas", 0), deployment["spec"]["replicas"]
            if not want:
                yield Finding("pods", None, f"{key} starts once the hub has accepted the cluster")
                continue
            stuck = [
                c.get("message") for c in deployment["status"].get("conditions", ()) if c["type"] == "ReplicaFailure"
            ]
            fix = "" if have >= want else next(iter(stuck), f"look at `kubectl -n {key.namespace} describe pods`")
            yield Finding("pods", have >= want, f"{key} has {have} of {want} pods available", fix)

    async def _hub(self, plan: Plan) -> Finding:
        inputs, variables = plan.inputs, proxy_environment()
        own, *bootstraps = map(self._layout.secret, (names.HUB_SECRET, *inputs.bootstrap_secrets))
        accesses = [
            agent_access(inputs, own, self._api.get(own), variables),
            *(bootstrap_access(inputs, key, self._api.get(key), variables) for key in bootstraps),
        ]
        agent, *others = await asyncio.gather(*map(_verdict_of, accesses))
        verdict, reported = degraded(agent, others), self._reported.get(st.HUB_DEGRADED)
        assert verdict
        if not verdict.holds:
            return Finding("hub", agent.holds, verdict.message)
        reason, step = hub_cause(verdict, inputs.cluster_name, None)
        if reason.endswith("Error") and reported and reported.holds is False:
            step = "the operator last found the hub working, so the fault may be only on the way from this machine"
        elif step.startswith(verdict.message):
            again = f"check the hub, or run `klusterlet add {self._layout.name} --bootstrap-kubeconfig FILE`"
            step = step.removeprefix(verdict.message).removeprefix(". ") or again
        return Finding("hub", False, verdict.message, step)


async def _verdict_of(access: Access | st.Verdict) -> st.Verdict:
    return (await access.check()).verdict if isinstance(access, Access) else access
