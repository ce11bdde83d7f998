"""`spec` of a Klusterlet. The docstrings become the descriptions in its CRD."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, WithJsonSchema

from klusterlet.api.schema import REQUIRED, Int32, Int64, Model, list_map
from klusterlet.api.times import format_duration, parse_duration

_NUMBER = r"(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))"
_QUANTITY = rf"^{_NUMBER}(([KMGTPE]i)|[numkMGTPE]|([eE]{_NUMBER}))?$"
_HOSTNAME = (
    r"^(([a-zA-Z0-9]|[a-zA-Z0-9][a-zA-Z0-9\-]*[a-zA-Z0-9])\.)*([A-Za-z0-9]|[A-Za-z0-9][A-Za-z0-9\-]*[A-Za-z0-9])$"
)
_OCTET = "(?:25[0-5]|2[0-4][0-9]|[01]?[0-9][0-9]?)"

Quantity = Annotated[
    int | float | str,
    WithJsonSchema(
        {"anyOf": [{"type": "integer"}, {"type": "string"}], "pattern": _QUANTITY, "x-kubernetes-int-or-string": True}
    ),
    AfterValidator(str),
]
Duration = Annotated[
    str, Field(pattern=r"^([0-9]+(s|m|h))+$"), AfterValidator(lambda text: format_duration(parse_duration(text)))
]
ClusterArn = Annotated[
    str, Field(min_length=1, pattern=r"^arn:aws:eks:([a-zA-Z0-9-]+):(\d{12}):cluster/([a-zA-Z0-9-]+)$")
]


class DeployOption(Model):
    """Where the agents run."""

    mode: str = ""
    """Default, Singleton, Hosted or SingletonHosted. Hosted modes run the agents on the operator's cluster and reach
    the managed one through the Secret external-managed-kubeconfig. Singleton modes run both agents in one pod."""


class ServerUrl(Model):
    url: Annotated[str, REQUIRED] = ""
    """An address at which the hub's users can reach the managed cluster's API."""
    ca_bundle: Annotated[str, Field(json_schema_extra={"format": "byte"})] = ""
    """Accepted, but the agents have no flag for it."""


class HostAlias(Model):
    """A hosts entry for a hub whose name the agents cannot resolve."""

    ip: Annotated[str, Field(pattern=rf"^(?:{_OCTET}\.){{3}}{_OCTET}$")]
    """The hub's IPv4 address."""
    hostname: Annotated[str, Field(pattern=_HOSTNAME)]
    """The hub's name, as in its kubeconfig."""


class Toleration(Model):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: Int64 | None = None


class NodePlacement(Model):
    """The nodes that the agents may run on."""

    node_selector: dict[str, str] = {}
    """Labels that a node must have."""
    tolerations: list[Toleration] = []
    """Taints that the agents put up with, as in a Pod."""


class FeatureGate(Model):
    feature: Annotated[str, REQUIRED] = ""
    """The gate's name. Unknown ones are dropped, and named in the condition ValidFeatureGates."""
    mode: Literal["Enable", "Disable"] = "Disable"


class AddOnToken(Model):
    expiration_seconds: Int64 = 0
    """How long an add-on's token lasts."""


class AddOnDriver(Model):
    """How add-ons log in to the hub."""

    auth_type: Literal["csr", "token"] | None = None
    token: AddOnToken = Field(default_factory=AddOnToken)


class SecretName(Model):
    name: str
    """A Secret in the agents' namespace with the key kubeconfig."""


class LocalSecrets(Model):
    kube_config_secrets: list[SecretName]
    """One bootstrap Secret for each hub, in the order to try them."""
    hub_connection_timeout_seconds: Annotated[Int32, Field(ge=180)] = 600
    """How long a hub may be out of reach before the agent tries the next."""


class BootstrapKubeConfigs(Model):
    """The hubs to choose from, under the feature gate MultipleHubs."""

    type: Annotated[Literal["None", "LocalSecrets"], REQUIRED] = "None"
    local_secrets_config: LocalSecrets | None = None


class ClusterClaims(Model):
    """Which ClusterClaims are reported to the hub."""

    max_custom_cluster_claims: Annotated[Int32, REQUIRED] = 20
    """How many custom claims are reported."""
    reserved_cluster_claim_suffixes: Annotated[
        list[Annotated[str, Field(min_length=1, max_length=64)]], Field(max_length=10)
    ] = []
    """Claims with these suffixes do not count as custom."""


