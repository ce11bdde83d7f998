"""The least that the credential in `external-managed-kubeconfig` must be allowed on the managed cluster."""

from klusterlet.api import names
from klusterlet.api.crds import AGENT_KINDS, crd_key
from klusterlet.api.kinds import APPLIED_WORK, CRD, RBAC, SERVICE_ACCOUNT, TOKEN_REVIEW, Key, Obj
from klusterlet.plan.rbac import READ, grant, role_key, rule

ROLE = role_key("klusterlet-operator-access")
# In a namespace that no Klusterlet can own, so that the credential outlasts the deletion that it carries out.
ACCOUNT = Key(SERVICE_ACCOUNT, "kube-system", ROLE.name)

_WRITE = "create update delete"
RULES = [
    rule("", "namespaces", f"get list {_WRITE}"),
    rule("", "serviceaccounts", f"{READ} {_WRITE}"),
    rule("", "serviceaccounts/token", "create"),
    rule("", "secrets", "create"),  # RBAC cannot hold a create to one name
    rule("", "secrets", "get update delete", only=names.PULL_SECRET),
    rule(RBAC, "clusterroles", f"{READ} {_WRITE} bind escalate"),
    rule(RBAC, "clusterrolebindings", f"{READ} {_WRITE}"),
    rule(CRD.group, CRD.plural, "create"),
    rule(CRD.group, CRD.plural, "get update", only=" ".join(crd_key(kind).name for kind in AGENT_KINDS)),
    rule(APPLIED_WORK.group, APPLIED_WORK.plural, "get list patch"),
    rule(TOKEN_REVIEW.group, TOKEN_REVIEW.plural, "create"),
]


def access_objects() -> list[Obj]:
    """A service account with just those permissions."""
    return [ACCOUNT.new(), *grant(ROLE, RULES, ACCOUNT, {"app.kubernetes.io/name": "klusterlet"})]
