"""The base of the API models, and their translation into the structural schemas that a CRD takes."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from klusterlet.api.kinds import Obj

Int32 = Annotated[int, Field(json_schema_extra={"format": "int32"})]
Int64 = Annotated[int, Field(json_schema_extra={"format": "int64"})]
Timestamp = Annotated[str, Field(json_schema_extra={"format": "date-time"})]
# Required by the CRD, though the model can do without it: the API server fills it in, or Go reads it as empty.
REQUIRED = Field(json_schema_extra={"x-required": True})


def list_map(key: str) -> Any:
    return Field(json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]})


class Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True, use_attribute_docstrings=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_is_unset(cls, fields: Any) -> Any:
        """Go cannot tell an empty field from an absent one, so neither do we."""
        return {k: v for k, v in fields.items() if v not in (None, "")} if isinstance(fields, dict) else fields

    def dump(self) -> Obj:
        """As the API server would store it."""
        return self.model_dump(by_alias=True, exclude_defaults=True)


def first_fault(error: ValidationError) -> str:
    """The field and what is wrong with it, never its value, which may be a credential."""
    fault = error.errors(include_input=False)[0]
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
    return f"{field.removeprefix('.')}: {fault['msg'].removeprefix('Value error, ')}".removeprefix(": ")


def structural(model: type[BaseModel], *, described: bool) -> Obj:
    """The model's schema with no references, titles or nulls, which Kubernetes does not take."""
    root = model.model_json_schema()
    definitions = root.pop("$defs", {})
    dropped = {"title"} if described else {"title", "description"}

    def plain(node: Obj) -> Obj:
        node = dict(node)
        if {"type": "null"} in node.get("anyOf", ()):
            node = node.pop("anyOf")[0] | node
        if "$ref" in node:
            node = definitions[node.pop("$ref").rpartition("/")[2]] | node
        node = {k: v for k, v in node.items() if k not in dropped and (k != "default" or v)}
        for nested in ("items", "additionalProperties"):
            if nested in node:
                node[nested] = plain(node[nested])
        if fields := {name: plain(field) for name, field in node.pop("properties", {}).items()}:
            marked = [name for name, field in fields.items() if field.pop("x-required", False)]
            required = sorted([*node.pop("required", []), *marked])
            node |= {"properties": fields} | ({"required": required} if required else {})
        return node

    schema = plain(root)
    standard = {"apiVersion": {"type": "string"}, "kind": {"type": "string"}, "metadata": {"type": "object"}}
    return schema | {"properties": standard | schema["properties"]}
