"""The agents' credentials for the managed cluster: a token, and a kubeconfig that points at it."""

import time
from functools import cached_property
from typing import NamedTuple

import yaml

from klusterlet.api.kinds import TOKEN_REVIEW, Key, Obj, secret_data, secret_files
from klusterlet.api.times import format_time, parse_time
from klusterlet.controller.settings import SHORTEST_TOKEN
from klusterlet.kube import kubeconfig
from klusterlet.kube.client import Client
from klusterlet.kube.endpoint import Endpoint, token_time
from klusterlet.kube.errors import Forbidden, Invalid, NotFound
from klusterlet.kube.replies import not_kubernetes
from klusterlet.plan.arguments import SPOKE_CONFIG

TOKEN_FILE = f"{SPOKE_CONFIG}/token"
MAX_TOKEN = 2**14


class Token(NamedTuple):
    text: str
    account_uid: str
    expiry: float
    renewal: float


def stored_token(secret: Obj | None, account_uid: str, lifetime: float) -> Token | None:
    """The token in a minted Secret, due at half of the life that it was granted."""
    files = secret_files(secret or {})
    text = files.get("token", b"").decode(errors="replace")
    ends = (token_time(text, "exp"), parse_time(files.get("expiration", b"").decode(errors="replace")))
    expiry = min(filter(None, ends), default=None)
    if not text or not expiry or files.get("serviceaccount_uid", account_uid.encode()) != account_uid.encode():
        return None
    return Token(text, account_uid, expiry, ((token_time(text, "iat") or expiry - lifetime) + expiry) / 2)


async def is_accepted(client: Client, token: Token) -> bool:
    """Where the cluster will not say, the token gets the benefit of the doubt."""
    try:
        answer = await client.review(TOKEN_REVIEW.path(), {"token": token.text})
    except (Forbidden, NotFound, Invalid):
        return True
    match answer:
        case {"authenticated": True, "user": {"uid": uid}}:
            return bool(uid == token.account_uid)
    return answer.get("authenticated") is True


class Tokens:
    """The tokens known to work on one cluster, by account."""

    def __init__(self, endpoint: Endpoint, lifetime: float) -> None:
        self._endpoint, self._lifetime = endpoint, lifetime
        self.trusted: dict[Key, Token] = {}
        self._unstored: set[Key] = set()

    async def data(self, client: Client, account: Key, uid: str, secret: Obj | None) -> dict[str, str]:
        """What the account's minted Secret should hold, given what it holds now."""
        token = await self._current(client, account, stored_token(secret, uid, self._lifetime))
        if token is None or token.account_uid != uid or time.time() >= token.renewal:
            token = await self._mint(client, account, uid)
            self._unstored.add(account)
        self.trusted[account] = token
        return secret_data(
            {
                "kubeconfig": self._kubeconfig(secret_files(secret or {}).get("kubeconfig", b"")),
                "token": token.text,
                "expiration": format_time(token.expiry),
                "serviceaccount_name": account.name,
                "serviceaccount_namespace": account.namespace,
                "serviceaccount_uid": uid,
            }
        )

    async def _current(self, client: Client, account: Key, stored: Token | None) -> Token | None:
        """The Secret has the last word, but a failure to write it must not mint a token on each retry."""
        known = self.trusted.get(account)
        if known and stored and (known.text, known.expiry) == (stored.text, stored.expiry):
            self._unstored.discard(account)
            return known
        if known and account in self._unstored:
            return known
        return stored if stored and time.time() < stored.renewal and await is_accepted(client, stored) else None

    async def _mint(self, client: Client, account: Key, uid: str) -> Token:
        answer = await client.review(f"{account.path}/token", {"expirationSeconds": int(self._lifetime)})
        text, now = answer.get("token"), time.time()
        expiry = parse_time(str(answer.get("expirationTimestamp")))
        if not isinstance(text, str) or not 0 < len(text) <= MAX_TOKEN or not expiry:
            raise not_kubernetes(client.server)
        expiry = int(min(expiry, token_time(text, "exp") or expiry))
        # Measured on the cluster's clock and counted on ours, so that a skew between them causes no storm of minting.
        granted = expiry - (token_time(text, "iat") or now)
        return Token(text, uid, expiry, now + max(granted, SHORTEST_TOKEN) / 2)

    def _kubeconfig(self, current: bytes) -> bytes:
        """An agent exits when these bytes change, so any that mean the same are kept."""
        return current if current == self._rendered or _meaning(current) == _meaning(self._rendered) else self._rendered

    @cached_property
    def _rendered(self) -> bytes:
        return yaml.dump(kubeconfig.render(self._endpoint, TOKEN_FILE), Dumper=yaml.CSafeDumper).encode()


def _meaning(text: bytes) -> object:
    try:
        return kubeconfig.choose(text) if text else None
    except kubeconfig.KubeconfigError:
        return None
