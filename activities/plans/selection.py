"""Bringing a plan's roster up to date with its spec: its VMs, and their approvals."""

import json

from activities.common.context import ActivityContext
from activities.imports.preflight import ready_source
from wherry.contracts.signals import APPROVAL
from wherry.contracts.sources import ListedVm, SourceAddress
from wherry.imports.source import SourceContext, credentials_of
from wherry.kube.specs import amend_spec
from wherry.plans import approvals
from wherry.plans.follower import Look, PlanFollower
from wherry.plans.members import MemberState, import_name, is_disposable
from wherry.plans.roster import Roster
from wherry.plans.selection import known_vms, names_to_look_up
from wherry.resources.imports import IMPORT
from wherry.resources.kind import ObjectRef
from wherry.resources.models import parse
from wherry.resources.plans import PlanSpec
from wherry.util.threads import in_thread
from wherry.util.waiting import Waiting
from wherry.vendors.registry import open_source


async def select_vms(ctx: ActivityContext, follower: PlanFollower, look: Look) -> None:
    snapshot, store = look.snapshot, follower.store
    spec, old, generation = snapshot.spec, snapshot.roster, look.plan["metadata"]["generation"]
    assert spec is not None

    async def save(roster: Roster) -> None:
        approved = await in_thread(
            lambda: approvals.recorded(roster, spec, look.plan, snapshot.past_gate())
        )
        await store.save(approved.model_copy(update={"generation": generation}))

    if not approvals.are_recorded(old, spec) and not (
        snapshot.needs_selecting and _came_together(follower, old, generation)
    ):
        return await save(old)
    whole = await in_thread(lambda: parse(PlanSpec, look.plan["spec"], "spec"))
    inventory = await in_thread(lambda: known_vms(old)) if old.frozen else []
    if (names := names_to_look_up(whole, old)) or not old.frozen:
        if (listed := await _inventory(ctx, store.plan, spec, generation)) is None:
            return None
        inventory += [vm for vm in listed if vm.name in names or not old.frozen]
    roster = await in_thread(lambda: snapshot.reselected(whole, inventory))
    wanted = await in_thread(lambda: {import_name(store.plan, one) for one in roster.entries})
    # Before the roster is saved, since nothing would repeat this afterwards.
    for member in snapshot.having(MemberState.SYNCING, MemberState.IMPORTING):
        if member.obj and member.import_name not in wanted:
            await ctx.kube.delete(IMPORT, member.obj)
        elif member.obj and member.has_failed_cutover and roster.retries != old.retries:
            await amend_spec(ctx.kube, ObjectRef.of(member.obj), APPROVAL)
    await save(roster)
    for name in follower.imports.keys() - wanted:
        if (text := follower.imports.get(name)) and is_disposable(obj := json.loads(text)):
            await ctx.kube.delete(IMPORT, obj)
    return None


def _came_together(follower: PlanFollower, roster: Roster, generation: int) -> bool:
    """Whether a new approval is known to be no older than the edit that changed the VMs."""
    if roster.selection:
        return generation == roster.generation + 1
    # With imports there was a roster, and what it had marked as approved is lost.
    return not follower.imports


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
