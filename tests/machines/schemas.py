"""Turning Proxmox's and Nutanix's own API descriptions into JSON Schema."""

import json
import re

import yaml
from jsonschema import Draft7Validator

from tests.support.needs import need_upstream


def violations(schema, value):
    errors = Draft7Validator(schema).iter_errors(value)
    return [f"{error.json_path}: {error.message}" for error in errors]


def _match(templates, path):
    fitting = [
        t for t in templates if re.fullmatch(re.sub(r"\\{.*?\\}", "[^/]+", re.escape(t)), path)
    ]
    return min(fitting, key=lambda template: template.count("{"), default=None)


class ProxmoxApi:
    def __init__(self, version):
        path = need_upstream(f"machines/proxmox/api/pve-{version}-schema.json")
        self._paths = json.loads(path.read_text())

    def covers(self, path):
        """The copy of the schemas leaves some paths out, and release 8 pulls no images."""
        left_out = re.search("cluster/replication|/lxc", path)
        pulls = any(one.endswith("/oci-registry-pull") for one in self._paths)
        return not left_out and (pulls or not path.endswith("/oci-registry-pull"))

    def check(self, method, path, params, data):
        # A volume's id holds a slash.
        path = re.sub(r"(/content/[^/]+)/", r"\1%2F", path)
        template = _match(self._paths, f"/{path}")
        call = self._paths[template][method]
        segments = zip(template[1:].split("/"), path.split("/"), strict=True)
        given = params | {name[1:-1]: value for name, value in segments if name[0] == "{"}
        asked = self._schema(call["parameters"] | {"type": "object"}, form=True)
        return violations(asked, given) + violations(self._schema(call["returns"]), data)

    def _schema(self, node, form=False):
        kind = node.get("type")
        schema = {"enum": node["enum"]} if node.get("enum") else {}
        if form and kind in ("integer", "boolean"):
            return {"pattern": r"^\d+$" if kind == "integer" else "^[01]$"}
        if kind in ("integer", "boolean"):
            # Perl does not keep numbers and strings apart.
            return {"type": ["integer", "string"], "pattern": r"^\d+$"}
        if kind in ("string", "array", "object", "null", "number"):
            schema["type"] = kind
        if "items" in node:
            schema["items"] = self._schema(node["items"])
        fields = node.get("properties", {})
        schema["patternProperties"] = {
            "^" + name.replace("[n]", r"\d+") + "$": self._schema(field, form)
            for name, field in fields.items()
        }
        schema["required"] = [name for name, field in fields.items() if not field.get("optional")]
        return schema | ({"additionalProperties": False} if form else {})


class NutanixApi:
    def __init__(self):
        self._paths, self._schemas = {}, {}
        for name in ("vmm", "clustermgmt"):
            path = need_upstream(f"machines/nutanix/openapi/swagger-{name}-v4.0-all.yaml")
            document = yaml.load(path.read_text(), yaml.CSafeLoader)
            self._paths |= document["paths"]
            self._schemas |= document["components"]["schemas"]

    def operation(self, method, path):
        template = _match(self._paths, f"/{path}")
        return self._paths[template][method.lower()] if template else None

    def check(self, name, value):
        return violations(self._schema({"$ref": name}), value)

    def fields(self, name):
        """Each with its own, of whichever type it may have."""

        def of(schema):
            found = {name: of(one) for name, one in schema.get("properties", {}).items()}
            inner = [*schema.get("anyOf", []), *schema.get("allOf", [])[:1], schema.get("items")]
            for part in filter(None, inner):
                found |= of(part)
            return found

        return of(self._schema({"$ref": name}))

    def _schema(self, node):
        """Its allOf means inheritance, which with additionalProperties JSON Schema cannot say."""
        if "$ref" in node:
            return self._schema(self._schemas[node["$ref"].rpartition("/")[2]])
        if "oneOf" in node:
            options = [
                {"allOf": [self._schema(option), self._tag(option)]} for option in node["oneOf"]
            ]
            return {"anyOf": options, "required": node.get("required", [])}
        kept = (
            "type",
            "enum",
            "pattern",
            "minimum",
            "maximum",
            "maxLength",
            "maxItems",
            "required",
        )
        schema = {key: node[key] for key in kept if key in node}
        if "items" in node:
            schema["items"] = self._schema(node["items"])
        fields = {name: self._schema(one) for name, one in node.get("properties", {}).items()}
        for parent in node.get("allOf", []):
            fields |= self._schema(parent).get("properties", {})
        if fields:
            fields |= {"$objectType": {}, "$reserved": {}}
            schema |= {"properties": fields, "additionalProperties": False}
        return schema

    def _tag(self, option):
        name = re.sub(r"\.(v\d)\.\d", r".\1", option.get("$ref", "").rpartition("/")[2])
        return {"properties": {"$objectType": {"const": name}}} if name else {}


def proxmox_violations(exchanges):
    """Against the schemas of both releases, for one exchange of each shape."""
    samples = {(e["method"], e["path"], *e["params"]): e for e in exchanges}.values()
    return [
        (exchange["path"], bad)
        for api in (ProxmoxApi("8"), ProxmoxApi("9.1"))
        for exchange in samples
        if api.covers(exchange["path"]) and (bad := api.check(**exchange))
    ]
