"""The condition Ready: the first thing that is wrong, and what to do about it. No I/O."""

from collections.abc import Iterator, Mapping

from klusterlet.api import names
from klusterlet.api import status as st
from klusterlet.api.status import Verdict
from klusterlet.plan.layout import Layout

EXPIRING = "CredentialExpiring"

# The next step for each reason of ManagedClusterConnected.
REMEDIES = {
    "Unreachable": "check the address in the kubeconfig, and the network from the operator to it",
    "Unauthorized": f"put a fresh credential in {names.MANAGED_SECRET}, as `klusterlet add` does",
    "Forbidden": "bind the credential to cluster-admin, or to the ClusterRole klusterlet-operator-access",
    "TLSError": "check certificate-authority-data and tls-server-name in the kubeconfig",
    "ProxyError": "check the proxy, and its address and password",
    "Throttled": "the operator backs off and carries on by itself",
    "ServerError": "check the API server's health, and that the address is the API server's",
}


def readiness(layout: Layout, cluster_name: str, verdicts: Mapping[str, Verdict], *, paused: bool) -> Verdict:
    if paused:
        return Verdict(False, "Paused", f"Nothing is applied until `klusterlet resume {layout.name}`")
    for reason, message in _causes(cluster_name, verdicts):
        return Verdict(False, reason, message)
    connected = verdicts.get(st.CONNECTED)
    note = f". {connected.message}" if connected and connected.reason == EXPIRING else ""
    return Verdict(True, "KlusterletReady", f"The agents are running and have joined the hub{note}")


def _causes(cluster_name: str, verdicts: Mapping[str, Verdict]) -> Iterator[tuple[str, str]]:
    def said(kind: str, holds: bool) -> Verdict | None:
        return verdict if (verdict := verdicts.get(kind)) and verdict.holds is holds else None

    if found := said(st.STALLED, True) or said(st.READY_TO_APPLY, False):
        yield found.reason, found.message
    if found := said(st.CONNECTED, False):
        yield found.reason, f"{found.message}; {REMEDIES[found.reason]}"
    if found := said(st.APPLIED, False):
        yield found.reason, found.message
    if found := said(st.HUB_DEGRADED, True):
        yield hub_cause(found, cluster_name, said(st.REGISTRATION_DEGRADED, True))
    if found := said(st.AVAILABLE, False) or said(st.REGISTRATION_DEGRADED, True) or said(st.WORK_DEGRADED, True):
        yield found.reason, f"{found.message}; look at its pods with `kubectl describe`"
    if st.HUB_DEGRADED not in verdicts:
        yield "CheckingHub", "The hub has not answered yet"


def hub_cause(hub: Verdict, cluster_name: str, pods: Verdict | None) -> tuple[str, str]:
    bootstrap, _, agent = hub.reason.partition(",")
    if agent in ("HubKubeConfigError", "ClusterNameMissing"):
        return agent, hub.message
    if bootstrap not in ("BootstrapSecretFunctional", "BootstrapSecretNotChecked") and "Missing" in agent:
        return bootstrap, hub.message
    step = f"Accept the cluster on the hub with `clusteradm accept --clusters {cluster_name or 'NAME'}`"
    if "Missing" not in agent:
        return agent or bootstrap, f"{hub.message}. {step}"
    return "WaitingForAcceptance", step + (f", once the agent has asked to join: {pods.message}" if pods else "")
