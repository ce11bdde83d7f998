"""What a pass has at hand."""

from dataclasses import dataclass

from klusterlet.api import names
from klusterlet.api.kinds import NAMESPACE, SECRET, Key, Obj
from klusterlet.controller.connection import WATCHED, Connection
from klusterlet.controller.connections import Connections, secret_key
from klusterlet.controller.home import Home
from klusterlet.controller.observe import proxy_variables
from klusterlet.controller.pacing import Pacer
from klusterlet.controller.record import Record
from klusterlet.controller.report import Outcome
from klusterlet.controller.settings import Settings
from klusterlet.kube.cache import Cache
from klusterlet.kube.kubeconfig import KubeconfigError
from klusterlet.kube.queue import WorkQueue
from klusterlet.plan.items import Side
from klusterlet.plan.layout import SpecError, layout_of

# Seconds that a pass may keep its worker while it waits for a managed cluster.
PATIENCE_TO_CONNECT, PATIENCE_TO_WRITE = 0.5, 3.0


@dataclass(frozen=True)
class Context:
    """Shared by all passes."""

    settings: Settings
    home: Home
    queue: WorkQueue
    connections: Connections
    pacer: Pacer


class Pass:
    """One turn of one Klusterlet. It gathers what it finds in `outcome`."""

    def __init__(self, context: Context, klusterlet: Obj) -> None:
        self.context, self.settings, self.home, self.klusterlet = context, context.settings, context.home, klusterlet
        self.layout, self.record = layout_of(klusterlet), Record(context.home.cache, klusterlet)
        self.name, self.finalizers = self.layout.name, klusterlet["metadata"].get("finalizers", [])
        self.outcome = Outcome(self.layout, klusterlet["metadata"]["generation"])
        self.connection: Connection | None = None

    def again_in(self, seconds: float) -> None:
        self.context.queue.add_after(self.name, max(seconds, 1.0))

    def variables(self) -> dict[str, str]:
        """The proxy variables for our own requests about this Klusterlet."""
        try:
            return proxy_variables(self.klusterlet, self.settings.proxy_variables)
        except SpecError:  # the plan reports it, and it must not stop a token's renewal or a deletion
            return self.settings.proxy_variables

    async def connect(self) -> Cache | None:
        """The managed cluster of hosted agents, or None with the cause in `outcome`."""
        key, outcome = secret_key(self.name), self.outcome
        secret = self.home.cache.get(key)
        if secret is None and not self.klusterlet.get("status"):
            secret = await self.home.cache.refresh(key)  # made just before the Klusterlet, it may not be cached yet
        try:
            self.connection = connection = self.context.connections.get(self.name, secret, self.variables())
        except KubeconfigError as error:
            outcome.kubeconfig_error = str(error)
            return None
        assert secret
        connection.polled = self._polled()
        async with self.context.queue.aside_if_slow(self.name, PATIENCE_TO_CONNECT):
            await connection.settle(watching=names.HOSTED_FINALIZER in self.finalizers)
        if connection.closed:
            raise Superseded
        outcome.secret_created = secret["metadata"]["creationTimestamp"]
        outcome.server, outcome.fault, outcome.expiry = connection.endpoint.server, connection.fault, connection.expiry
        return connection.cache

    def _polled(self) -> list[Key]:
        if not (plan := self.outcome.plan) or not self.layout.hosted:
            return [Key(NAMESPACE, "", names.ADDON_NAMESPACE)]
        keys = [item.key for item in plan.on(Side.MANAGED) if item.key.kind not in WATCHED]
        copy = [Key(SECRET, names.ADDON_NAMESPACE, names.PULL_SECRET)] if plan.inputs.facts.addon_namespace else []
        return list(dict.fromkeys([*keys, *copy]))  # the copy even with no source, since it must then go


class Superseded(Exception):
    """What the pass was working from has changed, and another is already queued."""
