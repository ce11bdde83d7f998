"""An object as a person wrote it, checked as far as the API server would have before we saw it."""

import base64
from typing import Self

from pydantic import model_validator

from klusterlet.api.kinds import SECRET
from klusterlet.api.schema import Model
from klusterlet.api.spec import Spec


class Metadata(Model):
    name: str
    namespace: str = ""
    uid: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class Manifest(Model):
    """A Klusterlet, a Secret or a ConfigMap."""

    kind: str
    metadata: Metadata
    spec: Spec | None = None
    type: str = ""
    data: dict[str, str] = {}
    string_data: dict[str, str] = {}

    @model_validator(mode="after")
    def _has_base64(self) -> Self:
        try:
            for value in self.data.values() if self.kind == SECRET.name else ():
                base64.b64decode(value)
        except ValueError:
            raise ValueError(f"the data of the Secret {self.metadata.name} is not base64") from None
        return self
