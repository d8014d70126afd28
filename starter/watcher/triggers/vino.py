"""Vinos, and the DaemonSets and ConfigMaps that they depend on."""

from starter.watcher.trigger import Related, Trigger
from wherry.contracts.base import CHANGED_SIGNAL
from wherry.contracts.vino import DEPLOY_VINO, VinoRequest
from wherry.kube.watch import Selection
from wherry.resources.conditions import find_condition
from wherry.resources.external import CONFIG_MAP
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import Object, dig, finalizers, is_deleting
from wherry.resources.vino import DAEMON_SET, VINO, VINO_FINALIZER


def _key(obj: Object) -> tuple[str, str]:
    return obj["metadata"]["namespace"], obj["metadata"]["name"]


def _needs_run(vino: Object) -> bool:
    held = VINO_FINALIZER in finalizers(vino)
    if is_deleting(vino):
        return held
    # Not the condition's generation: upstream writes that too, and its objects need adopting.
    current = dig(vino, "status", "observedGeneration") == vino["metadata"]["generation"]
    return not (held and current and find_condition(vino, "Ready").get("status") == "True")


def _its_config_map(config_map: Object, vino: Object) -> bool:
    ref = dig(vino, "spec", "daemonSetOptions", "namespacedName", default={})
    template = ref.get("namespace") or vino["metadata"]["namespace"], ref.get("name")
    return _key(config_map) in (_key(vino), template)


def _its_daemon_set(daemon_set: Object, vino: Object) -> bool:
    from_last_revision = daemon_set["metadata"]["name"] == "-".join(_key(vino))
    return _key(daemon_set) == _key(vino) or from_last_revision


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
    ),
)
