"""Whether a Secret gives the agents what they need on the hub, found by asking the hub as they would."""

import asyncio
import dataclasses
import itertools
import random
from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from klusterlet.api.kinds import ACCESS_REVIEW, Key, Obj, secret_files
from klusterlet.api.status import Verdict
from klusterlet.kube import kubeconfig
from klusterlet.kube.client import Client, Limits
from klusterlet.kube.endpoint import Endpoint
from klusterlet.kube.errors import KubeError
from klusterlet.kube.limits import backoff, jitter
from klusterlet.kube.proxy import choose_proxy
from klusterlet.kube.tasks import race
from klusterlet.plan.inputs import Inputs

HEALTHY_EVERY = 40.0  # with a deadline of 8 s on each of the two Secrets, a dead hub shows within 60 s
EAGER_TRIES, EAGER_EVERY = 6, 0.5  # the hub's permissions may land a moment after its Secret
LONGEST_WAIT = 25.0
_LIMITS = Limits("hub", connections=8, keep_idle=HEALTHY_EVERY + 5, reply_bytes=2**16)
_CLUSTERS, _WORKS = "cluster.open-cluster-management.io", "work.open-cluster-management.io"


class Permission(NamedTuple):
    verb: str
    group: str
    resource: str
    subresource: str
    name: str
    namespace: str

    def __str__(self) -> str:
        return f"{self.verb} {self.resource}/{self.subresource}".removesuffix("/")


def may(verbs: str, group: str, resource: str, name: str = "", namespace: str = "") -> list[Permission]:
    plural, _, subresource = resource.partition("/")
    return [Permission(verb, group, plural, subresource, name, namespace) for verb in verbs.split()]


def bootstrap_permissions() -> list[Permission]:
    return [
        *may("create get", _CLUSTERS, "managedclusters"),
        *may("create get list watch", "certificates.k8s.io", "certificatesigningrequests"),
    ]


def agent_permissions(cluster: str) -> list[Permission]:
    return [
        *may("get update", "coordination.k8s.io", "leases", "managed-cluster-lease", cluster),
        *may("get list watch update", _WORKS, "manifestworks", namespace=cluster),
        *may("patch update", _WORKS, "manifestworks/status", namespace=cluster),
        *may("get list update watch", _CLUSTERS, "managedclusters", cluster),
        *may("patch update", _CLUSTERS, "managedclusters/status", cluster),
        *may("renew", "register.open-cluster-management.io", "managedclusters/clientcertificates"),
        *may("get list watch", "certificates.k8s.io", "certificatesigningrequests"),
        *may("create patch update", "", "events", namespace=cluster),
        *may("create patch update", "events.k8s.io", "events", namespace=cluster),
    ]


