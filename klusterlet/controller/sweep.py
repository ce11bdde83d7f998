"""Removes what a Klusterlet no longer wants. Pruning and deletion differ only in how much is still wanted."""

from abc import ABC, abstractmethod
from collections.abc import Collection

from klusterlet.api import names
from klusterlet.api.kinds import (
    DEPLOYMENT,
    KLUSTERLET,
    NAMESPACE,
    SECRET,
    SERVICE_ACCOUNT,
    Key,
    Obj,
    is_terminating,
    labels_of,
)
from klusterlet.controller import events, namespaces, writes
from klusterlet.controller.home import Home
from klusterlet.kube.cache import Cache
from klusterlet.kube.tasks import together
from klusterlet.plan.items import Side
from klusterlet.plan.layout import layout_of
from klusterlet.plan.managed import AGGREGATE_LABEL
from klusterlet.plan.plan import footprint, is_shared


def uids(cache: Cache, keys: Collection[Key]) -> set[str]:
    return {obj["metadata"]["uid"] for obj in map(cache.get, keys) if obj}


class Sweep(ABC):
    """An object is ours if it has our label and one of our names, and is in a namespace that Klusterlets use."""

    sides: tuple[Side, ...]

    def __init__(self, klusterlet: Obj, cache: Cache, wanted: Collection[Key] = ()) -> None:
        self.klusterlet, self.layout, self.cache, self.wanted = klusterlet, layout_of(klusterlet), cache, set(wanted)

    async def run(self, spared: Collection[str] = (), leaving: Collection[str] = ()) -> None:
        """`spared` are UIDs in use on the other side, which may be this very cluster. `leaving` are namespaces."""
        stale = [key for key in self.stale() if not uids(self.cache, [key]) & set(spared)]
        if not stale and not leaving:
            return
        staying = {
            "",
            "kube-system",
            names.ADDON_NAMESPACE,
            *(k.name for k in self.wanted if k.kind is NAMESPACE),
        }
        places = {key.name if key.kind is NAMESPACE else key.namespace for key in stale} - staying - set(leaving)
        old = [place for place in sorted(places) if namespaces.is_marked(await self._namespace(place))]
        objects = [key for key in stale if key.kind is not NAMESPACE and key.namespace in {*staying, *leaving, *old}]
        await self.remove([key for key in objects if key.kind is DEPLOYMENT])
        # Our objects are how an old namespace is found again after a crash, so it goes before they do.
        in_use = [place for place in old if not await self._release(place, spared)]
        # Kubernetes makes an aggregate role again, unlabelled, if it sees one of the role's parts go first.
        parts = [key for key in objects if AGGREGATE_LABEL in labels_of(self.cache.get(key) or key.new())]
        await self.remove([key for key in objects if key.kind is not SERVICE_ACCOUNT and key not in parts])
        await self.remove(objects)
        # Only without our accounts in it can the last of two users who leave together see that it is the last.
        for place in (*in_use, *leaving):
            await self._release(place, spared)

    def stale(self) -> list[Key]:
        if not (extra := [key for key in self.cache.owned_by(self.layout.name) if key not in self.wanted]):
            return []
        ours = self.footprint()
        return [key for key in extra if (key.kind is NAMESPACE or (key.kind, key.name) in ours) and self._may_go(key)]

    def footprint(self) -> set[tuple[object, str]]:
        return set().union(*(footprint(self.layout, side) for side in self.sides))

    async def remove(self, keys: Collection[Key]) -> None:
        """Other users of a shared object hear of it, and make it again if they want it."""
        await together(writes.remove(self.cache, key, quietly=not is_shared(key)) for key in keys)

    async def drop_pull_secret(self, namespace: str) -> None:
        """With no source, a copy goes whichever Klusterlet made it."""
        key = Key(SECRET, namespace, names.PULL_SECRET)
        if (copy := self.cache.get(key)) and names.OWNER_LABEL in labels_of(copy):
            await self.remove([key])

    def _may_go(self, key: Key) -> bool:
        if key.kind is NAMESPACE:
            return key.name != names.ADDON_NAMESPACE and not is_terminating(self.cache.get(key) or key.new())
        # A Klusterlet that leaves altogether leaves the add-ons' pull secret to their namespace's last user.
        return key.namespace != names.ADDON_NAMESPACE or bool(self.wanted)

    async def _namespace(self, name: str) -> Obj | None:
        return await self.cache.refresh(Key(NAMESPACE, "", name))

    async def _release(self, name: str, spared: Collection[str]) -> bool:
        """Delete the namespace or hand it back, unless another Klusterlet uses it."""
        key = Key(NAMESPACE, "", name)
        if not names.is_dns_label(name):
            return True
        if await self._is_in_use(name):
            return False
        found = await self._namespace(name)
        if found and not is_terminating(found) and found["metadata"]["uid"] not in spared:
            if await self._may_delete(found) and not names.is_system_namespace(name) and name != names.ADDON_NAMESPACE:
                await writes.remove(self.cache, key)
            elif name != names.ADDON_NAMESPACE:
                await namespaces.unmark(self.cache, key)
        return True

    async def _is_in_use(self, name: str) -> bool:
        return await namespaces.has_other_user(self.cache, name, self.layout.name)

    @abstractmethod
    async def _may_delete(self, namespace: Obj) -> bool: ...


