"""Changing the spec of one of our own objects on a user's behalf."""

from wherry.kube.client import Kube
from wherry.resources.base import Object, ObjectRef
from wherry.resources.registry import kind_of


async def amend_spec(kube: Kube, ref: ObjectRef, patch: Object) -> Object | None:
    """Apply a merge patch to the spec of this very object. None if it is gone."""
    return await kube.change(
        kind_of(ref), ref.namespace, ref.name, lambda obj: merge(obj["spec"], patch), uid=ref.uid
    )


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