@dataclass(frozen=True)
class Access:
    """A usable Secret. Its verdicts hold when all is well, and their reasons start with `title`."""

    title: str
    secret: str  # what to call it
    endpoint: Endpoint
    cluster: str  # empty for a bootstrap Secret
    aliases: Mapping[str, str]
    variables: Mapping[str, str] = dataclasses.field(repr=False)

    @property
    def functional(self) -> Verdict:
        return Verdict(True, f"{self.title}Functional", f"{self.secret} works on the hub at {self.endpoint.server}")

    def _client(self) -> Client:
        proxy = choose_proxy(self.endpoint.server, self.endpoint.proxy_url, self.variables)
        return Client(self.endpoint, _LIMITS, proxy=proxy, aliases=self.aliases)

    def _permissions(self) -> list[Permission]:
        return agent_permissions(self.cluster) if self.cluster else bootstrap_permissions()

    async def check(self) -> "Finding":
        """Ask about everything at once, on connections that are not kept."""
        async with self._client() as client:
            return await self._ask(client, self._permissions())

    async def follow(self, *, trusting: bool = False) -> AsyncGenerator[Verdict]:
        """The verdict, again and again. One question a turn, until its answer is news."""
        finding = Finding(self.functional) if trusting else await self.check()
        rotation, waits = itertools.cycle(self._permissions()), 0
        yield finding.verdict
        # A fleet that was healthy when we started is asked in a trickle.
        await asyncio.sleep(random.uniform(0, HEALTHY_EVERY) if trusting else _wait(finding, waits))
        async with self._client() as client:
            while True:
                answer = await self._ask(client, [finding.denied or next(rotation)])
                if answer.verdict.reason != finding.verdict.reason or answer.denied != finding.denied:
                    finding = answer if answer.failed else await self.check()
                elif answer.failed:
                    finding = answer
                yield finding.verdict
                waits = 0 if finding.verdict.holds else waits + 1
                await asyncio.sleep(_wait(finding, waits))

    async def _ask(self, client: Client, permissions: list[Permission]) -> "Finding":
        path = ACCESS_REVIEW.path()
        try:
            answers = await race(client.review(path, {"resourceAttributes": each._asdict()}) for each in permissions)
        except KubeError as error:
            return Finding(Verdict(False, f"{self.title}Error", f"{self.secret}: {error}"), None, error.retry_after)
        for permission, answer in zip(permissions, answers, strict=True):
            if answer.get("allowed") is not True:
                message = f"the hub at {self.endpoint.server} does not let {self.secret} {permission}"
                return Finding(Verdict(False, f"{self.title}Unauthorized", message), permission)
        return Finding(self.functional)


class Finding(NamedTuple):
    verdict: Verdict
    denied: Permission | None = None
    retry_after: float = 0.0

    @property
    def failed(self) -> bool:
        return not self.verdict.holds and not self.denied


def _wait(finding: Finding, waits: int) -> float:
    if finding.verdict.holds:
        return jitter(HEALTHY_EVERY)
    if finding.denied and waits < EAGER_TRIES:
        return EAGER_EVERY
    return max(finding.retry_after, backoff(waits - (EAGER_TRIES if finding.denied else 0), 1.0, LONGEST_WAIT))


def bootstrap_access(inputs: Inputs, key: Key, secret: Obj | None, variables: Mapping[str, str]) -> Access | Verdict:
    """What to ask the hub with, or else the verdict that needs no asking."""
    if secret is None:
        return Verdict(False, "BootstrapSecretMissing", f"{key} does not exist; put the hub's kubeconfig in it")
    return _access("BootstrapSecret", inputs, key, secret, "", variables)


def agent_access(inputs: Inputs, key: Key, secret: Obj | None, variables: Mapping[str, str]) -> Access | Verdict:
    if secret is None:
        return Verdict(False, "HubKubeConfigSecretMissing", f"the agent has not written {key} yet")
    data = secret.get("data", {})
    if not data.get("kubeconfig") and not (inputs.driver == "grpc" and data.get("config.yaml")):
        return Verdict(False, "HubKubeConfigMissing", f"the agent has no hub credential in {key} yet")
    access = _access("HubKubeConfig", inputs, key, secret, inputs.cluster_name, variables)
    if isinstance(access, Access) and not inputs.cluster_name:
        return Verdict(False, "ClusterNameMissing", f"neither spec.clusterName nor {key} has a cluster name")
    return access


def _access(
    title: str, inputs: Inputs, key: Key, secret: Obj, cluster: str, variables: Mapping[str, str]
) -> Access | Verdict:
    if inputs.driver != "csr":
        return Verdict(None, f"{title}NotChecked", f"{key} exists, but only the agents can log in by {inputs.driver}")
    try:
        endpoint = kubeconfig.from_secret(secret_files(secret))
    except kubeconfig.PluginRefused:
        return Verdict(None, f"{title}NotChecked", f"{key} exists, but only the agents run its exec plugin")
    except kubeconfig.KubeconfigError as error:
        return Verdict(False, f"{title}Error", f"{key}: {error}")
    alias = inputs.spec.hub_api_server_host_alias
    return Access(title, str(key), endpoint, cluster, {alias.hostname.lower(): alias.ip} if alias else {}, variables)