class ManagedSweep(Sweep):
    """On a hosted Klusterlet's managed cluster."""

    sides = (Side.MANAGED,)

    async def _may_delete(self, namespace: Obj) -> bool:
        return names.NAMESPACE_LABEL in labels_of(namespace)


class HomeSweep(Sweep):
    """On the operator's cluster, which has the managed set too if the agents are not hosted, or once were not."""

    sides: tuple[Side, ...] = (Side.MANAGED, Side.MANAGEMENT)

    def __init__(self, klusterlet: Obj, home: Home, operator_namespace: str, wanted: Collection[Key] = ()) -> None:
        super().__init__(klusterlet, home.cache, wanted)
        self._home, self._operator_namespace = home, operator_namespace

    async def stop_agents(self) -> None:
        places = [key for key in self.stale() if key.kind is DEPLOYMENT]
        await self.remove([k for k in places if namespaces.is_marked(self.cache.get(Key(NAMESPACE, "", k.namespace)))])

    def _has_resident(self, namespace: str) -> bool:
        others = (self.cache.get(Key(KLUSTERLET, "", n)) for n in self._home.residents(namespace) - {self.layout.name})
        return any(other and not is_terminating(other) for other in others)

    def _may_go(self, key: Key) -> bool:
        place = key.name if key.kind is NAMESPACE else key.namespace
        if key == Key(SECRET, self._operator_namespace, names.PULL_SECRET):
            return False
        if is_shared(key) and Key(NAMESPACE, "", place) not in self.wanted and self._has_resident(place):
            return False
        return super()._may_go(key)

    async def _is_in_use(self, name: str) -> bool:
        return self._has_resident(name) or await super()._is_in_use(name)

    async def _namespace(self, name: str) -> Obj | None:
        return self.cache.get(Key(NAMESPACE, "", name)) or await super()._namespace(name)

    async def _may_delete(self, namespace: Obj) -> bool:
        name = namespace["metadata"]["name"]
        await writes.remove(self.cache, Key(SECRET, name, names.HUB_SECRET))  # even if the namespace stays
        if not namespaces.is_marked(namespace) or name == self._operator_namespace:
            return False
        if why := await namespaces.foreign_content(self.cache, name, self.footprint() | self._bootstrap_secrets()):
            message = f"The namespace {name} is kept, with the Secrets that you put there, because {why}"
            await events.emit(self.cache.client, self.klusterlet, "NamespaceKept", message)
        return not why

    def _bootstrap_secrets(self) -> set[tuple[object, str]]:
        """Read from the raw spec, which need not be valid for a Klusterlet to be deleted."""
        match self.klusterlet.get("spec", {}).get("registrationConfiguration"):
            case {"bootstrapKubeConfigs": {"localSecretsConfig": {"kubeConfigSecrets": list(secrets)}}}:
                return {(SECRET, secret.get("name")) for secret in secrets}
        return set()


class OrphaningSweep(HomeSweep):
    """Leaves the managed set alone, even if the managed cluster is this one."""

    sides = (Side.MANAGEMENT,)

    def _may_go(self, key: Key) -> bool:
        beside_agents = key.namespace in ("", "kube-system", self.layout.agent_namespace)
        return (key.kind is DEPLOYMENT or (beside_agents and key.kind is not NAMESPACE)) and super()._may_go(key)
