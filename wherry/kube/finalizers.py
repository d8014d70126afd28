"""Adding and removing finalizers."""

from collections.abc import Sequence

from wherry.kube.client import Kube
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import Object, finalizers, is_deleting
from wherry.resources.registry import kind_of


async def change_finalizers(
    kube: Kube,
    ref: ObjectRef,
    *,
    add: Sequence[str] = (),
    remove: Sequence[str] = (),
    seen: Object | None = None,
) -> bool:
    """Returns whether the object is alive: there, and not being deleted."""

    def edit(obj: Object) -> None:
        old = finalizers(obj)
        new = [name for name in old if name not in remove]
        if not is_deleting(obj):
            new += [name for name in add if name not in new]
        if new != old:
            obj["metadata"]["finalizers"] = new

    found = await kube.change(kind_of(ref), ref.namespace, ref.name, edit, uid=ref.uid, seen=seen)
    return found is not None and not is_deleting(found)
