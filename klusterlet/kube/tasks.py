"""Structured concurrency helpers."""

import asyncio
from collections.abc import Awaitable, Coroutine, Iterable
from typing import Any, TypeVar

T = TypeVar("T")


async def together(work: Iterable[Awaitable[T]]) -> list[T]:
    """Run all of it to the end, then raise the first failure in the given order.

    No write is abandoned half-way, and the same faults give the same error each time.
    """
    results = []
    for result in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results


async def race(work: Iterable[Awaitable[T]], *, first: bool = False) -> list[T]:
    """Run all of it, but at the first failure cancel the rest and raise that failure, not a group.

    With `first`, the first to succeed ends the rest too.
    """
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        if first:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            return [task.result() for task in done]
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class Tasks:
    """Background tasks by name. One that dies takes `run` down with it, and they all end when `run` does."""

    def __init__(self) -> None:
        self._named: dict[str, asyncio.Task[None]] = {}
        self._alive: set[asyncio.Task[None]] = set()
        self._death: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def start(self, name: str, work: Coroutine[Any, Any, None]) -> None:
        """In place of any task of that name."""
        self.stop(name)
        task = self._named[name] = asyncio.create_task(work, name=name)
        self._alive.add(task)
        task.add_done_callback(self._ended)

    def stop(self, name: str) -> None:
        if task := self._named.pop(name, None):
            task.cancel()

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._alive.remove(task)
        if not task.cancelled() and (error := task.exception()) and not self._death.done():
            self._death.set_exception(error)

    async def run(self) -> None:
        try:
            await self._death
        finally:
            while self._alive:
                for name in list(self._named):
                    self.stop(name)
                await asyncio.wait(self._alive)


async def pause(seconds: float, alarm: asyncio.Event) -> bool:
    """Sleep, but no longer than until `alarm` is set. Says whether it was, and clears it."""
    try:
        async with asyncio.timeout(seconds):
            await alarm.wait()
    except TimeoutError:
        return False
    alarm.clear()
    return True
