"""Trying a credential from here, with the controller's own client."""

import itertools

from klusterlet.api.kinds import ACCESS_REVIEW
from klusterlet.cli.common.service import proxy_environment
from klusterlet.controller.hub_access import may
from klusterlet.kube.client import Client, Limits
from klusterlet.kube.endpoint import Endpoint
from klusterlet.kube.proxy import choose_proxy
from klusterlet.kube.tasks import race
from klusterlet.plan.credential import RULES


def client_for(endpoint: Endpoint) -> Client:
    proxy = choose_proxy(endpoint.server, endpoint.proxy_url, proxy_environment())
    return Client(endpoint, Limits(connections=8), proxy=proxy)


async def missing_permissions(client: Client) -> list[str]:
    """What the operator needs on a managed cluster and this credential lacks."""
    needed = [
        permission
        for rule in RULES
        for resource, name in itertools.product(rule["resources"], rule.get("resourceNames", [""]))
        for permission in may(" ".join(rule["verbs"]), rule["apiGroups"][0], resource, name)
    ]
    answers = await race(client.review(ACCESS_REVIEW.path(), {"resourceAttributes": p._asdict()}) for p in needed)
    return list(dict.fromkeys(str(p) for p, answer in zip(needed, answers, strict=True) if not answer.get("allowed")))


def listing(things: list[str], most: int = 4) -> str:
    return ", ".join(things[:most]) + (f" and {len(things) - most} more" if len(things) > most else "")
