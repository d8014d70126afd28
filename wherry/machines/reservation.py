"""The annotation that makes creating a machine's VM safe to repeat."""

from dataclasses import replace

from wherry.kube.client import Kube
from wherry.machines.provider import RESERVATION, Machine, edit_object
from wherry.resources.objects import Object, annotations, finalizers, is_deleting


async def swap_reservation(
    kube: Kube,
    machine: Machine,
    used_reservation: str | None,
    new: str | None,
    *,
    guard: str | None = None,
) -> Machine:
    """Record `new` in place of `used_reservation`.

    The result has the record, which may be that of an earlier attempt.
    `guard` is a finalizer to add with it. An object that is being deleted then gets neither.
    """

    def edit(obj: Object) -> None:
        if guard and is_deleting(obj):
            return
        if guard and guard not in finalizers(obj):
            obj["metadata"]["finalizers"] = [*finalizers(obj), guard]
        notes = obj["metadata"].setdefault("annotations", {})
        if notes.get(RESERVATION) in (None, used_reservation):
            notes.pop(RESERVATION, None)
            notes.update({RESERVATION: new} if new else {})

    if found := await edit_object(kube, machine, edit):
        return replace(machine, obj=found, reservation=annotations(found).get(RESERVATION))
    return replace(machine, reservation=new)
