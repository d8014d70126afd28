"""Waiting until a plan has something to do or to say."""

import asyncio
import time
from functools import partial

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.plans.common import following
from wherry.contracts.base import StatusUpdate, workflow_id
from wherry.contracts.plans import WATCH_PLAN, NotableImport, PlanProgress, WatchPlanInput
from wherry.kube.status import write_status
from wherry.plans.follower import Look, PlanFollower
from wherry.plans.members import ACTIVE, MemberState
from wherry.plans.snapshot import names_of
from wherry.plans.summary import status_fields
from wherry.resources.imports import AT_GATE_REASON
from wherry.resources.objects import Object
from wherry.util.threads import in_thread
from wherry.util.waiting import Wait

# Imports change their state many times a second between them.
_CALM_SECONDS = 0.25
# Each write of the status sends the whole plan, so a longer one is written more rarely.
_SECONDS_FOR_A_NAMED_VM = 0.005
# Bringing the Temporal UI up to date costs history, so a busy plan leaves it to its next move.
_PAGE_SECONDS = 5
_NOTABLE = 12


@implements(WATCH_PLAN)
async def watch_plan(ctx: ActivityContext, request: WatchPlanInput) -> PlanProgress:
    with following(ctx, request.owner) as follower:
        follower.changed.clear()
        while look := await follower.look(request.failed_action):
            if look.decision.state != "Reconciling":
                # The run ends on this, and nobody would see to an import that was overlooked.
                look = await follower.confirmed_look(request.failed_action) or look
            decision = look.decision
            is_news = decision.state != "Reconciling" or decision.message != request.known
            fields = await in_thread(partial(status_fields, look.snapshot, decision))
            due_in = await _show(ctx, follower, look, fields, at_once=is_news)
            progress = _plan_progress(look, fields)
            is_page_stale = request.page not in (None, progress.page)
            if is_news or decision.action or (is_page_stale and ctx.elapsed > _PAGE_SECONDS):
                return progress
            # No watch fires when a time comes.
            timed = decision.reason == AT_GATE_REASON
            interval = ctx.settings.poll_seconds if timed else ctx.settings.resync_seconds
            due = [interval, due_in or interval, _PAGE_SECONDS if is_page_stale else interval]
            wait = Wait(interval=min(due), woken=follower.changed)
            await wait.pause(decision.message)
            await asyncio.sleep(_CALM_SECONDS)
            follower.changed.clear()
    return PlanProgress(state="Stalled", reason="Cancelled", message="the plan was deleted")


async def _show(
    ctx: ActivityContext, follower: PlanFollower, look: Look, fields: Object, *, at_once: bool
) -> float | None:
    """Returns in how many seconds to try again, if the status was left out of date."""
    moved = sum(wave.bytes_moved for wave in look.snapshot.waves.values())
    ctx.heartbeat(
        message=f"{fields['progress']} VMs moved", done=moved, total=fields["total"]["bytes"]
    )
    status, spec = look.plan.get("status") or {}, look.snapshot.spec
    if all(status.get(name) == value for name, value in fields.items()):
        return None
    pause = (spec.named_vms if spec else 0) * _SECONDS_FOR_A_NAMED_VM
    if not at_once and (due_in := follower.shown_at + pause - time.monotonic()) > 0:
        return due_in
    await write_status(ctx.kube, StatusUpdate(owner=ctx.owner, fields=fields), seen=look.plan)
    follower.note_status_write()
    return None


def _plan_progress(look: Look, fields: Object) -> PlanProgress:
    snapshot, decision = look.snapshot, look.decision
    notable = snapshot.having(*ACTIVE, MemberState.RETURNING)
    notable += snapshot.having(MemberState.FAILED, MemberState.BLOCKED)
    return PlanProgress(
        state=decision.state,
        reason=decision.reason,
        message=decision.message,
        generation=look.plan["metadata"]["generation"],
        wave=decision.wave,
        total=fields["total"],
        waves=fields["waves"],
        imports=[
            NotableImport(
                vm=one.entry.name, state=one.state, workflow_id=workflow_id("import", obj)
            )
            for one in notable[:_NOTABLE]
            if (obj := one.obj)
        ],
        action=decision.action,
        subject=names_of(decision.members) or "VMs",
    )
