"""The controller's metrics. The client and the queue have their own."""

from collections.abc import Iterator

from prometheus_client import REGISTRY, Counter, Gauge, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from klusterlet.api.status import CONNECTED, Verdict

CONTROLLER = "klusterlet"

PASSES = Counter("controller_runtime_reconcile", "Passes, by result.", ["controller", "result"])
ERRORS = Counter("controller_runtime_reconcile_errors", "Passes that failed.", ["controller"]).labels(CONTROLLER)
PASS_TIME = Histogram("controller_runtime_reconcile_time_seconds", "Time of passes.", ["controller"]).labels(CONTROLLER)
ACTIVE = Gauge("controller_runtime_active_workers", "Passes under way.", ["controller"]).labels(CONTROLLER)
LEADING = Gauge("leader_election_master_status", "1 while this process acts, 0 while it stands by.", ["name"])


class _Fleet(Collector):
    """Series for each Klusterlet, made when they are scraped, so that none outlives what it is about."""

    def __init__(self) -> None:
        self._conditions: dict[str, tuple[tuple[str, str, str], ...]] = {}
        self._expiries: dict[str, dict[str, float]] = {}

    def set(self, name: str, verdicts: dict[str, Verdict], expiries: dict[str, float]) -> None:
        self._conditions[name] = tuple((kind, verdict.status, verdict.reason) for kind, verdict in verdicts.items())
        self._expiries[name] = expiries

    def forget(self, name: str) -> None:
        self._conditions.pop(name, None)
        self._expiries.pop(name, None)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        def family(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"klusterlet_{name}", meaning, labels=["klusterlet", *labels])

        conditions = family("condition", "1 for each condition as it is now.", "type", "status", "reason")
        connected = family("managed_cluster_connected", "Whether a hosted Klusterlet's cluster answers.")
        expiry = family("credential_expiry_timestamp_seconds", "When the credential in a Secret ends.", "credential")
        for name, found in self._conditions.copy().items():  # a scrape runs in a thread
            for kind, status, reason in found:
                conditions.add_metric([name, kind, status, reason], 1)
                if kind == CONNECTED:
                    connected.add_metric([name], status == "True")
            for secret, time in self._expiries.get(name, {}).items():
                expiry.add_metric([name, secret], time)
        yield from (conditions, connected, expiry)


FLEET = _Fleet()
REGISTRY.register(FLEET)
for _result in ("success", "error", "requeue_after"):
    PASSES.labels(CONTROLLER, _result)
