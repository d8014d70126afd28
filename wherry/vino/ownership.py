"""Which ConfigMap and DaemonSet a Vino may change or delete. A name alone proves nothing."""

from wherry.contracts.vino import VinoTarget
from wherry.errors import Permanent
from wherry.kube.client import Kube
from wherry.resources.objects import OWNER_LABEL, Object, dig, labels
from wherry.resources.vino import CR_NAME_LABEL, DAEMON_SET
from wherry.vino.manifests import SPEC_KEY

_NO_RESOURCE = "vino-workflow"
"""The owner of what is deployed without a Vino object."""


def _mark(target: VinoTarget) -> str:
    return target.owner.uid if target.owner else _NO_RESOURCE


def _owners(obj: Object) -> list[str]:
    return [owner["uid"] for owner in obj["metadata"].get("ownerReferences") or []]


def is_ours(obj: Object, target: VinoTarget) -> bool:
    """Marked as this Vino's, or left for it by upstream or by a restore from backup."""
    mark = labels(obj).get(OWNER_LABEL)
    if _mark(target) in (mark, *_owners(obj)):
        return True
    unclaimed = not _owners(obj) and mark != _NO_RESOURCE
    return target.owner is not None and unclaimed and _made_for_a_vino(obj)


def was_orphaned(obj: Object, target: VinoTarget) -> bool:
    """Whether `kubectl delete --cascade=orphan` has cut it loose."""
    return target.owner is not None and OWNER_LABEL in labels(obj) and not _owners(obj)


def _made_for_a_vino(obj: Object) -> bool:
    # Upstream marks nothing, so its objects are known by their shape.
    if obj["kind"] == DAEMON_SET.kind:
        volumes = dig(obj, "spec", "template", "spec", "volumes", default=[])
        return any(volume["name"] == SPEC_KEY for volume in volumes)
    return set(obj.get("data") or {}) == {SPEC_KEY} and not obj.get("binaryData")


def not_ours(obj: Object, target: VinoTarget) -> str:
    return f"{obj['kind']} {target.path} belongs to something else and was left alone"


def claim(obj: Object, target: VinoTarget) -> None:
    """Mark a new or a live object as this Vino's, unless it is somebody else's."""
    metadata = obj["metadata"]
    if "uid" in metadata and not is_ours(obj, target):
        raise Permanent("NameTaken", f"{not_ours(obj, target)}; delete it or rename the Vino")
    # The Vino may have been deleted since it was read. A new reference would take the object along.
    if was_orphaned(obj, target) and labels(obj)[OWNER_LABEL] == _mark(target):
        return
    metadata["labels"] = labels(obj) | {OWNER_LABEL: _mark(target)}
    if target.owner and target.owner.uid not in _owners(obj):
        reference = target.owner.as_controller()
        metadata["ownerReferences"] = [*metadata.get("ownerReferences", []), reference]


async def refuse_rival(kube: Kube, target: VinoTarget, *, outside: str | None = None) -> None:
    """Upstream's last revision keeps its DaemonSet in a runtime namespace, under another name."""
    name = f"{target.namespace}-{target.name}"
    for other in await kube.list(DAEMON_SET, fields=f"metadata.name={name}"):
        selected = dig(other, "spec", "selector", "matchLabels", default={})
        namespace = other["metadata"]["namespace"]
        if selected.get(CR_NAME_LABEL) == target.name and namespace != outside:
            raise Permanent(
                "AlreadyDeployed",
                f"DaemonSet {namespace}/{name} already runs libvirt for this Vino, and the BMCs "
                "of its BareMetalHosts; to take it over, the Vino needs bmcCredentials, and "
                f"WHERRY_VINO_NAMESPACE must be {namespace}",
            )
