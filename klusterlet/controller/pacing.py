"""Spreads out the restarts that a new operator causes, so that a takeover or an upgrade never rolls a fleet at once."""

import asyncio
from collections.abc import Callable

from klusterlet.api.kinds import Obj


class Pacer:
    """A template that differs at start-up, under a spec that has not changed, differs because of us."""

    def __init__(self, interval: float, wake: Callable[[str], None]) -> None:
        self._interval, self._wake = interval, wake
        self._inherited: dict[str, int] = {}
        self._waiting: set[str] = set()
        self._line: asyncio.Queue[str] = asyncio.Queue()

    def inherit(self, klusterlet: Obj) -> None:
        meta = klusterlet["metadata"]
        if self._interval and (klusterlet.get("status") or {}).get("observedGeneration") == meta["generation"]:
            self._inherited[meta["name"]] = meta["generation"]

    def admits(self, klusterlet: Obj) -> bool:
        """Whether its pods may roll now. If not, it is woken when they may."""
        name = klusterlet["metadata"]["name"]
        if self._inherited.get(name) != klusterlet["metadata"]["generation"]:
            return True
        if name not in self._waiting:
            self._waiting.add(name)
            self._line.put_nowait(name)
        return False

    def forget(self, name: str) -> None:
        self._inherited.pop(name, None)

    async def run(self) -> None:
        while True:
            self._waiting.remove(name := await self._line.get())
            if self._inherited.pop(name, None):
                self._wake(name)
                await asyncio.sleep(self._interval)
