"""The DaemonSet to start from: the built-in one, or a user's."""

import json

import yaml
from pydantic import Field, ValidationError

from wherry.errors import Permanent, explain
from wherry.kube.client import Kube
from wherry.kube.secrets import check_reference
from wherry.resources.external import CONFIG_MAP
from wherry.resources.models import Model
from wherry.resources.objects import Object, dig
from wherry.resources.vino import NamespacedName
from wherry.settings import EnvSettings, Settings

UPSTREAM_IMAGE = "quay.io/teoyaomiqui/libvirt"
DEFAULT_TEMPLATE = "vino-daemonset-template"
"""The ConfigMap in the runtime namespace that a Vino with hosts uses unless it names another."""

_HOST_PATHS: dict[str, Object] = {
    "libmodules": {"mountPath": "/lib/modules", "readOnly": True},
    "var-lib-libvirt": {"mountPath": "/var/lib/libvirt", "mountPropagation": "Bidirectional"},
    "var-lib-libvirt-images": {"mountPath": "/var/lib/libvirt/images"},
    "run": {"mountPath": "/run"},
    "dev": {"mountPath": "/dev"},
    "cgroup": {"mountPath": "/sys/fs/cgroup"},
    "logs": {"mountPath": "/var/log/libvirt"},
}


class VinoSettings(EnvSettings):
    vino_image: str = UPSTREAM_IMAGE
    vino_namespace: str = "vino-system"


# The shape of the parts that we edit. The API server checks the rest.
class _Named(Model):
    name: str


class _Container(_Named):
    volume_mounts: list[_Named] = []
    env: list[_Named] = []


class _Metadata(Model):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class _PodSpec(Model):
    containers: list[_Container] = Field(min_length=1)
    volumes: list[_Named] = []


class _Pod(Model):
    metadata: _Metadata = _Metadata()
    spec: _PodSpec


class _Selector(Model):
    match_labels: dict[str, str] = {}


class _DaemonSetSpec(Model):
    selector: _Selector = _Selector()
    template: _Pod


class _DaemonSet(Model):
    metadata: _Metadata = _Metadata()
    spec: _DaemonSetSpec


def built_in(image: str) -> Object:
    container = {
        "name": "libvirt",
        "image": image,
        "command": ["/tmp/libvirt.sh"],
        "securityContext": {"privileged": True, "runAsUser": 0},
        "volumeMounts": [{"name": name, **mount} for name, mount in _HOST_PATHS.items()],
    }
    pod = {
        "hostNetwork": True,
        "hostPID": True,
        "hostIPC": True,
        "containers": [container],
        "volumes": [
            {"name": name, "hostPath": {"path": mount["mountPath"]}}
            for name, mount in _HOST_PATHS.items()
        ],
    }
    return {"spec": {"template": {"spec": pod}}}


async def load(kube: Kube, settings: Settings, ref: NamespacedName, referrer: str) -> Object:
    if not ref.name:
        if ref.namespace:
            message = "daemonSetOptions.namespacedName has a namespace but no name"
            raise Permanent("InvalidSpec", message)
        return built_in(VinoSettings().vino_image)
    namespace = ref.namespace or referrer
    origin = f"template ConfigMap {namespace}/{ref.name}"
    check_reference(settings, origin, namespace, referrer)
    found = await kube.get(CONFIG_MAP, namespace, ref.name)
    if found is None:
        raise Permanent("TemplateNotFound", f"{origin} does not exist; create it")
    if (text := dig(found, "data", "template")) is None:
        raise Permanent("BadTemplate", f"{origin} has no key 'template'; put a DaemonSet there")
    return parse_template(text, origin)


def parse_template(text: str, origin: str) -> Object:
    def bad(problem: str) -> Permanent:
        return Permanent("BadTemplate", f"{origin} {problem}")

    try:
        documents = [document for document in yaml.safe_load_all(text) if document is not None]
        # Through JSON, so that no two parts share an anchor's value when we edit one.
        documents = json.loads(json.dumps(documents, default=str), object_hook=_without_nulls)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise bad(f"is not valid YAML: line {line}: {error.problem}") from None
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        raise bad(f"is not valid YAML: {str(error).splitlines()[0]}") from None
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise bad("must hold exactly one DaemonSet")
    template: Object = documents[0]
    if template.get("kind", "DaemonSet") != "DaemonSet":
        raise bad(f"holds a {template['kind']}, not a DaemonSet")
    try:
        _DaemonSet.model_validate(template, by_name=False, by_alias=True)
    except ValidationError as error:
        raise bad(f"is not a valid DaemonSet: {explain(error)}") from None
    return template


def _without_nulls(mapping: Object) -> Object:
    return {name: value for name, value in mapping.items() if value is not None}
