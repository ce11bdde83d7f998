"""What an object should become, given what it is. No I/O."""

import re
from typing import Any

import orjson

from klusterlet.api import names
from klusterlet.api.kinds import CRD, DEPLOYMENT, NETWORK_POLICY, SECRET, Obj, annotations_of, labels_of
from klusterlet.kube.merge import Shape, merge, shape
from klusterlet.plan.items import WORKLOAD_ANNOTATION, Item
from klusterlet.plan.managed import AGGREGATE_LABEL

# These never leave an object that has them, so they need no record. Most objects then need no annotation at all.
_FIXED = {names.OWNER_LABEL, names.NAMESPACE_LABEL, names.COPY_LABEL, names.CRD_VERSION, names.PROXY_REVISION}
_FIXED |= {"app", AGGREGATE_LABEL, WORKLOAD_ANNOTATION, "api-approved.kubernetes.io"}
_GO_OPERATORS_MARK = "operator.openshift.io/spec-hash"


def desired(item: Item, live: Obj | None, *, overwrite: bool = False) -> Obj:
    """`live` with the item laid over it; equal to `live` if nothing needs writing.

    With `overwrite`, a Deployment keeps nothing that others put in its spec.
    """
    kind = item.key.kind
    if live is None:
        return _recorded(item)
    if kind is CRD:
        return _crd(item.obj, live)
    if item.shared and labels_of(live).get(names.OWNER_LABEL) not in (None, labels_of(item.obj).get(names.OWNER_LABEL)):
        return _merged(live, _as_second_user(item), {})
    record = _record_of(live)
    written = merge(record, {"metadata": {"annotations": {names.OWNED_FIELDS: {}, _GO_OPERATORS_MARK: {}}}}, {})
    result = _merged(live, _recorded(item), written)
    # Without a record of ours, all of the spec is taken to be the last operator's.
    adopted = "spec" not in record or _GO_OPERATORS_MARK in annotations_of(live)
    if kind is NETWORK_POLICY or (kind is DEPLOYMENT and (overwrite or adopted)):
        result["spec"] = item.obj["spec"]
    return result


def must_replace(item: Item, live: Obj) -> bool:
    """Whether a field that cannot be changed is wrong."""

    def differs(*fields: str) -> bool:
        return any(item.obj[field] != live.get(field, {}) for field in fields if field in item.obj)

    if item.key.kind is DEPLOYMENT:
        return bool(item.obj["spec"]["selector"] != live["spec"]["selector"])
    frozen = ("data", "binaryData") if live.get("immutable") else ()
    return differs("roleRef", *frozen) or (item.key.kind is SECRET and differs("type"))


def _merged(live: Obj, wanted: Obj, written: Shape) -> Obj:
    return dict(merge(live, wanted, written))


def _recorded(item: Item) -> Obj:
    """The object with an annotation that names the fields which we may later need to take away again."""
    meta = item.obj["metadata"]
    parts: Obj = {part: {k: {} for k in meta.get(part, ()) if k not in _FIXED} for part in ("labels", "annotations")}
    record: Obj = {"metadata": kept} if (kept := {part: keys for part, keys in parts.items() if keys}) else {}
    if item.key.kind is DEPLOYMENT:
        record["spec"] = shape(item.obj["spec"])
    if not record:
        return item.obj
    note = {names.OWNED_FIELDS: orjson.dumps(record, option=orjson.OPT_SORT_KEYS).decode()}
    return item.obj | {"metadata": meta | {"annotations": meta.get("annotations", {}) | note}}


def _record_of(live: Obj) -> Shape:
    try:
        record = orjson.loads(annotations_of(live).get(names.OWNED_FIELDS, "{}"))
    except orjson.JSONDecodeError:
        return {}
    return record if _is_shape(record) else {}


def _is_shape(value: Any, depth: int = 16) -> bool:
    return isinstance(value, dict) and depth > 0 and all(_is_shape(part, depth - 1) for part in value.values())


def _as_second_user(item: Item) -> Obj:
    """Only what every user of a shared object agrees on, so that they never fight."""
    meta = {k: v for k, v in item.obj["metadata"].items() if k not in ("labels", "annotations")}
    return {k: v for k, v in item.obj.items() if k != "spec"} | {"metadata": meta}


def _crd(wanted: Obj, live: Obj) -> Obj:
    """Nothing is ever taken out of a CRD, nor its storage version moved: others' data depends on both."""
    if _release(annotations_of(live).get(names.CRD_VERSION, "")) > _release(names.OCM_RELEASE):
        return live
    storage = {version["name"]: version["storage"] for version in live["spec"]["versions"]}
    versions = [version | {"storage": storage.get(version["name"], False)} for version in wanted["spec"]["versions"]]
    return _merged(live, wanted | {"spec": wanted["spec"] | {"versions": versions}}, {})


def _release(text: str) -> tuple[int, ...]:
    match = re.match(r"\s*v?(\d{1,9})\.(\d{1,9})(?:\.(\d{1,9}))?", text)
    return tuple(int(part or 0) for part in match.groups()) if match else ()
