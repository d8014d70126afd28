"""A plan's moves. Each is an edit of ordinary imports, which then run by themselves."""

from collections.abc import Callable

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.imports.preflight import ready_source
from wherry.contracts.plans import ADVANCE_PLAN, AdvancePlanInput, PlanAction
from wherry.contracts.signals import APPROVAL, CANCELLATION, RELEASE
from wherry.contracts.sources import ListedVm, SourceAddress
from wherry.imports.source import SourceContext, credentials_of
from wherry.kube.specs import amend_spec
from wherry.plans.decide import PlanSnapshot, decide
from wherry.plans.members import Member, MemberState, dry_run_of, import_name, is_disposable
from wherry.plans.roster import Roster
from wherry.plans.store import PlanStore
from wherry.resources.imports import IMPORT
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import Object
from wherry.resources.plans import PlanSpec
from wherry.util.waiting import Waiting
from wherry.vendors.registry import open_source

_PATCHES: dict[PlanAction, Object] = {
    PlanAction.START_TARGETS: {"hold": "BeforeFinish"},
    PlanAction.COMMIT: RELEASE,
    PlanAction.ROLL_BACK: CANCELLATION,
}


@implements(ADVANCE_PLAN)
async def advance_plan(ctx: ActivityContext, move: AdvancePlanInput) -> None:
    store = PlanStore(ctx.kube, move.owner)
    if (obj := await ctx.kube.resolve(move.owner)) is None:
        return
    # Decided again: a dead worker may have left the move waiting while the world went on.
    snapshot = store.snapshot(obj, await store.roster(), await store.imports(), move.failed_action)
    decision = decide(snapshot)
    if decision.action != move.action:
        return
    if move.action is PlanAction.SELECT:
        await _select(ctx, store, snapshot, obj["metadata"]["generation"])
    elif move.action is PlanAction.CHECK:
        await _check(ctx, store, snapshot, decision.members)
    elif move.action is PlanAction.SYNC:
        await _begin(ctx, store, snapshot, decision.members, snapshot.steering_patch)
    elif move.action is PlanAction.BEGIN:
        await _begin(ctx, store, snapshot, decision.members, snapshot.gate_patch)
    else:
        for member in decision.members:
            await _amend(ctx, member, _PATCHES.get(move.action) or snapshot.steering_patch(member))


async def _select(
    ctx: ActivityContext, store: PlanStore, snapshot: PlanSnapshot, generation: int
) -> None:
    assert snapshot.spec is not None
    approval, old = snapshot.spec.approval, snapshot.roster
    if approval != old.approval and not (
        snapshot.needs_selecting and await _came_together(store, old, generation)
    ):
        return await store.save(old.approving(approval), generation)
    inventory: list[ListedVm] | None
    if old.frozen:
        inventory = [ListedVm(name=entry.name, folder=entry.folder) for entry in old.entries]
    elif (inventory := await _inventory(ctx, store.plan, snapshot.spec, generation)) is None:
        return None
    roster = snapshot.reselected(inventory)
    wanted = {import_name(store.plan, entry) for entry in roster.entries}
    # Before the roster is saved, since nothing would repeat this afterwards.
    for member in snapshot.having(MemberState.SYNCING, MemberState.IMPORTING):
        if member.obj and member.import_name not in wanted:
            await ctx.kube.delete(IMPORT, member.obj)
        elif member.has_failed_cutover and roster.retries != old.retries:
            await _amend(ctx, member, APPROVAL)
    await store.save(roster if approval == old.approval else roster.approving(approval), generation)
    for name, obj in (await store.imports()).items():
        if name not in wanted and is_disposable(obj):
            await ctx.kube.delete(IMPORT, obj)
    return None


async def _came_together(store: PlanStore, roster: Roster, generation: int) -> bool:
    """Whether a new approval is known to be no older than the edit that changed the VMs."""
    if roster.selection:
        return generation == roster.generation + 1
    # With imports there was a roster, and what it had marked as approved is lost.
    return not await store.imports()


async def _inventory(
    ctx: ActivityContext, plan: ObjectRef, spec: PlanSpec, generation: int
) -> list[ListedVm] | None:
    """None if the plan was edited or deleted while its source was not ready."""

    async def check() -> SourceAddress | Waiting | None:
        obj = await ctx.kube.resolve(plan)
        if obj is None or obj["metadata"]["generation"] != generation:
            return None
        return await ready_source(ctx, spec.source_cluster, plan.namespace or "")

    address = await ctx.wait_until(check, seconds=spec.defaults.timeouts.source_seconds)
    if address is None:
        return None
    credentials = await credentials_of(ctx.kube, ctx.settings, address)
    async with open_source(SourceContext(address, credentials, ctx.settings)) as source:
        return await source.list_vms()


async def _check(
    ctx: ActivityContext, store: PlanStore, snapshot: PlanSnapshot, members: list[Member]
) -> None:
    for member in members:
        if member.obj:
            # The next look finds it absent, and makes it anew.
            await ctx.kube.delete(IMPORT, member.obj, if_unchanged=True)
        else:
            await ctx.kube.create(IMPORT, dry_run_of(store.plan, snapshot.roster, member.entry))


async def _begin(
    ctx: ActivityContext,
    store: PlanStore,
    snapshot: PlanSnapshot,
    members: list[Member],
    gate_of: Callable[[Member], Object],
) -> None:
    # Written first, so that an import that someone deletes is not made and run a second time.
    begun = {
        member.entry.place: member.entry.model_copy(update={"begun": True, "bytes": member.bytes})
        for member in members
    }
    entries = [begun.get(entry.place, entry) for entry in snapshot.roster.entries]
    await store.save(snapshot.roster.model_copy(update={"entries": entries, "frozen": True}))
    for member in members:
        hold = "BeforeStart" if snapshot.roster.waves[member.entry.wave] else None
        await _amend(ctx, member, gate_of(member) | {"dryRun": None, "hold": hold})


async def _amend(ctx: ActivityContext, member: Member, patch: Object) -> None:
    assert member.obj is not None
    await amend_spec(ctx.kube, ObjectRef.of(member.obj), patch)