class AwsIrsa(Model):
    """The two EKS clusters, for the awsirsa driver."""

    hub_cluster_arn: ClusterArn
    managed_cluster_arn: ClusterArn


class RegistrationDriver(Model):
    """How the agents log in to the hub."""

    auth_type: Annotated[Literal["csr", "awsirsa", "grpc"], REQUIRED] = "csr"
    aws_irsa: AwsIrsa | None = None


class AgentConfiguration(Model):
    feature_gates: list[FeatureGate] = []
    """Features to turn on or off."""
    kube_api_qps: Annotated[Int32, Field(alias="kubeAPIQPS")] = 50
    """Requests a second that the agent may send to the managed cluster."""
    kube_api_burst: Annotated[Int32, Field(alias="kubeAPIBurst")] = 100
    """The burst allowed above that rate."""


class RegistrationConfiguration(AgentConfiguration):
    """Settings of the registration agent."""

    add_on_kube_client_registration_driver: AddOnDriver = Field(default_factory=AddOnDriver)
    bootstrap_kube_configs: BootstrapKubeConfigs = Field(default_factory=BootstrapKubeConfigs)
    client_cert_expiration_seconds: Int32 = 0
    """How long the agent asks its hub certificate to last."""
    cluster_annotations: dict[str, str] = {}
    """Annotations for the ManagedCluster. Only keys under agent.open-cluster-management.io are passed on."""
    cluster_claim_configuration: ClusterClaims | None = None
    cluster_labels: dict[str, str] = {}
    """Accepted, but the agents have no flag for it."""
    registration_driver: RegistrationDriver = Field(default_factory=RegistrationDriver)


class WorkConfiguration(AgentConfiguration):
    """Settings of the work agent."""

    hub_kube_api_qps: Annotated[Int32, Field(alias="hubKubeAPIQPS")] = 50
    """Requests a second that the agent may send to the hub."""
    hub_kube_api_burst: Annotated[Int32, Field(alias="hubKubeAPIBurst")] = 100
    """The burst allowed above that rate."""
    applied_manifest_work_eviction_grace_period: Duration = ""
    """How long workloads outlive a ManifestWork that can no longer be found on the hub."""
    status_sync_interval: Duration = ""
    """How often the workloads' status goes to the hub."""


class ResourceClaim(Model):
    name: str
    request: str = ""


class Resources(Model):
    """Requests and limits, as in a container."""

    claims: Annotated[list[ResourceClaim], list_map("name")] = []
    limits: dict[str, Quantity] = {}
    requests: dict[str, Quantity] = {}


class ResourceRequirement(Model):
    """The CPU and memory of each agent."""

    type: Literal["Default", "BestEffort", "ResourceRequirement"] = "Default"
    """Default requests 2m and 16Mi, BestEffort requests nothing, and ResourceRequirement uses resourceRequirements."""
    resource_requirements: Resources = Field(default_factory=Resources)


class Spec(Model):
    """The agents to run for one managed cluster."""

    cluster_name: Annotated[str, Field(max_length=63, pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")] = ""
    """The cluster's name on the hub. Without one, the registration agent makes one up."""
    # Only the CRD holds the pattern: clusters joined under older CRDs have other namespaces, and must keep working.
    namespace: Annotated[
        str, Field(json_schema_extra={"maxLength": 57, "pattern": r"^open-cluster-management-[-a-z0-9]*[a-z0-9]$"})
    ] = ""
    """The namespace of the agents' service accounts on the managed cluster, and of the agents when they are not
    hosted. Without one, open-cluster-management-agent."""
    deploy_option: DeployOption = Field(default_factory=DeployOption)
    registration_image_pull_spec: str = ""
    """The registration agent's image. Without one, OCM's own."""
    work_image_pull_spec: str = ""
    """The work agent's image. Without one, OCM's own."""
    image_pull_spec: str = ""
    """The single agent's image in the Singleton modes. Without one, OCM's own."""
    external_server_urls: Annotated[list[ServerUrl], Field(alias="externalServerURLs")] = []
    """Addresses of the managed cluster to publish on the hub."""
    hub_api_server_host_alias: HostAlias | None = None
    node_placement: NodePlacement = Field(default_factory=NodePlacement)
    priority_class_name: str = ""
    """The agents' PriorityClass."""
    resource_requirement: ResourceRequirement = Field(default_factory=ResourceRequirement)
    registration_configuration: RegistrationConfiguration | None = None
    work_configuration: WorkConfiguration | None = None
