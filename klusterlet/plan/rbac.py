"""Roles and bindings in few words."""

from collections.abc import Mapping

from klusterlet.api.kinds import CLUSTER_ROLE, CLUSTER_ROLE_BINDING, RBAC, ROLE, ROLE_BINDING, Key, Obj
from klusterlet.plan.items import new

READ = "get list watch"
KEEP = f"{READ} create update patch"
MANAGE = f"{KEEP} delete"


def rule(group: str, resources: str, verbs: str, only: str = "") -> Obj:
    found = {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}
    return found | ({"resourceNames": only.split()} if only else {})


def role_key(name: str, namespace: str = "") -> Key:
    return Key(ROLE if namespace else CLUSTER_ROLE, namespace, name)


def binding(name: str, role: Key, account: Key, labels: Mapping[str, str]) -> Obj:
    return new(
        Key(ROLE_BINDING if role.namespace else CLUSTER_ROLE_BINDING, role.namespace, name),
        labels,
        roleRef={"apiGroup": RBAC, "kind": role.kind.name, "name": role.name},
        subjects=[{"kind": "ServiceAccount", "name": account.name, "namespace": account.namespace}],
    )


def grant(role: Key, rules: list[Obj], account: Key, labels: Mapping[str, str]) -> list[Obj]:
    """A role, and a binding of the same name."""
    return [new(role, labels, rules=rules), binding(role.name, role, account, labels)]


LEASES = rule("coordination.k8s.io", "leases", KEEP)
# The registration agent writes each add-on's hub credential into that add-on's namespace, on either cluster.
ADDON_MANAGEMENT = [rule("", "secrets", MANAGE), LEASES]
