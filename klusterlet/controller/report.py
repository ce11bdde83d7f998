"""From what a pass found to the Klusterlet's status. No I/O."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from klusterlet.api import status as st
from klusterlet.api.kinds import DEPLOYMENT, NAMESPACE, SECRET, Key, Obj
from klusterlet.api.status import Verdict, reference_to, verdicts_of
from klusterlet.api.times import format_time
from klusterlet.controller.converge import APPLY_FAILED, MANAGED_FAILED, ApplyFailed
from klusterlet.controller.readiness import EXPIRING, readiness
from klusterlet.kube.errors import KubeError
from klusterlet.plan.layout import BadName, Layout, SpecError
from klusterlet.plan.plan import Plan

EXPIRY_NOTICE = 14 * 86400.0
MAX_MESSAGE = 2000
# Other programs parse this.
_PREPARED = "Klusterlet is ready to apply, the external managed kubeconfig secret was created at: "

Changes = dict[str, Verdict | None]  # None removes a condition, and one that is not named stays as it is


@dataclass
class Outcome:
    layout: Layout
    generation: int
    plan: Plan | None = None
    spec_error: SpecError | None = None
    paused: bool = False
    deleting: str = ""  # what the deletion waits for
    kubeconfig_error: str = ""
    secret_created: str = ""
    server: str = ""
    fault: KubeError | None = None
    expiry: float | None = None
    applied: bool = False
    failure: ApplyFailed | None = None
    deployments: dict[Key, Obj | None] = field(default_factory=dict)
    hub: Verdict | None = None


def status_of(klusterlet: Obj, outcome: Outcome, now: float) -> Obj:
    stored = klusterlet.get("status") or {}
    is_new = outcome.generation != stored.get("observedGeneration")
    verdicts = verdicts_of(klusterlet)
    changes = _deleting(outcome, now) if outcome.deleting else _changes(outcome, verdicts, is_new, now)
    if not outcome.deleting:
        merged = {kind: verdict for kind, verdict in (verdicts | changes).items() if verdict}
        changes[st.READY] = readiness(outcome.layout, _cluster_name(outcome), merged, paused=outcome.paused)
    generation = stored.get("observedGeneration", 0) if outcome.paused else outcome.generation
    status = stored | {"conditions": _conditions(stored.get("conditions") or [], changes, generation, now)}
    if generation:
        status["observedGeneration"] = generation
    return status | (_inventory(outcome.plan, outcome) if outcome.applied and outcome.plan else {})


def _cluster_name(outcome: Outcome) -> str:
    return outcome.plan.inputs.cluster_name if outcome.plan else ""


def _conditions(stored: list[Obj], changes: Changes, generation: int, now: float) -> list[Obj]:
    conditions = {condition["type"]: condition for condition in stored}
    for kind, verdict in changes.items():
        if verdict is None:
            conditions.pop(kind, None)
            continue
        old = conditions.get(kind, {})
        since = old["lastTransitionTime"] if old.get("status") == verdict.status else format_time(now)
        said = {"status": verdict.status, "reason": verdict.reason, "message": verdict.message[:MAX_MESSAGE]}
        seen = {"observedGeneration": generation} if generation else {}
        conditions[kind] = {"type": kind, **said, "lastTransitionTime": since, **seen}
    return list(conditions.values())


def _inventory(plan: Plan, outcome: Outcome) -> Obj:
    keys = dict.fromkeys(item.key for item in plan.items if item.key.kind not in (SECRET, NAMESPACE))
    live = {key: obj for key, obj in outcome.deployments.items() if obj and key.kind is DEPLOYMENT}
    return {
        "relatedResources": [reference_to(key) for key in keys],
        "generations": [reference_to(k) | {"lastGeneration": obj["metadata"]["generation"]} for k, obj in live.items()],
    }


def _deleting(outcome: Outcome, now: float) -> Changes:
    connection = {st.CONNECTED: _connected(outcome, now)} if outcome.server or outcome.kubeconfig_error else {}
    return {**connection, st.READY: Verdict(False, "Deleting", outcome.deleting), st.STALLED: None}


def _changes(outcome: Outcome, stored: Mapping[str, Verdict], is_new: bool, now: float) -> Changes:
    hosted, error = outcome.layout.hosted, outcome.spec_error
    stuck = error or (outcome.failure if outcome.failure and outcome.failure.lasting else None)
    changes: Changes = {
        st.READY_TO_APPLY: _prepared(outcome) if hosted else None,
        st.CONNECTED: _connected(outcome, now) if hosted and not isinstance(error, BadName) else None,
        st.STALLED: Verdict(True, "InvalidSpec", str(stuck)) if stuck else None,
    }
    if applied := _applied(outcome, stored.get(st.APPLIED), is_new):
        changes[st.APPLIED] = applied
    if outcome.plan:
        changes[st.VALID_GATES] = _gates(outcome.plan)
    if outcome.hub:
        changes[st.HUB_DEGRADED] = outcome.hub
    # While paused, the spec may name other Deployments than those that run.
    return changes if outcome.paused and is_new else changes | dict(_pods(outcome))


def _prepared(outcome: Outcome) -> Verdict:
    if problem := (outcome.spec_error if isinstance(outcome.spec_error, BadName) else outcome.kubeconfig_error):
        return Verdict(False, "KlusterletPrepareFailed", str(problem))
    return Verdict(True, "KlusterletPrepared", _PREPARED + outcome.secret_created)


def _connected(outcome: Outcome, now: float) -> Verdict:
    if outcome.fault:
        return Verdict(False, outcome.fault.reason, str(outcome.fault))
    if not outcome.server:
        return Verdict(None, "NoKubeconfig", "There is no usable kubeconfig to connect with")
    if outcome.expiry and now >= outcome.expiry - EXPIRY_NOTICE:
        ends = f"its credential ends at {format_time(outcome.expiry)}; replace it, as with `klusterlet add`"
        return Verdict(True, EXPIRING, f"{outcome.server} answers, but {ends}")
    return Verdict(True, "Connected", f"{outcome.server} answers")


def _applied(outcome: Outcome, stored: Verdict | None, is_new: bool) -> Verdict | None:
    """An outage unsays nothing: what was applied is still there, unless the spec has changed since."""
    if outcome.spec_error:
        return Verdict(False, APPLY_FAILED, str(outcome.spec_error))
    if outcome.failure:
        return Verdict(False, outcome.failure.reason, str(outcome.failure))
    if outcome.applied:
        return Verdict(True, "KlusterletApplied", "Every object is in place")
    if outcome.paused or (stored and stored.holds and not is_new) or (not stored and not outcome.fault):
        return None
    return Verdict(False, MANAGED_FAILED, "There is no working connection to the managed cluster")


def _gates(plan: Plan) -> Verdict:
    inputs = plan.inputs
    if unknown := [*inputs.registration_gates.unknown, *inputs.work_gates.unknown]:
        return Verdict(False, "InvalidFeatureGatesExisting", f"Unknown feature gates are ignored: {', '.join(unknown)}")
    return Verdict(True, "FeatureGatesAllValid", "Every feature gate is known")


def _pods(outcome: Outcome) -> Iterator[tuple[str, Verdict]]:
    unavailable = []
    for agent in outcome.layout.agents:
        key = outcome.layout.deployment(agent)
        if deployment := outcome.deployments.get(key):
            have, want = deployment["status"]["availableReplicas"], deployment["spec"]["replicas"]
            reason = "UnavailablePods" if have < want else "DeploymentsFunctional"
            degraded = Verdict(have < want, reason, f"{key} has {have} of {want} pods available")
            unavailable += [] if have else [Verdict(False, "NoAvailablePods", f"{key} has no available pod")]
        else:
            degraded = Verdict(True, "GetDeploymentFailed", f"{key} does not exist")
            unavailable.append(degraded._replace(holds=False))
        if agent.registers:
            yield st.REGISTRATION_DEGRADED, degraded
        if agent.works:
            yield st.WORK_DEGRADED, degraded
    yield st.AVAILABLE, next(iter(unavailable), Verdict(True, "KlusterletAvailable", "Every agent has a pod"))
