"""The connection of each hosted Klusterlet, made from its Secret and replaced when that changes."""

import asyncio
from collections.abc import Callable, Mapping

from klusterlet.api import names
from klusterlet.api.kinds import SECRET, Key, Obj, fingerprint, secret_files
from klusterlet.controller.connection import Connection
from klusterlet.controller.settings import Settings
from klusterlet.controller.tokens import Tokens
from klusterlet.kube import kubeconfig
from klusterlet.kube.endpoint import Endpoint
from klusterlet.kube.kubeconfig import KubeconfigError
from klusterlet.kube.proxy import choose_proxy
from klusterlet.kube.tasks import Tasks


def secret_key(name: str) -> Key:
    """Where the user puts the kubeconfig of a hosted Klusterlet's cluster."""
    return Key(SECRET, name, names.MANAGED_SECRET)


def managed_endpoint(name: str, secret: Obj | None, allowed_commands: tuple[str, ...] = ()) -> Endpoint:
    if secret is None:
        raise KubeconfigError(
            f"{secret_key(name)} does not exist; create it with the managed cluster's kubeconfig under the key "
            "kubeconfig, or run `klusterlet add`"
        )
    try:
        return kubeconfig.from_secret(secret_files(secret), allowed_commands)
    except KubeconfigError as error:
        raise type(error)(f"{secret_key(name)}: {error}") from None


class Connections:
    def __init__(
        self, settings: Settings, tasks: Tasks, wake: Callable[[str], None], fence: Callable[[], None]
    ) -> None:
        self._settings, self._tasks, self._wake, self._fence = settings, tasks, wake, fence
        self._returns = asyncio.Semaphore(16)  # clusters that may be coming back from a fault at one time
        self._open: dict[str, Connection] = {}
        self._sources: dict[str, tuple[int, Mapping[str, str]]] = {}

    def get(self, name: str, secret: Obj | None, variables: Mapping[str, str]) -> Connection:
        """Raises KubeconfigError if the Secret cannot be used."""
        if self._sources.get(name) != (source := (fingerprint(secret), variables)):
            self.close(name)
            endpoint = managed_endpoint(name, secret, self._settings.allow_exec_command)
            proxy = choose_proxy(endpoint.server, endpoint.proxy_url, variables)
            tokens = Tokens(endpoint, self._settings.token_lifetime)
            connection = Connection(
                name, endpoint, proxy, tokens, wake=lambda: self._wake(name), fence=self._fence, returns=self._returns
            )
            self._open[name], self._sources[name] = connection, source
            self._tasks.start(f"connection {name}", connection.run())
        return self._open[name]

    def secret_changed(self, name: str, secret: Obj | None) -> None:
        """Not left to the next pass: the present one may be hanging on the old connection."""
        if name in self._sources and self._sources[name][0] != fingerprint(secret):
            self.close(name)

    def close(self, name: str) -> None:
        if connection := self._open.pop(name, None):
            del self._sources[name]
            connection.close()
            self._tasks.stop(f"connection {name}")
