"""Everything that is written about a Klusterlet: its finalizers and annotations, its status, and its Events."""

import time
from collections.abc import Collection, Iterator, Mapping

from klusterlet.api import status as st
from klusterlet.api.kinds import KLUSTERLET, Obj, annotations_of
from klusterlet.api.status import Verdict, verdicts_of
from klusterlet.controller import events
from klusterlet.controller.readiness import EXPIRING
from klusterlet.controller.report import Outcome, status_of
from klusterlet.kube.cache import Cache
from klusterlet.kube.errors import Conflict

# The status of each condition when all is well.
_GOOD = {st.READY_TO_APPLY: True, st.CONNECTED: True, st.VALID_GATES: True, st.APPLIED: True, st.HUB_DEGRADED: False}


class Record:
    """Every write names the version that it is based on, so it raises Conflict rather than undo another's."""

    def __init__(self, cache: Cache, klusterlet: Obj) -> None:
        self._cache, self._key, self._uid = cache, KLUSTERLET.key(klusterlet), klusterlet["metadata"]["uid"]

    def latest(self) -> Obj:
        found = self._cache.get(self._key)
        if found is None or found["metadata"]["uid"] != self._uid:
            raise Conflict("the Klusterlet has gone")
        return found

    async def _patch(self, base: Obj, patch: Obj, subresource: str = "") -> None:
        patch["metadata"] = patch.get("metadata", {}) | {"resourceVersion": base["metadata"]["resourceVersion"]}
        await self._cache.write(self._key, self._cache.client.patch(self._key, patch, subresource))

    async def mark(
        self, add: Collection[str] = (), drop: Collection[str] = (), annotations: Mapping[str, str | None] = {}
    ) -> None:
        """Add and drop finalizers, and set annotations or, with None, remove them."""
        base = self.latest()
        if add and "deletionTimestamp" in base["metadata"]:
            raise Conflict("the Klusterlet is being deleted")
        before = base["metadata"].get("finalizers", [])
        after = [finalizer for finalizer in dict.fromkeys([*before, *add]) if finalizer not in drop]
        changed = {name: value for name, value in annotations.items() if annotations_of(base).get(name) != value}
        if after != before or changed:
            await self._patch(base, {"metadata": {"finalizers": after} | ({"annotations": changed} if changed else {})})

    async def report(self, outcome: Outcome) -> dict[str, Verdict]:
        """The only writer of status. Returns the conditions as they now stand."""
        base = self.latest()
        status, stored = status_of(base, outcome, time.time()), base.get("status") or {}
        after = verdicts_of({"status": status})
        if changed := {name: value for name, value in status.items() if value != stored.get(name)}:
            await self._patch(base, {"status": changed}, "/status")
            for verdict, is_bad in news(verdicts_of(base), after):
                await events.emit(self._cache.client, base, verdict.reason, verdict.message, warning=is_bad)
        return after


def news(before: Mapping[str, Verdict], after: Mapping[str, Verdict]) -> Iterator[tuple[Verdict, bool]]:
    """The changes that a person would want to hear of, each with whether it is bad: trouble, and its end."""

    def is_bad(kind: str, verdict: Verdict) -> bool:
        return verdict.holds is not _GOOD[kind] or verdict.reason == EXPIRING

    for kind in _GOOD:
        old, new = before.get(kind), after.get(kind)
        if new is None or new.holds is None or (old and old.reason == new.reason):
            continue
        was_bad = old is not None and old.holds is not None and is_bad(kind, old)
        if not is_bad(kind, new):
            if was_bad or kind == st.APPLIED:
                yield new, False
        elif kind != st.HUB_DEGRADED or (old and not was_bad):  # every cluster starts out not joined
            yield new, True
    ready, old = after[st.READY], before.get(st.READY)
    if ready.reason in ("KlusterletReady", "Paused", "Deleting") and not (old and old.reason == ready.reason):
        yield ready, ready.reason == "Deleting"
