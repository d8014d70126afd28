"""Waiting until a plan has something to do or to say."""

import asyncio
from contextlib import suppress

from activities.common.context import Attempt
from activities.common.implementation import implements
from wherry.contracts.base import StatusUpdate
from wherry.contracts.plans import WATCH_PLAN, Standing, Watching
from wherry.kube.status import write_status
from wherry.kube.wakeups import On
from wherry.kube.watch import Listed, list_and_watch
from wherry.plans.decide import Decision, Situation, decide, names_of
from wherry.plans.members import State
from wherry.plans.store import Store
from wherry.plans.summary import status_fields, tally
from wherry.resources.imports import AT_GATE_REASON
from wherry.resources.objects import Object

# Imports write their progress many times a second between them.
_CALM_SECONDS = 0.25


@implements(WATCH_PLAN)
async def watch_plan(at: Attempt, watching: Watching) -> Standing:
    store = Store(at.kube, watching.owner)
    imports: dict[str, Object] = {}
    listed = asyncio.Event()

    async def follow(woken: asyncio.Event) -> None:
        # A copy is safe here: this step changes no import, and each call lists them anew.
        async for event in list_and_watch(at.kube, store.selection):
            if isinstance(event, Listed):
                imports.clear()
                imports.update({obj["metadata"]["name"]: obj for obj in event.objects})
                listed.set()
            elif event.deleted:
                imports.pop(event.obj["metadata"]["name"], None)
            else:
                imports[event.obj["metadata"]["name"]] = event.obj
            woken.set()

    with at.env.wakeups.subscribe(On.owner(watching.owner)) as woken:
        following = asyncio.create_task(follow(woken))
        try:
            roster = await store.roster()
            await listed.wait()
            while obj := await at.kube.resolve(watching.owner):
                woken.clear()
                now = store.situation(obj, roster, imports, watching.setback)
                decision = decide(now)
                await _show(at, obj, now, decision)
                ended = decision.state != "Reconciling"
                if ended or decision.action or decision.message != watching.known:
                    return _standing(obj, now, decision)
                # No watch fires when a time comes.
                timed = decision.reason == AT_GATE_REASON
                with suppress(TimeoutError):
                    pause = at.settings.poll_seconds if timed else at.settings.resync_seconds
                    await asyncio.wait_for(woken.wait(), pause)
                await asyncio.sleep(_CALM_SECONDS)
        finally:
            following.cancel()
    return Standing(state="Stalled", reason="Cancelled", message="the plan was deleted")


async def _show(at: Attempt, obj: Object, now: Situation, decision: Decision) -> None:
    fields = status_fields(now, decision)
    moved = tally(now.having(State.SUCCEEDED)).bytes
    at.beat(message=f"{fields['progress']} VMs moved", done=moved, total=fields["total"]["bytes"])
    status = obj.get("status") or {}
    if any(status.get(name) != value for name, value in fields.items()):
        await write_status(at.kube, StatusUpdate(owner=at.owner, fields=fields))


def _standing(obj: Object, now: Situation, decision: Decision) -> Standing:
    return Standing(
        state=decision.state,
        reason=decision.reason,
        message=decision.message,
        generation=obj["metadata"]["generation"],
        wave=decision.wave,
        total=tally(now.members),
        action=decision.action,
        subject=names_of(decision.members) or "VMs",
    )
