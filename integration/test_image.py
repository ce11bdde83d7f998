"""As much of the image as can be tried without a container engine."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from integration.tools import MANIFESTS, ROOT, container_of, http_get, program, until
from klusterlet.api import names
from klusterlet.sandbox.process import free_port

ACCOUNT_FILES = "/var/run/secrets/kubernetes.io/serviceaccount"
DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")


def install(folder):
    """The Dockerfile's own COPY and RUN lines, with its prefix moved."""
    (source := folder / "source").mkdir()
    for line in re.findall(r"(?m)^COPY (?!--)(.*) \S+$", DOCKERFILE):
        for name in line.split():
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    (steps,) = re.findall(r"(?m)^RUN (.*)", DOCKERFILE)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    steps = steps.replace("/opt/klusterlet", str(folder / "opt"))
    subprocess.run(steps, shell=True, cwd=source, env=os.environ | {"PATH": path}, check=True, capture_output=True)
    return folder / "opt" / "bin"


async def test_the_charts_command_works_as_a_pod_would_run_it(world, tmp_path):
    """Not root, on a read-only root, with a service account and no kubeconfig."""
    (user,) = re.findall(r"(?m)^USER (\d+)", DOCKERFILE)
    jail = sys.platform == "linux" and [*await program("bwrap"), "--unshare-user", "--uid", user, "--die-with-parent"]
    if not jail or subprocess.run([*jail, "--ro-bind", "/", "/", "true"], check=False).returncode:
        pytest.skip("bubblewrap needs user namespaces")
    world.stop()
    account = {"token": world.operator_token.encode(), "namespace": names.OPERATOR_NAMESPACE.encode()}
    for folder in (path for path in Path("/").iterdir() if path.is_dir() and path.name not in ("var", "dev", "run")):
        jail += ["--ro-bind", folder, folder]
    for name, content in (account | {"ca.crt": world.management.authority.certificate}).items():
        jail += ["--ro-bind", world.file(content), f"{ACCOUNT_FILES}/{name}"]
    env = {
        "PATH": install(tmp_path),
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": world.management.port,
    }
    jail += [
        "--dev",
        "/dev",
        "--remount-ro",
        "/",
        "--clearenv",
        *(w for k, v in env.items() for w in ("--setenv", k, str(v))),
    ]
    objects = yaml.safe_load_all((MANIFESTS / "operator.yaml").read_text())
    container = container_of(next(obj for obj in objects if obj["kind"] == "Deployment"))
    loopback = f"--listen=127.0.0.1:{(port := free_port())}"
    pod = world.sandbox.spawn("pod", [*jail, *container["command"], *container["args"], loopback])
    world.exits.callback(pod.kill)
    await until(lambda: not pod.running or http_get(port, container["readinessProbe"]["httpGet"]["path"]))
    assert pod.running, pod.log.read_text()
    certificate, key = world.managed.authority.issue("CN=admin,O=system:masters")  # a key has no disk to go to
    await world.onboard(changes={"token": "", "certificate": certificate, "key": key})
    await world.delete()
