"""Child processes that log to a file and never outlive us."""

import asyncio
import ctypes
import os
import random
import signal
import socket
import subprocess
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from klusterlet.sandbox.binaries import SandboxError

T = TypeVar("T")
_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
_given: set[int] = set()


def free_port() -> int:
    """From below the ephemeral range, where no outgoing connection can take it before its server starts."""
    while True:
        port = random.SystemRandom().randrange(10_000, 32_000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        if port not in _given:
            _given.add(port)
            return port


async def until(check: Callable[[], Awaitable[T | None]], within: float, what: str, every: float = 0.05) -> T:
    """Poll until `check` gives something true, and return that."""
    clock = asyncio.get_running_loop().time
    deadline = clock() + within
    while not (result := await check()):
        if clock() > deadline:
            raise TimeoutError(f"not within {within:g} s: {what}")
        await asyncio.sleep(every)
    return result


def _die_with_parent() -> None:
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


class Process:
    def __init__(self, words: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None) -> None:
        self.log = log
        direct = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        with log.open("ab") as output:
            self.child = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=direct | dict(env or {}),
                start_new_session=True,  # Ctrl-C is ours to handle, in order
                preexec_fn=_die_with_parent,
            )

    @property
    def running(self) -> bool:
        return self.child.poll() is None

    def kill(self) -> None:
        self.child.kill()
        self.child.wait()

    async def stop(self) -> int:
        """Ask it to end, and return its exit status."""
        self.child.terminate()
        return await asyncio.to_thread(self.child.wait, 30)

    async def watch_over(self) -> None:
        """Raise once it has exited."""
        while self.running:
            await asyncio.sleep(0.2)
        raise SandboxError(f"{self.log.stem} exited: {self.last_words()}")

    def last_words(self) -> str:
        return " ".join(self.log.read_text(errors="replace").splitlines()[-2:])
