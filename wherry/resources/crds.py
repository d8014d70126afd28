"""CustomResourceDefinitions, generated from the models."""

from pydantic import BaseModel

from wherry.resources.kind import Column, Kind, Schema
from wherry.resources.objects import Object
from wherry.resources.registry import all_kinds

_AGE = Column("Age", ".metadata.creationTimestamp", "date")
# Defaults stay in the models: stored ones would make objects differ from their manifests.
_KEPT = {
    "type", "description", "enum", "format", "pattern", "required",
    "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems",
}  # fmt: skip
_ANYTHING = "x-kubernetes-preserve-unknown-fields"
_SCALE = {
    "specReplicasPath": ".spec.replicas",
    "statusReplicasPath": ".status.replicas",
    "labelSelectorPath": ".status.selector",
}


def all_crds() -> list[Object]:
    ordered = sorted(all_kinds(), key=lambda kind: kind.resource)
    return [_crd(kind, kind.schema) for kind in ordered if kind.schema]


def _crd(kind: Kind, schema: Schema) -> Object:
    names: Object = {"kind": kind.kind, "plural": kind.plural, "singular": kind.kind.lower()}
    if schema.short_names:
        names["shortNames"] = list(schema.short_names)
    spec = _schema(schema.spec)
    root: Object = {
        "type": "object",
        "properties": {"spec": spec, "status": _schema(schema.status)},
    }
    if "required" in spec:
        root["required"] = ["spec"]
    version = {
        "name": kind.api_version.rpartition("/")[2],
        "served": True,
        "storage": True,
        "subresources": {"status": {}} | ({"scale": _SCALE} if schema.scalable else {}),
        "additionalPrinterColumns": [
            {"name": col.name, "type": col.type, "jsonPath": col.path, "priority": int(col.wide)}
            for col in (*schema.columns, _AGE)
        ],
        "schema": {"openAPIV3Schema": root},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": kind.resource},
        "spec": {
            "group": kind.group,
            "names": names,
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "versions": [version],
        },
    }


def _schema(model: type[BaseModel]) -> Object:
    document = model.model_json_schema()
    return _structural(document, document.get("$defs", {}))


def _structural(node: Object, definitions: Object) -> Object:
    """Rewrite JSON Schema into the subset that Kubernetes calls structural."""
    own = {key: value for key, value in node.items() if key in _KEPT}
    if "$ref" in node:
        return _structural(definitions[node["$ref"].rpartition("/")[2]], definitions) | own
    if "anyOf" in node:
        options = [option for option in node["anyOf"] if option.get("type") != "null"]
        if len(options) == 1:
            return _structural(options[0], definitions) | own
        if {option.get("type") for option in options} == {"integer", "string"}:
            return own | {"x-kubernetes-int-or-string": True}
        return own | {_ANYTHING: True}
    if "const" in node:
        own["enum"] = [node["const"]]
    if "exclusiveMinimum" in node:
        own |= {"minimum": node["exclusiveMinimum"], "exclusiveMinimum": True}
    if "items" in node:
        own["items"] = _structural(node["items"], definitions)
    if "properties" in node:
        own["properties"] = {
            name: _structural(child, definitions) for name, child in node["properties"].items()
        }
    extra = next(iter(node.get("patternProperties", {}).values()), node.get("additionalProperties"))
    if isinstance(extra, dict):
        own["additionalProperties"] = _structural(extra, definitions)
    elif extra or "type" not in node:
        own[_ANYTHING] = True
    return own
