"""The operator's own cluster: what is cached of it, and whom a change there concerns."""

from collections.abc import Callable, Iterator

import structlog

from klusterlet.api import kinds, names
from klusterlet.api.crds import AGENT_KINDS, crd_key
from klusterlet.api.kinds import CONFIG_MAP, CRD, KLUSTERLET, NAMESPACE, NODE, SECRET, Key, Kind, Obj, labels_of
from klusterlet.controller.settings import Settings
from klusterlet.kube.cache import Cache
from klusterlet.kube.client import Client
from klusterlet.kube.informer import Informer
from klusterlet.plan.layout import layout_of

log = structlog.get_logger()

USERS_SECRETS = (names.MANAGED_SECRET, names.BOOTSTRAP_SECRET, names.HUB_SECRET)
COPIED = ((SECRET, names.PULL_SECRET), (CONFIG_MAP, names.TLS_PROFILE))
_NAMED = [*((SECRET, name) for name in USERS_SECRETS), *COPIED, *((CRD, crd_key(kind).name) for kind in AGENT_KINDS)]
_LABELLED = (
    *(kinds.SERVICE_ACCOUNT, SECRET, kinds.DEPLOYMENT, kinds.NETWORK_POLICY),
    *(kinds.ROLE, kinds.ROLE_BINDING, kinds.CLUSTER_ROLE, kinds.CLUSTER_ROLE_BINDING),
)


class Home:
    """Secrets are watched by name or by our label, so those of other applications are never read."""

    def __init__(self, client: Client, settings: Settings, on_change: Callable[[Key, set[str]], None]) -> None:
        """`on_change` gets the object's key, and the Klusterlets that it concerns."""
        self.cache = Cache(client, names.OWNER_LABEL, self._changed, _trim)
        self.complete = False  # whether the objects that we made have been listed yet
        self._settings, self._on_change = settings, on_change
        self._namespaces: dict[str, str] = {}  # the agents' namespace of each Klusterlet
        self._residents: dict[str, set[str]] = {}  # the reverse
        self._local: set[str] = set()  # those that manage this very cluster
        self.klusterlets = self._informer(KLUSTERLET)
        self.inputs = list(self._input_informers())
        self.outputs = [
            self._informer(kind, labels=names.OWNER_LABEL, covers=lambda key: (key.kind, key.name) not in _NAMED)
            for kind in _LABELLED
        ]

    def _input_informers(self) -> Iterator[Informer]:
        yield self._informer(NAMESPACE)
        for kind, name in _NAMED:
            yield self._informer(kind, fields=f"metadata.name={name}", covers=_is_named(name))
        if not self._settings.deployment_replicas:
            yield self._informer(NODE, labels=self._settings.control_plane_node_label_selector)

    def _informer(
        self, kind: Kind, labels: str = "", fields: str = "", covers: Callable[[Key], bool] = lambda key: True
    ) -> Informer:
        return Informer(
            self.cache,
            kind,
            labels=labels,
            fields=fields,
            keep=self._is_in_shard,
            covers=covers,
            on_error=lambda error: log.warning("cannot watch", resource=kind.plural, error=str(error)),
            paged=kind is KLUSTERLET or labels == names.OWNER_LABEL,
            longest_wait=2.0,
        )

    def _is_in_shard(self, key: Key, obj: Obj) -> bool:
        shard = self._settings.shard
        if shard.of == 1 or key.kind in (CRD, NODE):
            return True
        if key.kind is KLUSTERLET:
            return shard.holds(key.name)
        labels, place = labels_of(obj), key.name if key.kind is NAMESPACE else key.namespace
        if shard.number == 0 and (names.ADDON_LABEL in labels or names.COPY_LABEL in labels):
            return True
        if place in self._residents or place == self._settings.namespace:
            return True
        if names.OWNER_LABEL in labels:
            return shard.holds(labels[names.OWNER_LABEL]) or place == names.ADDON_NAMESPACE
        # A user's Secret may come before its Klusterlet, so go by what the namespace is called.
        return shard.holds(place) or place.startswith(names.OPERATOR_NAMESPACE)

    @property
    def names(self) -> list[str]:
        return list(self._namespaces)

    def residents(self, namespace: str) -> set[str]:
        return self._residents.get(namespace, set())

    def control_plane_nodes(self) -> int:
        return len(self.cache.keys_of(NODE))

    def index(self, name: str) -> None:
        """Note where a Klusterlet's agents live, or that it has gone."""
        self._local.discard(name)
        if (old := self._namespaces.pop(name, None)) is not None:
            self._residents[old].remove(name)
            if not self._residents[old]:
                del self._residents[old]
        if klusterlet := self.cache.get(Key(KLUSTERLET, "", name)):
            layout = layout_of(klusterlet)
            self._namespaces[name] = layout.agent_namespace
            self._residents.setdefault(layout.agent_namespace, set()).add(name)
            if not layout.hosted:
                self._local.add(name)

    def _changed(self, key: Key, owners: set[str]) -> None:
        place = key.name if key.kind is NAMESPACE else key.namespace
        if key.kind is KLUSTERLET:
            self.index(key.name)
            concerned = {key.name}
        elif place == self._settings.namespace and (key.kind, key.name) in COPIED:
            concerned = set(self._namespaces)
        else:
            local = self._local if key.kind in (CRD, NODE) or place == names.ADDON_NAMESPACE else set()
            concerned = {name for name in owners if name in self._namespaces} | self.residents(place) | local
        self._on_change(key, concerned)


def _is_named(name: str) -> Callable[[Key], bool]:
    return lambda key: key.name == name


def _trim(kind: Kind, obj: Obj) -> None:
    """Drop what we never read or write back. It saves memory, and a change to it then wakes nobody."""
    meta = obj["metadata"]
    if kind is NODE:
        obj.clear()
        obj["metadata"] = {"name": meta["name"]}
    elif kind is kinds.DEPLOYMENT:
        obj["status"] = {"availableReplicas": obj.get("status", {}).get("availableReplicas", 0)}
    elif (kind is KLUSTERLET or (kind is SECRET and meta["name"] in USERS_SECRETS)) and "annotations" in meta:
        meta["annotations"] = {k: v for k, v in meta["annotations"].items() if not k.startswith("kubectl.")}
