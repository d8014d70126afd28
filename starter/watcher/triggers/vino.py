"""Vinos, and the objects that they depend on."""

from collections.abc import Hashable

from starter.watcher.trigger import Related, Trigger, spec_version
from wherry.contracts.base import CHANGED_SIGNAL
from wherry.contracts.vino import DEPLOY_VINO, VinoRequest
from wherry.kube.watch import Selection
from wherry.resources.conditions import find_condition
from wherry.resources.external import CONFIG_MAP, NODE
from wherry.resources.ippools import IP_POOL
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import Object, annotations, dig, finalizers, is_deleting, labels
from wherry.resources.vino import (
    BARE_METAL_HOST,
    CR_NAME_LABEL,
    CR_NAMESPACE_LABEL,
    DAEMON_SET,
    HOLDER_ANNOTATION,
    HOSTS_FINALIZER,
    VALUES_ANNOTATION,
    VINO,
    VINO_FINALIZER,
)
from wherry.vino.template import DEFAULT_TEMPLATE


def _key(obj: Object) -> tuple[str, str]:
    return obj["metadata"]["namespace"], obj["metadata"]["name"]


def _has_hosts(vino: Object) -> bool:
    return HOSTS_FINALIZER in finalizers(vino)


def _needs_run(vino: Object) -> bool:
    held = VINO_FINALIZER in finalizers(vino)
    if is_deleting(vino):
        return held or _has_hosts(vino)
    # Not the condition's generation: upstream writes that too, and its objects need adopting.
    current = dig(vino, "status", "observedGeneration") == vino["metadata"]["generation"]
    return not (held and current and find_condition(vino, "Ready").get("status") == "True")


def _its_config_map(config_map: Object, vino: Object) -> bool:
    ref = dig(vino, "spec", "daemonSetOptions", "namespacedName", default={})
    template = ref.get("namespace") or vino["metadata"]["namespace"], ref.get("name")
    is_default = not ref and _has_hosts(vino) and _key(config_map)[1] == DEFAULT_TEMPLATE
    return is_default or _key(config_map) in (_key(vino), template)


def _its_daemon_set(daemon_set: Object, vino: Object) -> bool:
    from_last_revision = daemon_set["metadata"]["name"] == "-".join(_key(vino))
    return _key(daemon_set) == _key(vino) or from_last_revision


def _its_node(node: Object, vino: Object) -> bool:
    wanted = dig(vino, "spec", "nodeSelector", "matchLabels", default={})
    held = annotations(node).get(HOLDER_ANNOTATION, "").endswith(" " + "/".join(_key(vino)))
    return _has_hosts(vino) and (held or wanted.items() <= labels(node).items())


def _its_pool(pool: Object, vino: Object) -> bool:
    usage = dig(vino, "status", "pools", default=[])
    return any(one["name"] == pool["metadata"]["name"] for one in usage)


def _its_host(host: Object, vino: Object) -> bool:
    return (labels(host).get(CR_NAMESPACE_LABEL), labels(host).get(CR_NAME_LABEL)) == _key(vino)


def _node_version(node: Object) -> Hashable:
    ours = (annotations(node).get(key) for key in (HOLDER_ANNOTATION, VALUES_ANNOTATION))
    return frozenset(labels(node).items()), *ours


VINOS = Trigger(
    VINO,
    "vino",
    DEPLOY_VINO,
    request=lambda obj: VinoRequest(
        owner=ObjectRef.of(obj), namespace=_key(obj)[0], name=_key(obj)[1]
    ),
    summary=lambda obj: f"Deploy libvirt for {ObjectRef.of(obj)}",
    needs_run=_needs_run,
    signal=CHANGED_SIGNAL,
    # By name and not by label: a template, or a stranger in our way, carries none of ours.
    related=(
        Related(Selection(CONFIG_MAP, metadata_only=True), _its_config_map),
        Related(Selection(DAEMON_SET, metadata_only=True), _its_daemon_set),
        Related(Selection(NODE, metadata_only=True), _its_node, _node_version),
        Related(Selection(IP_POOL, metadata_only=True), _its_pool, spec_version),
        Related(Selection(BARE_METAL_HOST, metadata_only=True), _its_host, spec_version),
    ),
)
