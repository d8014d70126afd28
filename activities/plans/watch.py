"""Waiting until a plan has something to do or to say."""

import asyncio

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from wherry.contracts.base import StatusUpdate
from wherry.contracts.plans import WATCH_PLAN, PlanProgress, WatchPlanInput
from wherry.kube.status import write_status
from wherry.kube.wakeups import WatchTarget
from wherry.kube.watch import Listed, list_and_watch
from wherry.plans.decide import PlanDecision, PlanSnapshot, decide, names_of
from wherry.plans.members import MemberState
from wherry.plans.store import PlanStore
from wherry.plans.summary import status_fields, tally
from wherry.resources.imports import AT_GATE_REASON
from wherry.resources.objects import Object
from wherry.util.waiting import Wait

# Imports write their progress many times a second between them.
_CALM_SECONDS = 0.25


@implements(WATCH_PLAN)
async def watch_plan(ctx: ActivityContext, request: WatchPlanInput) -> PlanProgress:
    store = PlanStore(ctx.kube, request.owner)
    imports: dict[str, Object] = {}
    listed = asyncio.Event()

    async def follow(woken: asyncio.Event) -> None:
        # A copy is safe here: this activity changes no import, and each call lists them anew.
        async for event in list_and_watch(ctx.kube, store.selection):
            if isinstance(event, Listed):
                imports.clear()
                imports.update({obj["metadata"]["name"]: obj for obj in event.objects})
                listed.set()
            elif event.deleted:
                imports.pop(event.obj["metadata"]["name"], None)
            else:
                imports[event.obj["metadata"]["name"]] = event.obj
            woken.set()

    with ctx.env.wakeups.subscribe(WatchTarget.owner(request.owner)) as woken:
        following = asyncio.create_task(follow(woken))
        try:
            roster = await store.roster()
            await listed.wait()
            while obj := await ctx.kube.resolve(request.owner):
                woken.clear()
                snapshot = store.snapshot(obj, roster, imports, request.failed_action)
                decision = decide(snapshot)
                await _show(ctx, obj, snapshot, decision)
                ended = decision.state != "Reconciling"
                if ended or decision.action or decision.message != request.known:
                    return _plan_progress(obj, snapshot, decision)
                # No watch fires when a time comes.
                timed = decision.reason == AT_GATE_REASON
                interval = ctx.settings.poll_seconds if timed else ctx.settings.resync_seconds
                await Wait(interval=interval, woken=woken).pause(decision.message)
                await asyncio.sleep(_CALM_SECONDS)
        finally:
            following.cancel()
    return PlanProgress(state="Stalled", reason="Cancelled", message="the plan was deleted")


async def _show(
    ctx: ActivityContext, obj: Object, snapshot: PlanSnapshot, decision: PlanDecision
) -> None:
    fields = status_fields(snapshot, decision)
    moved = tally(snapshot.having(MemberState.SUCCEEDED)).bytes
    ctx.heartbeat(
        message=f"{fields['progress']} VMs moved", done=moved, total=fields["total"]["bytes"]
    )
    status = obj.get("status") or {}
    if any(status.get(name) != value for name, value in fields.items()):
        await write_status(ctx.kube, StatusUpdate(owner=ctx.owner, fields=fields))


def _plan_progress(obj: Object, snapshot: PlanSnapshot, decision: PlanDecision) -> PlanProgress:
    return PlanProgress(
        state=decision.state,
        reason=decision.reason,
        message=decision.message,
        generation=obj["metadata"]["generation"],
        wave=decision.wave,
        total=tally(snapshot.members),
        action=decision.action,
        subject=names_of(decision.members) or "VMs",
    )
