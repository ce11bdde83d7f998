"""Puts a plan's objects in place: only those that differ, and in parallel wherever nothing depends on another."""

import dataclasses
from collections.abc import Awaitable, Callable, Iterable

from klusterlet.api.kinds import CRD, DEPLOYMENT, NAMESPACE, SERVICE_ACCOUNT, Key, secret_files
from klusterlet.controller import writes
from klusterlet.controller.diff import desired
from klusterlet.controller.tokens import Tokens
from klusterlet.kube.cache import Cache
from klusterlet.kube.errors import Invalid, KubeError
from klusterlet.kube.tasks import together
from klusterlet.plan.items import Item, Side
from klusterlet.plan.layout import REGISTRATION, SINGLETON, WORK, Layout
from klusterlet.plan.plan import Plan

MANAGED_FAILED = "ManagedClusterResourceApplyFailed"
MANAGEMENT_FAILED = "ManagementClusterResourceApplyFailed"
APPLY_FAILED = "KlusterletApplyFailed"


class ApplyFailed(Exception):
    """`reason` is that of the condition Applied. A `lasting` failure is one that trying again will not mend."""

    def __init__(self, reason: str, message: str, *, retry_after: float = 0.0, lasting: bool = False) -> None:
        super().__init__(message)
        self.reason, self.retry_after, self.lasting = reason, retry_after, lasting


def _failure(item: Item, error: KubeError) -> ApplyFailed:
    by_side = MANAGED_FAILED if item.side is Side.MANAGED else MANAGEMENT_FAILED
    reason = {CRD: "CRDApplyFailed", DEPLOYMENT: APPLY_FAILED}.get(item.key.kind, by_side)
    lasting = item.key.kind is DEPLOYMENT and isinstance(error, Invalid)
    message = f"{item.key} on the {item.side} cluster: {error}"
    return ApplyFailed(reason, message, retry_after=error.retry_after, lasting=lasting)


class Convergence:
    """`managed` is None while that cluster is out of reach, and is `home` itself when the agents are not hosted."""

    def __init__(self, plan: Plan, home: Cache, managed: Cache | None, tokens: Tokens | None) -> None:
        self._plan, self._home, self._managed, self._tokens = plan, home, managed, tokens
        self.wrote: list[Key] = []
        self.held = False  # a Deployment waits for its turn to roll

    async def make_namespace(self) -> None:
        await self._apply(self._home, (i for i in self._plan.on(Side.MANAGEMENT) if i.key.kind is NAMESPACE))

    async def run(self, may_roll: Callable[[], bool]) -> None:
        """After a failure nothing new is started, but the agents that exist are still kept in repair."""
        failures: list[ApplyFailed] = []

        async def stage(work: Iterable[Awaitable[None]]) -> None:
            try:
                await together(work)
            except ApplyFailed as failure:
                failures.append(failure)

        def due(items: Iterable[Item]) -> list[Item]:
            return [item for item in items if not failures or item.key in self._home]

        await stage([self._side(self._managed, Side.MANAGED), self._side(self._home, Side.MANAGEMENT)])
        await stage(map(self._mint, due(item for item in self._plan.items if item.account)))
        await stage([self._apply(self._home, (item for item in due(self._agents()) if self._may(item, may_roll)))])
        if failures:
            raise failures[0]

    async def _side(self, cache: Cache | None, side: Side) -> None:
        if cache is None:
            return
        items = [item for item in self._plan.on(side) if not item.account and item.key.kind is not DEPLOYMENT]
        namespaces = {item.key.name: item for item in items if item.key.kind is NAMESPACE}

        async def fill(namespace: Item) -> None:
            await self._apply(cache, [namespace])
            await self._apply(cache, (item for item in items if item.key.namespace == namespace.key.name))

        rest = [item for item in items if item.key.kind is not NAMESPACE and item.key.namespace not in namespaces]
        await together([*map(fill, namespaces.values()), self._apply(cache, rest)])

    async def _apply(self, cache: Cache, items: Iterable[Item]) -> None:
        await together(self._write(cache, item) for item in items if not writes.is_in_place(cache, item))

    async def _write(self, cache: Cache, item: Item) -> None:
        try:
            await writes.apply(cache, item)
        except KubeError as error:
            raise _failure(item, error) from None
        self.wrote.append(item.key)

    async def _mint(self, item: Item) -> None:
        assert item.account
        if not self._managed or not self._tokens or not (account := self._managed.get(item.account)):
            return
        try:
            uid, secret = account["metadata"]["uid"], self._home.get(item.key)
            data = await self._tokens.data(self._managed.client, item.account, uid, secret)
        except KubeError as error:
            message = f"a token for {item.account}: {error}"
            raise ApplyFailed(MANAGED_FAILED, message, retry_after=error.retry_after) from None
        await self._apply(self._home, [dataclasses.replace(item, obj=item.obj | {"data": data})])

    def _agents(self) -> list[Item]:
        """The Deployments whose pods have a credential to mount."""
        layout = self._plan.inputs.layout
        able = [agent for agent in layout.agents if not layout.hosted or layout.minted_secret(agent) in self._home]
        return [item for item in self._plan.items if item.key in map(layout.deployment, able)]

    def _may(self, item: Item, may_roll: Callable[[], bool]) -> bool:
        if (live := self._home.get(item.key)) is None:
            return True
        before, after = live["spec"], desired(item, live)["spec"]
        if before["template"] == after["template"] or before["replicas"] != after["replicas"] or may_roll():
            return True
        self.held = True
        return False


async def renew_tokens(layout: Layout, home: Cache, managed: Cache, tokens: Tokens) -> None:
    """For a Klusterlet whose plan is not being applied: its agents keep working, and nothing else changes."""
    for key in map(layout.minted_secret, (REGISTRATION, WORK, SINGLETON)):
        secret = home.get(key) or {}
        files = secret_files(secret)
        place = (files.get(f"serviceaccount_{part}", b"").decode(errors="replace") for part in ("namespace", "name"))
        if account := managed.get(account_key := Key(SERVICE_ACCOUNT, *place)):
            data = await tokens.data(managed.client, account_key, account["metadata"]["uid"], secret)
            del data["kubeconfig"]
            if not data.items() <= secret["data"].items():
                await home.write(key, home.client.patch(key, {"data": data}))
