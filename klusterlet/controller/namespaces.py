"""When a namespace may be deleted. It goes with its last user, and never with anything that is not ours."""

from collections.abc import Container

from klusterlet.api import kinds, names
from klusterlet.api.kinds import (
    CONFIG_MAP,
    NAMESPACE,
    SECRET,
    Key,
    Kind,
    Obj,
    annotations_of,
    labels_of,
)
from klusterlet.controller import writes
from klusterlet.controller.home import USERS_SECRETS
from klusterlet.kube.cache import Cache
from klusterlet.kube.errors import Forbidden, NotServed
from klusterlet.kube.tasks import together
from klusterlet.plan.layout import REGISTRATION, SINGLETON, WORK

_CONTENT = (kinds.DEPLOYMENT, kinds.STATEFUL_SET, kinds.SERVICE, kinds.VOLUME_CLAIM, CONFIG_MAP, SECRET)
_EXPECTED = {
    *((SECRET, name) for name in USERS_SECRETS),
    *((CONFIG_MAP, name) for name in ("kube-root-ca.crt", "openshift-service-ca.crt")),
    *((CONFIG_MAP, f"{agent}-agent-lock") for agent in ("registration", "work", "klusterlet")),
}
_ACCOUNT_SECRET = {"kubernetes.io/service-account.name", "openshift.io/internal-registry-auth-token.service-account"}
_AGENTS = {agent.program for agent in (REGISTRATION, WORK, SINGLETON)}  # as field managers


def is_marked(namespace: Obj | None) -> bool:
    """Whether a Klusterlet has used it."""
    return namespace is not None and bool({names.OWNER_LABEL, names.NAMESPACE_LABEL} & labels_of(namespace).keys())


async def has_other_user(cache: Cache, namespace: str, name: str) -> bool:
    others = f"{names.OWNER_LABEL},{names.OWNER_LABEL}!={name}"
    return bool(await cache.client.find(kinds.SERVICE_ACCOUNT, bool, namespace, labelSelector=others, limit=1))


async def foreign_content(cache: Cache, namespace: str, ours: Container[tuple[object, str]]) -> str:
    """A reason to keep the agents' namespace, if there is one. `ours` holds kinds and names."""

    async def first_of(kind: Kind) -> str:
        try:
            found = await cache.client.find(kind, lambda obj: _is_foreign(kind, obj, ours), namespace)
        except (Forbidden, NotServed):
            return f"the operator cannot list its {kind.plural}"
        return f"it holds {kind.key(found)}" if found else ""

    return next(filter(None, await together(map(first_of, _CONTENT))), "")


def _is_foreign(kind: Kind, obj: Obj, ours: Container[tuple[object, str]]) -> bool:
    meta, labels = obj["metadata"], labels_of(obj)
    managers = {entry.get("manager") for entry in meta.get("managedFields", ())}
    return not (
        (kind, meta["name"]) in _EXPECTED
        or ((kind, meta["name"]) in ours and (names.OWNER_LABEL in labels or meta["name"] != names.PULL_SECRET))
        or names.COPY_LABEL in labels
        or (kind is SECRET and _ACCOUNT_SECRET & annotations_of(obj).keys())
        or (kind in (SECRET, CONFIG_MAP) and managers and managers <= _AGENTS)
    )


async def unmark(cache: Cache, key: Key) -> None:
    """Hand back a namespace that stays, so that nothing takes it for ours later."""
    if is_marked(cache.get(key)):
        labels = dict.fromkeys((names.OWNER_LABEL, names.NAMESPACE_LABEL))
        await cache.write(key, cache.client.patch(key, {"metadata": {"labels": labels}}))


async def release_addon_namespace(cache: Cache) -> None:
    """Last of all: of two Klusterlets that leave together, the later one then sees that nobody is left."""
    query: dict[str, str | int] = {"labelSelector": names.NAMESPACE_LABEL, "fieldSelector": "status.phase=Active"}
    if not await cache.client.find(NAMESPACE, bool, "", **query, limit=1):
        key = Key(NAMESPACE, "", names.ADDON_NAMESPACE)
        if is_marked(await cache.refresh(key)):
            await writes.remove(cache, key, quietly=False)
