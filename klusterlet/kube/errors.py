"""Everything that a request can fail with. Callers tell failures apart by type; the text is for people.

A message is the same for the same fault, and holds no credential, so it can go in a status.
"""


class KubeError(Exception):
    """A request failed. `detail` is for the log: it may differ each time."""

    def __init__(self, message: str, *, detail: str = "", retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.detail = detail
        self.retry_after = retry_after

    @property
    def reason(self) -> str:
        return type(self).__name__


class Unreachable(KubeError):
    """Refused, silent or unresolvable."""

    reason = "Unreachable"


class Dropped(Unreachable):
    """The connection broke, as an idle one does when the server restarts. Worth one more try."""


class TLSError(KubeError):
    pass


class ProxyError(KubeError):
    pass


class Unauthorized(KubeError):
    pass


class Forbidden(KubeError):
    pass


class Throttled(KubeError):
    pass


class ServerError(KubeError):
    """A 5xx, a redirect, or a reply that is oversized or is not Kubernetes."""


class NotFound(KubeError):
    """The object, or its namespace, does not exist."""


class NotServed(NotFound):
    """The path means nothing to the server: a missing CRD, or a wrong address."""

    reason = "ServerError"


class Conflict(KubeError):
    """The object exists already, or has changed since it was read."""


class Expired(KubeError):
    """A list or watch is too old to continue."""

    reason = "ServerError"


class Invalid(KubeError):
    """The server will not take this object."""

    reason = "ServerError"
