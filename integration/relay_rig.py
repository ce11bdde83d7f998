"""A relay and its agents as real processes, set up the way a user would."""

import yaml

from integration.servers import certificate_files
from integration.tools import MANIFESTS, http_get, run, until
from integration.world import kubectl, token_of
from klusterlet.api.kinds import SERVICE_ACCOUNT, Key, secret_files
from klusterlet.relay.records import NAMESPACE, Record, record_key
from klusterlet.sandbox.cluster import SERVER_NAME
from klusterlet.sandbox.process import free_port

HIDDEN = f"https://{SERVER_NAME}:6443"  # resolves nowhere, so only the relay leads there


class Relay:
    def __init__(self, world):
        self.world, self.public_port, self.proxy_port, self.port = world, free_port(), free_port(), free_port()
        self.url, self.proxy_url = f"https://127.0.0.1:{self.public_port}", f"http://127.0.0.1:{self.proxy_port}"
        self.certificate = certificate_files(world, world.management.authority)
        self.ca_file = world.management.folder / "ca.crt"

    async def install(self, *flags):
        """With just the permissions that the chart gives it."""
        values = "relay.enabled=true,relay.behindTlsProxy=true,relay.publicUrl=https://relay.test"
        chart = await run("helm", "template", MANIFESTS / "chart", "--set", values, "-s", "templates/relay.yaml")
        (await kubectl(self.world.management, "apply", "-f", "-", stdin=chart.ok())).ok()
        token = await token_of(self.world.management, Key(SERVICE_ACCOUNT, NAMESPACE, "klusterlet-relay"))
        self._kubeconfig = self.world.file(self.world.management.kubeconfig(token=token))
        return await self.start(*flags)

    async def start(self, *flags):
        self.process = self.world.spawn(
            *("relay", "serve", f"--kubeconfig={self._kubeconfig}", f"--listen=127.0.0.1:{self.port}", *flags),
            *(f"--public-listen=127.0.0.1:{self.public_port}", f"--public-url={self.url}"),
            *(f"--proxy-listen=127.0.0.1:{self.proxy_port}", f"--proxy-url={self.proxy_url}"),
            *(f"--tls-cert-file={self.certificate[0]}", f"--tls-key-file={self.certificate[1]}"),
            f"--public-ca-file={self.ca_file}",
        )
        await until(lambda: http_get(self.port, "/readyz"), "the relay")
        return self

    async def add(self, name):
        """Returns the manifest for the cluster's owner."""
        managed = self.world.file(self.world.kubeconfig(server=HIDDEN))
        flags = ["--managed-kubeconfig", managed, "--bootstrap-kubeconfig", self.world.managed.kubeconfig_file()]
        return (await self.world.cli("add", name, *flags, "--via-relay")).ok()

    async def run_agent(self, manifest, *flags, port=None, env=None, connects=True):
        """With the command and files that the manifest gives it."""
        _, secret, deployment = yaml.safe_load_all(manifest)
        (container,) = deployment["spec"]["template"]["spec"]["containers"]
        places = {f"/etc/relay/{name}": self.world.file(content) for name, content in secret_files(secret).items()}
        places |= {
            "$(KUBERNETES_SERVICE_HOST)": "127.0.0.1",
            "$(KUBERNETES_SERVICE_PORT)": port or self.world.managed.port,
        }
        words = container["args"]
        for old, new in places.items():
            words = [word.replace(old, str(new)) for word in words]
        agent = self.world.spawn(*words, f"--listen=127.0.0.1:{(probe := free_port())}", *flags, env=env)
        if connects:
            await until(lambda: http_get(probe, "/readyz"), "the relay agent")
        return agent

    async def record(self, name):
        return Record.of(await self.world.management.client.get(record_key(name)))

    async def through_proxy(self, name):
        """The changes that make an Endpoint of the managed cluster go through the relay."""
        login = f"{name}:{(await self.record(name)).caller_token}"
        return {"server": HIDDEN, "proxy_url": self.proxy_url.replace("//", f"//{login}@")}

    def through_front_door(self, name):
        return {"server": f"{self.url}/clusters/{name}", "ca": self.ca_file.read_bytes()}
