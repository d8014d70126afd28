"""A plan's moves. Each is an edit of ordinary imports, which then run by themselves."""

from collections.abc import Callable

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.plans.common import following
from activities.plans.selection import select_vms
from wherry.contracts.plans import ADVANCE_PLAN, AdvancePlanInput, PlanAction
from wherry.contracts.signals import CANCELLATION, RELEASE
from wherry.kube.specs import merge
from wherry.plans.attempts import attempts_including
from wherry.plans.follower import Look, PlanFollower
from wherry.plans.members import ROLLBACK_TRY, SET_ASIDE, Member, dry_run_of
from wherry.resources.imports import IMPORT
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import Object

_PATCHES: dict[PlanAction, Object] = {
    PlanAction.START_TARGETS: {"spec": {"hold": "BeforeFinish"}},
    PlanAction.COMMIT: {"spec": RELEASE},
    PlanAction.ROLL_BACK: {"spec": CANCELLATION},
    PlanAction.SET_ASIDE: {"spec": CANCELLATION, "metadata": {"annotations": {SET_ASIDE: "true"}}},
}


@implements(ADVANCE_PLAN)
async def advance_plan(ctx: ActivityContext, move: AdvancePlanInput) -> None:
    with following(ctx, move.owner) as follower:
        # Decided again: a dead worker may have left the move waiting while the world went on.
        look = await follower.confirmed_look(move.failed_action)
        if look is None or look.decision.action != move.action:
            return
        snapshot = look.snapshot
        if move.action is PlanAction.SELECT:
            await select_vms(ctx, follower, look)
        elif move.action is PlanAction.CHECK:
            await _check(ctx, follower, look)
        elif move.action is PlanAction.SYNC:
            await _begin(ctx, follower, look, snapshot.steering_patch)
        elif move.action is PlanAction.BEGIN:
            await _begin(ctx, follower, look, snapshot.gate_patch)
        elif move.action is PlanAction.GO_BACK:
            await _go_back(ctx, look)
        else:
            for member in look.decision.members:
                patch = _PATCHES.get(move.action) or {"spec": snapshot.steering_patch(member)}
                await _patch(ctx, member, patch)


async def _check(ctx: ActivityContext, follower: PlanFollower, look: Look) -> None:
    roster, members = look.snapshot.roster, look.decision.members
    again = {
        member.entry.place: {"begun": False, "earlier_attempts": attempts}
        for member in members
        if (attempts := attempts_including(member)) != member.entry.earlier_attempts
        or member.entry.begun
    }
    if again:
        await follower.store.save(roster.changing(again))
    for member in members:
        if member.obj:
            # The next look finds it absent, and makes it anew.
            await ctx.kube.delete(IMPORT, member.obj, if_unchanged=True)
        else:
            await ctx.kube.create(IMPORT, dry_run_of(follower.store.plan, roster, member.entry))


async def _begin(
    ctx: ActivityContext, follower: PlanFollower, look: Look, gate_of: Callable[[Member], Object]
) -> None:
    roster, members = look.snapshot.roster, look.decision.members
    # Written first, so that an import that someone deletes is not made and run a second time.
    begun = {member.entry.place: {"begun": True, "bytes": member.bytes} for member in members}
    await follower.store.save(roster.changing(begun, frozen=True))
    for member in members:
        hold = {"hold": "BeforeStart"} if roster.waves[member.entry.wave] else {}
        await _patch(ctx, member, {"spec": gate_of(member) | hold | {"dryRun": None}})


async def _go_back(ctx: ActivityContext, look: Look) -> None:
    assert look.snapshot.spec is not None
    this_try = {"annotations": {ROLLBACK_TRY: str(look.snapshot.spec.retries)}}
    for member in look.decision.members:
        if member.spec.get("rollback"):
            # Its last rollback failed, and only an edit makes it try again.
            await _patch(ctx, member, {"spec": {"rollback": None}})
        await _patch(ctx, member, {"spec": {"rollback": True}, "metadata": this_try})


async def _patch(ctx: ActivityContext, member: Member, patch: Object) -> None:
    assert member.obj is not None
    ref = ObjectRef.of(member.obj)
    # Strict, or an outdated CRD would drop the field, and the plan would repeat the move for ever.
    await ctx.kube.change(
        IMPORT, ref.namespace, ref.name, lambda obj: merge(obj, patch), uid=ref.uid, strict=True
    )
