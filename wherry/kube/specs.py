"""Changing the spec of one of our own objects on a user's behalf."""

from wherry.contracts.signals import APPROVAL
from wherry.kube.client import Kube
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import Object, dig
from wherry.resources.registry import kind_of


async def amend_spec(kube: Kube, ref: ObjectRef, patch: Object) -> Object | None:
    """`amend` this very object in the cluster. None if it is gone."""
    return await kube.change(
        kind_of(ref), ref.namespace, ref.name, lambda obj: amend(obj, patch), uid=ref.uid
    )


def amend(obj: Object, patch: Object) -> Object:
    """Apply a merge patch to the spec, in place, and return the spec.

    Approving a plan again also covers the VMs that its status names as waiting for that.
    """
    spec = obj["spec"]
    if patch == APPROVAL and dig(obj, "status", "unapproved"):
        spec["approvals"] = spec.get("approvals", 0) + 1
    return merge(spec, patch)


def merge(target: Object, patch: Object) -> Object:
    """RFC 7386, in place."""
    for name, value in patch.items():
        if value is None:
            target.pop(name, None)
        elif isinstance(value, dict):
            target[name] = merge(target.get(name) or {}, value)
        else:
            target[name] = value
    return target
