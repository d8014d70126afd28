"""What a rollback writes into its import's status, which stands for good against all others."""

from activities.common.context import ActivityContext
from wherry.contracts.base import Failure, State, StatusUpdate
from wherry.kube.events import LONGEST_MESSAGE, timestamp
from wherry.kube.status import write_status
from wherry.resources.conditions import find_condition
from wherry.resources.external import KUBEVIRT_VM
from wherry.resources.imports import (
    NOT_RUNNING_REASON,
    ROLLED_BACK_REASON,
    ROLLING_BACK_REASON,
    ImportStatusValue,
    is_rolled_back,
)
from wherry.resources.objects import Object, dig
from wherry.resources.rollback import ROLLED_BACK, is_rolling_back


async def show_checking(ctx: ActivityContext, generation: int | None) -> None:
    message = "checking that the source VM can take over"
    update = _update(ctx, "Unknown", "Checking", message, generation)
    await write_status(ctx.kube, update, amends=lambda obj: not is_rolled_back(obj))


async def show_rolling_back(ctx: ActivityContext, message: str, generation: int | None) -> None:
    update = _update(ctx, "Unknown", ROLLING_BACK_REASON, message, generation)
    await _write(ctx, update, "Reconciling")


async def show_rolled_back(ctx: ActivityContext, message: str, generation: int | None) -> None:
    update = _update(ctx, "True", ROLLED_BACK_REASON, message, generation)
    # Upstream's controller and older releases would take any other word for unfinished work.
    fields = {"importStatus": ImportStatusValue.FAILED, "rollbackTime": timestamp()}
    await _write(ctx, update.model_copy(update={"fields": update.fields | fields}), "Stalled")


async def show_failure(ctx: ActivityContext, cause: Failure, generation: int | None) -> None:
    """The import is again one that has moved its VM."""
    if not (obj := await ctx.kube.resolve(ctx.owner) if ctx.owner else None):
        return
    update = _update(ctx, "False", cause.reason, cause.message, generation)
    fields = update.fields
    if has_begun(obj):
        same = {"reason": await _as_seen(ctx, obj), "message": "the rollback has failed"}
        same |= {"observedGeneration": obj["metadata"]["generation"]}
        states = {"Ready": "True", "Reconciling": "False", "Stalled": "False"}
        standard = [{"type": name, "status": holds} | same for name, holds in states.items()]
        fields = {"conditions": [*fields["conditions"], *standard]}
    news = {"message": f"not rolled back: {cause.message}", "event": "Warning", "fields": fields}
    await _write(ctx, update.model_copy(update=news), None)


async def _as_seen(ctx: ActivityContext, obj: Object) -> str:
    """The rollback may have halted the new VM, and have been unable to start it again."""
    status = obj["status"]
    if status.get("importStatus") != ImportStatusValue.RUNNING:
        return "Halted"
    namespace = status.get("targetNamespace") or obj["metadata"]["namespace"]
    name = status.get("importedVirtualMachineName")
    vm = await ctx.kube.get(KUBEVIRT_VM, namespace, name) if name else None
    return "Running" if dig(vm, "status", "ready") else NOT_RUNNING_REASON


def has_begun(obj: Object) -> bool:
    """Whether the checks are over, and either VM may have been touched."""
    begun = find_condition(obj, ROLLED_BACK).get("reason") == ROLLING_BACK_REASON
    return is_rolling_back(obj) and begun


def _update(
    ctx: ActivityContext, holds: str, reason: str, message: str, generation: int | None
) -> StatusUpdate:
    own = {"type": ROLLED_BACK, "status": holds, "reason": reason}
    own |= {"message": message[:LONGEST_MESSAGE]}
    fields = {"conditions": [own | {"observedGeneration": generation}]}
    return StatusUpdate(
        owner=ctx.owner, reason=reason, message=message, fields=fields, event="Normal"
    )


async def _write(ctx: ActivityContext, update: StatusUpdate, state: State | None) -> None:
    await write_status(ctx.kube, update.model_copy(update={"state": state}), amends=is_rolling_back)
