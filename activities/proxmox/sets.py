"""One pass over the members of a VirtualMachineSet. A set never calls Proxmox."""

from collections.abc import Callable

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.proxmox.common import asking_for, guard, may_delete, publish, release
from wherry.contracts.base import State
from wherry.contracts.proxmox import REMOVE_MEMBERS, SYNC_MEMBERS, ObjectRequest, SetProgress
from wherry.kube.errors import Conflict
from wherry.resources.conditions import condition, holds_now
from wherry.resources.objects import Object, dig, finalizers, is_deleting
from wherry.resources.proxmox import PROXMOX_VM
from wherry.resources.proxmox_sets import SET_LABEL, is_member, labels_digest
from wherry.util.concurrency import for_each
from wherry.vendors.proxmox.members import Members, Pass, plan_pass, protect


@implements(SYNC_MEMBERS)
async def sync_members(ctx: ActivityContext, request: ObjectRequest) -> SetProgress:
    if (obj := await asking_for("apply", ctx, request)) is None:
        return SetProgress()
    members = Members(obj)
    if not await guard(ctx, obj):
        return SetProgress()
    existing = await ctx.kube.list(PROXMOX_VM, labels=_selector(obj))
    plan = plan_pass(members, [machine for machine in existing if is_member(machine, obj)])
    strangers: list[str] = []

    async def create(name: str) -> None:
        try:
            await ctx.kube.create(PROXMOX_VM, members.manifest(name))
        except Conflict:
            found = await ctx.kube.get(PROXMOX_VM, None, name)
            if found and is_member(found, obj):  # Someone has taken its label off.
                await _edit(ctx, found, members.touch_up)
            elif found:
                strangers.append(name)

    def update(member: Object) -> None:
        member["spec"] = members.specs[member["metadata"]["name"]]

    await for_each(plan.touch_up, lambda member: _edit(ctx, member, members.touch_up))
    await for_each(plan.update, lambda member: _edit(ctx, member, update))
    await for_each(plan.surplus, lambda member: _delete(ctx, member, obj))
    await for_each(plan.create, create)
    state = await _report(ctx, obj, members, plan, sorted(strangers))
    return SetProgress(members=len(members.specs) + len(plan.surplus), settled=state == "Ready")


@implements(REMOVE_MEMBERS)
async def remove_members(ctx: ActivityContext, request: ObjectRequest) -> SetProgress:
    if (obj := await asking_for("remove", ctx, request)) is None:
        return SetProgress()
    # Not by label, which a member may have lost. The garbage collector would still find it.
    existing = [machine for machine in await ctx.kube.list(PROXMOX_VM) if is_member(machine, obj)]

    def orphan(member: Object) -> None:
        owners = member["metadata"].get("ownerReferences", [])
        member["metadata"]["ownerReferences"] = [x for x in owners if x["uid"] != request.owner.uid]

    if not may_delete(obj) or "orphan" in finalizers(obj):
        await for_each(existing, lambda member: _edit(ctx, member, orphan))
    elif existing:
        await for_each(existing, lambda member: _delete(ctx, member, obj))
        message = f"waiting for {len(existing)} members to go"
        deleting = condition("Deleting", message=message) | {"status": "Unknown"}
        fields = {"replicas": len(existing), "conditions": [deleting]}
        await publish(ctx, obj, "Reconciling", "Deleting", message, fields, quiet=True)
        return SetProgress(members=len(existing), settled=False)
    await release(ctx, obj)
    return SetProgress()


def _selector(obj: Object) -> str:
    return f"{SET_LABEL}={obj['metadata']['name']}"


async def _edit(
    ctx: ActivityContext, member: Object, edit: Callable[[Object], None]
) -> Object | None:
    meta = member["metadata"]
    return await ctx.kube.change(PROXMOX_VM, None, meta["name"], edit, uid=meta["uid"], seen=member)


async def _delete(ctx: ActivityContext, member: Object, of: Object) -> None:
    """The set may have been protected only a moment ago."""
    if not is_deleting(member) and await _edit(ctx, member, lambda one: protect(one, of)):
        await ctx.kube.delete(PROXMOX_VM, member)


def _news_of(member: Object) -> str:
    return f"{member['metadata']['name']}: {dig(member, 'status', 'message', default='new')}"


async def _report(
    ctx: ActivityContext, obj: Object, members: Members, plan: Pass, strangers: list[str]
) -> State:
    wanted = len(members.specs)
    counts = f"{plan.ready} of {wanted} members are ready"
    state: State
    if strangers:
        state, reason = "Stalled", "NameTaken"
        message = f"VirtualMachine {strangers[0]} exists, and is not a member of this set"
    elif stalled := [member for member in plan.unready if holds_now(member, "Stalled")]:
        state, reason = "Stalled", "MemberStalled"
        message = _news_of(stalled[0])
    elif plan.ready == plan.updated == wanted and not plan.surplus:
        state, reason, message = "Ready", "Ready", counts
    else:
        state, reason = "Reconciling", "Progressing"
        message = f"{counts}, {plan.updated} are up to date, and {len(plan.surplus)} are to go"
        message = "; ".join([message, *map(_news_of, plan.unready[:1])])
    available, shrinking = plan.ready == wanted, bool(plan.surplus)
    fields = {
        "replicas": wanted - len(strangers) + len(plan.surplus),
        "readyReplicas": plan.ready,
        "updatedReplicas": plan.updated,
        "selector": _selector(obj),
        "observedLabels": labels_digest(obj),
        "conditions": [
            condition("Available", available, "Ready" if available else "MembersNotReady", counts),
            condition("ScalingDown", shrinking, "ScaledDown" if shrinking else "NoSurplus"),
        ],
    }
    message = "; ".join(filter(None, [message, members.caveat]))
    await publish(ctx, obj, state, reason, message, fields, quiet=state == "Reconciling")
    return state
