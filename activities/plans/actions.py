"""A plan's moves. Each is an edit of ordinary imports, which then run by themselves."""

from activities.common.context import Attempt, Waiting
from activities.common.implementation import implements
from activities.imports.preflight import ready_source
from wherry.contracts.plans import MAKE_MOVE, Action, Move
from wherry.contracts.signals import CANCELLATION, RELEASE
from wherry.contracts.sources import ListedVm, SourceAddress
from wherry.imports.source import SourceContext, credentials_of, open_source
from wherry.kube.specs import amend_spec
from wherry.plans.decide import Situation, decide
from wherry.plans.members import Member, dry_run_of, import_name, is_disposable
from wherry.plans.selection import Roster
from wherry.plans.store import Store
from wherry.resources.imports import IMPORT
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import Object
from wherry.resources.plans import PlanSpec

_PATCHES: dict[Action, Object] = {
    Action.START_TARGETS: {"hold": "BeforeFinish"},
    Action.COMMIT: RELEASE,
    Action.ROLL_BACK: CANCELLATION,
}


@implements(MAKE_MOVE)
async def make_move(at: Attempt, move: Move) -> None:
    store = Store(at.kube, move.owner)
    if (obj := await at.kube.resolve(move.owner)) is None:
        return
    # Decided again: a dead worker may have left the move waiting while the world went on.
    now = store.situation(obj, await store.roster(), await store.imports(), move.setback)
    decision = decide(now)
    if decision.action != move.action:
        return
    if move.action is Action.SELECT:
        await _select(at, store, now, obj["metadata"]["generation"])
    elif move.action is Action.CHECK:
        await _check(at, store, now, decision.members)
    elif move.action is Action.BEGIN:
        await _begin(at, store, now, decision.members)
    else:
        for member in decision.members:
            await _amend(at, member, _PATCHES.get(move.action) or now.steering(member))


async def _select(at: Attempt, store: Store, now: Situation, generation: int) -> None:
    assert now.spec is not None
    approval, old = now.spec.approval, now.roster
    if approval != old.approval and not (
        now.needs_selecting and await _came_together(store, old, generation)
    ):
        return await store.save(old.approving(approval), generation)
    inventory: list[ListedVm] | None
    if old.frozen:
        inventory = [ListedVm(name=one.name, folder=one.folder) for one in old.entries]
    elif (inventory := await _inventory(at, store.plan, now.spec, generation)) is None:
        return None
    roster = now.reselected(inventory)
    await store.save(roster if approval == old.approval else roster.approving(approval), generation)
    wanted = {import_name(store.plan, entry) for entry in roster.entries}
    for name, obj in (await store.imports()).items():
        if name not in wanted and is_disposable(obj):
            await at.kube.delete(IMPORT, obj)
    return None


async def _came_together(store: Store, roster: Roster, generation: int) -> bool:
    """Whether a new approval is known to be no older than the edit that changed the VMs."""
    if roster.selection:
        return generation == roster.generation + 1
    # With imports there was a roster, and what it had marked as approved is lost.
    return not await store.imports()


async def _inventory(
    at: Attempt, plan: ObjectRef, spec: PlanSpec, generation: int
) -> list[ListedVm] | None:
    """None if the plan was edited or deleted while its source was not ready."""

    async def check() -> SourceAddress | Waiting | None:
        obj = await at.kube.resolve(plan)
        if obj is None or obj["metadata"]["generation"] != generation:
            return None
        return await ready_source(at, spec.source_cluster, plan.namespace or "")

    address = await at.until(check, seconds=spec.defaults.timeouts.source_seconds)
    if address is None:
        return None
    credentials = await credentials_of(at.kube, at.settings, address)
    async with open_source(SourceContext(address, credentials, at.settings)) as source:
        return await source.list_vms()


async def _check(at: Attempt, store: Store, now: Situation, members: list[Member]) -> None:
    for member in members:
        if member.obj:
            # The next look finds it absent, and makes it anew.
            await at.kube.delete(IMPORT, member.obj, if_unchanged=True)
        else:
            await at.kube.create(IMPORT, dry_run_of(store.plan, now.roster, member.entry))


async def _begin(at: Attempt, store: Store, now: Situation, members: list[Member]) -> None:
    # Written first, so that an import that someone deletes is not made and run a second time.
    begun = {
        one.entry.place: one.entry.model_copy(update={"begun": True, "bytes": one.bytes})
        for one in members
    }
    entries = [begun.get(entry.place, entry) for entry in now.roster.entries]
    await store.save(now.roster.model_copy(update={"entries": entries, "frozen": True}))
    for member in members:
        hold = "BeforeStart" if now.roster.waves[member.entry.wave] else None
        await _amend(at, member, now.steering(member) | {"dryRun": None, "hold": hold})


async def _amend(at: Attempt, member: Member, patch: Object) -> None:
    assert member.obj is not None
    await amend_spec(at.kube, ObjectRef.of(member.obj), patch)
