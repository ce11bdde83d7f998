"""The hub check of each Klusterlet, in tasks of its own, so that no pass waits for a hub."""

import contextlib
from collections.abc import Callable, Mapping, Sequence

import structlog

from klusterlet.api import names
from klusterlet.api.kinds import Key, Obj, fingerprint
from klusterlet.api.status import Verdict
from klusterlet.controller.hub_access import Access, agent_access, bootstrap_access
from klusterlet.kube.tasks import Tasks
from klusterlet.plan.inputs import Inputs

log = structlog.get_logger()

FUNCTIONAL = "HubConnectionFunctional"


def degraded(agent: Verdict | None, bootstraps: Sequence[Verdict | None]) -> Verdict | None:
    """HubConnectionDegraded, or None while an answer is awaited. Of several hubs, one that works is enough."""
    if agent and agent.holds is not False:
        return Verdict(False, FUNCTIONAL if agent.holds else "HubConnectionNotChecked", agent.message)
    usable = next((verdict for verdict in bootstraps if verdict and verdict.holds is not False), None)
    bootstrap = usable or (bootstraps[0] if all(bootstraps) else None)
    if agent is None or bootstrap is None:
        return None
    return Verdict(True, f"{bootstrap.reason},{agent.reason}", f"{bootstrap.message}; {agent.message}")


class HubCheck:
    """Bootstrap Secrets matter, and are asked about, only while the agents' own does not work."""

    def __init__(self, name: str, tasks: Tasks, wake: Callable[[], None], *, trusting: bool) -> None:
        """With `trusting`, the check starts from the stored word that the hub works."""
        self._name, self._tasks, self._wake, self._trusting = name, tasks, wake, trusting
        self._source: object = None
        self._accesses: list[Access | Verdict] = []  # the agents' own first
        self._verdicts: list[Verdict | None] = []
        self._following: set[int] = set()
        self.expiries: dict[str, float] = {}

    @property
    def verdict(self) -> Verdict | None:
        return degraded(self._verdicts[0], self._verdicts[1:]) if self._verdicts else None

    def update(self, inputs: Inputs, secrets: Mapping[Key, Obj | None], variables: Mapping[str, str]) -> None:
        """Start afresh if anything that the check depends on has changed."""
        contents = [(key, secret and fingerprint(secret)) for key, secret in secrets.items()]
        source = (contents, inputs.cluster_name, inputs.driver, inputs.spec.hub_api_server_host_alias, variables)
        if source == self._source:
            return
        self.stop()
        own, *bootstraps = map(inputs.layout.secret, (names.HUB_SECRET, *inputs.bootstrap_secrets))
        self._accesses = [
            agent_access(inputs, own, secrets[own], variables),
            *(bootstrap_access(inputs, key, secrets[key], variables) for key in bootstraps),
        ]
        self._verdicts = [access if isinstance(access, Verdict) else None for access in self._accesses]
        expiry = self._accesses[0].endpoint.expiry() if isinstance(self._accesses[0], Access) else None
        self.expiries = {names.HUB_SECRET: expiry} if expiry else {}
        self._source, self._trusting = source, self._trusting and self._source is None
        self._arrange()

    def stop(self) -> None:
        for index in self._following:
            self._tasks.stop(f"hub {self._name} {index}")
        self._following.clear()

    def _arrange(self) -> None:
        failing = self._verdicts[0] is not None and self._verdicts[0].holds is False
        for index, access in enumerate(self._accesses):
            wanted, task = index == 0 or failing, f"hub {self._name} {index}"
            if isinstance(access, Verdict) or wanted == (index in self._following):
                continue
            self._following ^= {index}
            if wanted:
                self._tasks.start(task, self._follow(index, access))
            else:
                self._tasks.stop(task)
                self._verdicts[index] = None

    async def _follow(self, index: int, access: Access) -> None:
        try:
            async with contextlib.aclosing(access.follow(trusting=self._trusting and index == 0)) as verdicts:
                async for verdict in verdicts:
                    self._note(index, verdict)
        except Exception:  # whatever one hub answers, it must not end the process
            log.exception("unexpected answer from the hub", klusterlet=self._name)
            self._note(index, Verdict(False, f"{access.title}Error", f"{access.secret} could not be checked"))

    def _note(self, index: int, verdict: Verdict) -> None:
        before = self.verdict
        self._verdicts[index] = verdict
        self._arrange()
        if self.verdict != before and not (self._trusting and before is None and verdict.holds):
            self._wake()
