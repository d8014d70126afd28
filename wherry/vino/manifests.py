"""The ConfigMap and the DaemonSet that a spec calls for."""

import copy

import yaml

from wherry.resources.objects import Object, dig
from wherry.resources.vino import VinoSpec
from wherry.util.names import digest, dns_label
from wherry.vino.template import UPSTREAM_IMAGE

SPEC_KEY = "vino-spec"
"""Names the ConfigMap's key and the volume alike."""
REMOVING_ANNOTATION = "wherry.dev/removing"
"""On the ConfigMap of a program's hosts: a deploy that is still open must not make them again."""

_SPEC_HASH = "wherry.dev/spec-hash"
_RESTARTED = "kubectl.kubernetes.io/restartedAt"
_CONTAINER_OF = {
    "libvirtImage": "libvirt",
    "sushyImage": "sushy",
    "vinoBuilderImage": "vino-builder",
    "nodeAnnotatorImage": "labeler",
}
_WITHOUT_EFFECT = (
    "bmcCredentials",
    "configuration.redfishCredentialSecret",
    "networks",
    "nodeLabelKeysToCopy",
    "nodes",
    "pxeBootImageHost",
    "pxeBootImageHostPort",
)


def spec_text(spec: VinoSpec) -> str:
    passed_on = spec.model_dump(
        mode="json", exclude_defaults=True, exclude={"ready_timeout_seconds"}
    )
    return yaml.safe_dump(passed_on)


def holds_spec(config_map: Object, spec: VinoSpec) -> bool:
    return bool(dig(config_map, "data", SPEC_KEY) == spec_text(spec))


def daemon_set(template: Object, name: str, spec: VinoSpec, live: Object | None) -> Object:
    """The DaemonSet of a Vino without hosts, whose pods find the spec in a file."""
    selector = {"vino-id": name if len(name) <= 63 else dns_label(name)}
    # A subPath mount is never refreshed, so a new spec needs new pods.
    made = from_template(template, spec, live, selector, digest(spec_text(spec)))
    volume = {"name": SPEC_KEY, "configMap": {"name": name}}
    _add(made["spec"]["template"]["spec"], "volumes", volume)
    mount = {"name": SPEC_KEY, "mountPath": "/vino/spec", "subPath": SPEC_KEY, "readOnly": True}
    for container in containers(made):
        _add(container, "volumeMounts", mount)
    return made


def from_template(
    template: Object, spec: VinoSpec, live: Object | None, selector: dict[str, str], inputs: str
) -> Object:
    """The labels, annotations and spec to replace `live` with. New `inputs` make new pods."""
    made = copy.deepcopy(template["spec"])
    metadata, pod = made["template"].setdefault("metadata", {}), made["template"]["spec"]
    _select(made, selector, live)
    pod["nodeSelector"] = spec.node_selector.match_labels

    notes = metadata.setdefault("annotations", {})
    notes[_SPEC_HASH] = inputs
    if restarted := dig(live, "spec", "template", "metadata", "annotations", _RESTARTED):
        notes[_RESTARTED] = restarted

    images = {_CONTAINER_OF[field]: image for field, image in _images(spec).items()}
    for container in pod["containers"]:
        if container["name"] in images:
            container["image"] = images[container["name"]]
    kept = {key: dig(template, "metadata", key, default={}) for key in ("labels", "annotations")}
    return {"metadata": kept, "spec": made}


def overwrite(obj: Object, made: Object) -> None:
    for key in ("labels", "annotations"):
        obj["metadata"][key] = made["metadata"][key] | dig(obj, "metadata", key, default={})
    # All of it, unlike a server-side apply, which would keep what someone else has added.
    obj["spec"] = made["spec"]


def _select(made: Object, wanted: dict[str, str], live: Object | None) -> None:
    labels = made["template"]["metadata"].setdefault("labels", {})
    matched = made.setdefault("selector", {}).setdefault("matchLabels", {})
    matched.update(wanted)
    labels.update(matched)
    if live:
        # A selector cannot change, and a new DaemonSet would restart libvirt everywhere at once.
        made["selector"] = selector = live["spec"]["selector"]
        keys = [rule["key"] for rule in selector.get("matchExpressions", [])]
        old = live["spec"]["template"]["metadata"]["labels"]
        labels.update({key: old[key] for key in keys if key in old})
        labels.update(selector.get("matchLabels", {}))


def _add(parent: Object, field: str, item: Object) -> None:
    items = parent.setdefault(field, [])
    if all(other["name"] != item["name"] for other in items):
        items.append(item)


def _images(spec: VinoSpec) -> dict[str, str]:
    options = spec.daemon_set_options.wire()
    return {field: options[field] for field in _CONTAINER_OF if options.get(field)}


def containers(daemon_set: Object) -> list[Object]:
    return list(daemon_set["spec"]["template"]["spec"]["containers"])


def unused_images(spec: VinoSpec, daemon_set: Object) -> list[str]:
    names = {container["name"] for container in containers(daemon_set)}
    return [f"daemonSetOptions.{f}" for f in _images(spec) if _CONTAINER_OF[f] not in names]


def ignored_fields(spec: VinoSpec, daemon_set: Object) -> list[str]:
    given = spec.wire()
    without_effect = [path for path in _WITHOUT_EFFECT if dig(given, *path.split("."))]
    return sorted(without_effect + unused_images(spec, daemon_set))


def image_warning(daemon_set: Object) -> str | None:
    used = {str(container.get("image")).partition(":")[0] for container in containers(daemon_set)}
    if UPSTREAM_IMAGE not in used:
        return None
    return (
        f"{UPSTREAM_IMAGE} comes from a personal account and runs as root on each node; "
        "name an image that you trust in daemonSetOptions.libvirtImage or WHERRY_VINO_IMAGE"
    )
