"""What `add` and `doctor` do for a cluster that is reached through the relay."""

import dataclasses
import secrets
from dataclasses import dataclass

import aiohttp
import click
from yarl import URL

from klusterlet.api.kinds import KLUSTERLET, Obj, secret_files
from klusterlet.cli.api import Api
from klusterlet.cli.findings import Finding
from klusterlet.kube.endpoint import Endpoint
from klusterlet.kube.errors import Forbidden
from klusterlet.kube.proxy import parse_proxy
from klusterlet.relay.manifest import agent_manifest
from klusterlet.relay.records import NOTICE, Notice, Record, record_key


@dataclass(frozen=True)
class Route:
    name: str
    notice: Notice
    agent_token: str = dataclasses.field(repr=False)
    caller_token: str = dataclasses.field(repr=False)

    def leading_to(self, endpoint: Endpoint) -> Endpoint:
        proxy = URL(self.notice.proxy_url).with_user(self.name).with_password(self.caller_token)
        return dataclasses.replace(endpoint, proxy_url=str(proxy))

    def store(self, api: Api, klusterlet: Obj, endpoint: Endpoint) -> None:
        """Owned by the Klusterlet, so that the way in closes once its deletion, which needs it, is over."""
        record = Record(self.agent_token, self.caller_token, endpoint.server, endpoint.ca, endpoint.server_name)
        owner = {"apiVersion": KLUSTERLET.api_version, "kind": KLUSTERLET.name, "name": self.name}
        secret = record.secret(self.name)
        api.put(secret)
        owners = [owner | {"uid": klusterlet["metadata"]["uid"]}]
        api.request("PATCH", record_key(self.name).path, {"metadata": {"ownerReferences": owners}})

    def agent_manifest(self) -> list[Obj]:
        return agent_manifest(self.name, self.agent_token, self.notice)


def _notice(api: Api) -> Notice | None:
    found = api.get(NOTICE)
    return Notice.of(found) if found else None


def route(api: Api, name: str, endpoint: Endpoint, *, wanted: bool) -> Route | None:
    """A cluster that is already behind the relay stays there, with its tokens, when its credential is replaced."""
    try:
        existing = api.get(record_key(name))
    except Forbidden:
        if wanted:
            raise
        return None
    if not wanted and existing is None:
        return None
    if (notice := _notice(api)) is None:
        raise click.ClickException(f"there is no relay: {NOTICE} is missing; install the chart with relay.enabled=true")
    if not endpoint.server.startswith("https://"):
        raise click.ClickException("the relay carries only TLS, so the managed kubeconfig's server must be https")
    files = secret_files(existing or {})
    kept = (files.get(f"{role}-token", b"").decode(errors="replace").strip() for role in ("agent", "caller"))
    agent, caller = (token or secrets.token_urlsafe(32) for token in kept)
    return Route(name, notice, agent, caller)


async def tunnel_finding(api: Api, name: str, endpoint: Endpoint) -> Finding | None:
    """None unless the kubeconfig's proxy is the relay."""
    try:
        proxy, notice = parse_proxy(endpoint.proxy_url), _notice(api) if endpoint.proxy_url else None
        if not proxy or not notice or proxy.with_user(None) != parse_proxy(notice.proxy_url):
            return None
        record = Record.of(api.get(record_key(name)))
    except Forbidden:
        return None
    again = f"klusterlet add {name} --managed-kubeconfig FILE --via-relay"
    if record is None or record.caller_token != proxy.password:
        return Finding("tunnel", False, f"{record_key(name)} is missing or does not match the kubeconfig", again)
    try:
        if await _is_connected(name, notice, record):
            return Finding("tunnel", True, f"the cluster's relay agent is connected to {notice.public_url}")
    except (aiohttp.ClientError, OSError):
        fix = f"look at `kubectl -n {NOTICE.namespace} logs deployment/klusterlet-relay`, and at what leads to it"
        return Finding("tunnel", False, f"no good answer from the relay at {notice.public_url}", fix)
    fix = f"have the cluster's owner apply the manifest from `{again}`, and look at that pod's log"
    return Finding("tunnel", False, f"the cluster's relay agent is not connected to {notice.public_url}", fix)


async def _is_connected(name: str, notice: Notice, record: Record) -> bool:
    headers, tls = {"Authorization": f"Bearer {record.caller_token}"}, Endpoint("", notice.ca.encode()).tls()
    async with (
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(8), raise_for_status=True, trust_env=True) as http,
        http.get(f"{notice.public_url}/tunnels/{name}", headers=headers, ssl=tls, allow_redirects=False) as reply,
    ):
        return bool((await reply.json())["connected"])
