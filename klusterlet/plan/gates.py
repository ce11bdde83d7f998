"""Feature gates."""

from collections.abc import Mapping, Sequence

from klusterlet.api.spec import FeatureGate

REGISTRATION_GATES = {
    "ClusterClaim": True,
    "AddonManagement": True,
    "ClusterProperty": False,
    "V1beta1CSRAPICompatibility": False,
    "MultipleHubs": False,
    "NetworkPolicies": False,
}
WORK_GATES = {"ExecutorValidatingCaches": False, "RawFeedbackJsonString": False}
_OPERATORS_OWN = {"NetworkPolicies"}  # an agent exits on a gate that it does not know


class Gates:
    def __init__(self, defaults: Mapping[str, bool], listed: Sequence[FeatureGate]) -> None:
        self._defaults = defaults
        self._chosen: dict[str, bool] = {}
        for gate in listed:
            self._chosen.setdefault(gate.feature, gate.mode == "Enable")

    def __getitem__(self, name: str) -> bool:
        return self._chosen.get(name, self._defaults[name])

    @property
    def unknown(self) -> list[str]:
        return [name for name in self._chosen if name not in self._defaults]

    @property
    def changed(self) -> list[str]:
        """As the agents' `--feature-gates` takes them."""
        return [
            f"{name}={str(on).lower()}"
            for name, on in self._chosen.items()
            if on != self._defaults.get(name, on) and name not in _OPERATORS_OWN
        ]
