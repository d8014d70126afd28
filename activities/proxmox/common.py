"""Reading the object that a run is for, and writing its status."""

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from wherry.contracts.base import State, StatusUpdate
from wherry.contracts.proxmox import EXAMINE_OBJECT, ObjectAction, ObjectAssessment, ObjectRequest
from wherry.kube.finalizers import change_finalizers
from wherry.kube.status import write_status
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import Object, dig, is_deleting
from wherry.resources.proxmox_modes import (
    CREATING_MODES,
    finalizer_of,
    has_finalizer,
    mode_of,
    seen_condition,
    version_of,
)


def _action(obj: Object) -> ObjectAction:
    if is_deleting(obj):
        return "remove" if has_finalizer(obj) else "nothing"
    return "apply" if mode_of(obj) in CREATING_MODES else "hold"


@implements(EXAMINE_OBJECT)
async def examine(ctx: ActivityContext, request: ObjectRequest) -> ObjectAssessment:
    if (obj := await ctx.kube.resolve(request.owner)) is None:
        return ObjectAssessment(action="nothing")
    return ObjectAssessment(action=_action(obj), version=version_of(obj))


async def asking_for(
    action: ObjectAction, ctx: ActivityContext, request: ObjectRequest
) -> Object | None:
    """The object, if it still calls for the action. The run's history may be stale."""
    obj = await ctx.kube.resolve(request.owner)
    return obj if obj and _action(obj) == action else None


def may_delete(obj: Object) -> bool:
    """In any other mode, deleting the object leaves what it has made."""
    return mode_of(obj) == "Reconcile"


async def guard(ctx: ActivityContext, obj: Object) -> bool:
    """Add the finalizer. Returns False if the object is gone, or being deleted."""
    wanted = [finalizer_of(obj["kind"])]
    return has_finalizer(obj) or await change_finalizers(ctx.kube, ObjectRef.of(obj), add=wanted)


async def release(ctx: ActivityContext, obj: Object) -> None:
    if has_finalizer(obj):
        await change_finalizers(ctx.kube, ObjectRef.of(obj), remove=[finalizer_of(obj["kind"])])


async def publish(
    ctx: ActivityContext,
    obj: Object,
    state: State,
    reason: str,
    message: str,
    fields: Object | None = None,
    *,
    quiet: bool = False,
) -> None:
    """Say how `obj` stands, as it was read. Once it is Ready, it needs no further run."""
    fields = dict(fields or {})
    seen = seen_condition(version_of(obj), done=state == "Ready")
    fields["conditions"] = [*fields.get("conditions", []), seen]
    is_news = not quiet and dig(obj, "status", "message") != message
    update = StatusUpdate(
        owner=ObjectRef.of(obj),
        state=state,
        reason=reason,
        message=message,
        generation=seen["observedGeneration"],
        fields=fields,
        event=("Warning" if state == "Stalled" else "Normal") if is_news else None,
    )
    await write_status(ctx.kube, update, ctx.lock_owner.workflow_id)
