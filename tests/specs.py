"""Klusterlets for tests: one by hand, and any valid one for Hypothesis."""

from hypothesis import strategies as st

from klusterlet.api import names
from klusterlet.api.kinds import KLUSTERLET, Key
from klusterlet.plan.gates import REGISTRATION_GATES, WORK_GATES

MODES = ["Default", "Singleton", "Hosted", "SingletonHosted"]
PREFIX = "agent.open-cluster-management.io/"
ARN = "arn:aws:eks:eu-west-1:123456789012:cluster/"


def klusterlet(mode="Hosted", name="edge", **spec):
    obj = Key(KLUSTERLET, "", name).new(spec={"deployOption": {"mode": mode}, **spec})
    obj["metadata"] |= {"uid": "uid-1", "generation": 1}
    return obj


def some(**fields):
    return st.fixed_dictionaries({}, optional=fields)


def _gates(known):
    gate = {"feature": st.sampled_from([*known, "Unknown"]), "mode": st.sampled_from(["Enable", "Disable"])}
    return st.lists(st.fixed_dictionaries(gate), max_size=4)


TEXT = st.text(st.sampled_from([*"ab=,\"' \\\n\r$(){}:#-", "é", "\u2028", "😀"]), min_size=1, max_size=12)
LABELS = st.from_regex(r"[a-z0-9]([-a-z0-9]{0,12}[a-z0-9])?", fullmatch=True)
_COUNT = st.integers(0, 500)
_SECRETS = st.lists(
    LABELS | st.sampled_from(["config", "tmpdir", "hub-kubeconfig", "a.b", "bootstrap-0"]), min_size=1, max_size=4
)
_HUBS = _SECRETS.map(lambda found: {"kubeConfigSecrets": [{"name": name} for name in found]})
_DRIVER = {
    "authType": st.sampled_from(["csr", "grpc", "awsirsa"]),
    "awsIrsa": st.just({"hubClusterArn": ARN + "hub", "managedClusterArn": ARN + "edge"}),
}
SPECS = some(
    clusterName=LABELS,
    namespace=LABELS.map("open-cluster-management-{}".format),
    workImagePullSpec=TEXT,
    priorityClassName=LABELS,
    externalServerURLs=st.lists(some(url=TEXT), max_size=2),
    hubApiServerHostAlias=st.just({"ip": "10.0.0.1", "hostname": "hub.test"}),
    nodePlacement=some(
        nodeSelector=st.dictionaries(LABELS, LABELS, max_size=3),
        tolerations=st.lists(some(key=LABELS), max_size=2, unique_by=str),
    ),
    resourceRequirement=some(
        type=st.sampled_from(["Default", "BestEffort", "ResourceRequirement"]),
        resourceRequirements=some(limits=some(cpu=st.sampled_from([1, "500m"]))),
    ),
    registrationConfiguration=st.fixed_dictionaries(
        {"bootstrapKubeConfigs": st.fixed_dictionaries({"type": st.just("LocalSecrets"), "localSecretsConfig": _HUBS})},
        optional={
            "featureGates": _gates(REGISTRATION_GATES),
            "clusterAnnotations": st.dictionaries(LABELS.map(PREFIX.__add__), TEXT, max_size=3),
            "clusterClaimConfiguration": some(reservedClusterClaimSuffixes=st.lists(TEXT, max_size=2)),
            "registrationDriver": st.fixed_dictionaries(_DRIVER),
            "kubeAPIQPS": _COUNT,
        },
    ),
    workConfiguration=some(
        featureGates=_gates(WORK_GATES), statusSyncInterval=_COUNT.map("{}m".format), kubeAPIBurst=_COUNT
    ),
)
KLUSTERLETS = st.builds(
    lambda mode, name, spec: klusterlet(mode, name, **spec),
    st.sampled_from(MODES),
    LABELS.filter(lambda name: not names.is_system_namespace(name)),
    SPECS,
)
