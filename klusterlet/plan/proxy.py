"""The agents' proxy variables. One that holds a password travels in a Secret."""

from klusterlet.api import names
from klusterlet.api.kinds import Obj, annotations_of, secret_data
from klusterlet.plan.arguments import literal
from klusterlet.plan.inputs import Inputs
from klusterlet.plan.items import new

_CLUSTER_LOCAL = ("localhost", "127.0.0.1", ".svc", ".cluster.local")


def _proxies(inputs: Inputs) -> dict[str, str]:
    return {name: url for name, url in sorted(inputs.facts.proxy_variables.items()) if name != "NO_PROXY"}


def _confidential(inputs: Inputs) -> dict[str, str]:
    return secret_data({name: url for name, url in _proxies(inputs).items() if "@" in url})


def revision(inputs: Inputs) -> dict[str, str]:
    """An annotation that counts the Secret's changes, to roll the pods. A hash would let the password be guessed."""
    if not (data := _confidential(inputs)):
        return {}
    current = inputs.facts.proxy_secret or {"metadata": {}}
    count = annotations_of(current).get(names.PROXY_REVISION, "")[:9]
    return {names.PROXY_REVISION: str((int(count) if count.isdecimal() else 0) + (current.get("data") != data))}


def secrets(inputs: Inputs) -> list[Obj]:
    data = _confidential(inputs)
    return [new(inputs.layout.proxy_secret, inputs.labels, revision(inputs), type="Opaque", data=data)] if data else []


def environment(inputs: Inputs) -> list[Obj]:
    if not (proxies := _proxies(inputs)):
        return []
    hidden, secret = _confidential(inputs), inputs.layout.proxy_secret.name
    variables: list[Obj] = [
        {"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": name}}}
        if name in hidden
        else {"name": name, "value": literal(url)}
        for name, url in proxies.items()
    ]
    exempt = [
        *inputs.facts.proxy_variables.get("NO_PROXY", "").split(","),
        *_CLUSTER_LOCAL,
        inputs.facts.local_api_host,
    ]
    hosts = ",".join(dict.fromkeys(filter(None, map(str.strip, exempt))))
    return [*variables, {"name": "NO_PROXY", "value": f"{literal(hosts)},$(KUBERNETES_SERVICE_HOST)"}]
