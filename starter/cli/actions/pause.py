"""Pausing a plan, and telling which of its VMs are down."""

import asyncio
from contextlib import closing

from starter.cli.actions.display import note, print_table
from starter.cli.actions.find import find_plan
from starter.cli.actions.session import Session
from wherry.contracts.plans import PlanAction
from wherry.plans.follower import Look, PlanFollower
from wherry.plans.members import Member, MemberState
from wherry.resources.kind import ObjectRef

_PATIENCE_SECONDS = 20
_PART_OF_PAUSING = (PlanAction.STEER, PlanAction.SET_ASIDE)


async def pause(session: Session, name: str, *, keep_off: bool) -> None:
    job = await find_plan(session, name)
    await job.amend({"paused": True} | ({"onPause": "Keep"} if keep_off else {}))
    print(f"{job.name} paused", flush=True)
    with closing(PlanFollower(await session.kube(), ObjectRef.of(job.obj))) as follower:
        try:
            look = await _once_in_effect(follower)
        except TimeoutError:
            return note("No worker has acted on this yet; status.down names the VMs that are down.")
    if not look or not (down := look.snapshot.down):
        return print("No VM is down.")
    rows = [(member.entry.wave, member.entry.path, _fate(look, member)) for member in down]
    return print_table([("WAVE", "DOWN", "WHAT HAPPENS NEXT"), *rows])


async def resume(session: Session, name: str) -> None:
    job = await find_plan(session, name)
    was_paused = job.obj["spec"].get("paused")
    await job.amend({"paused": None, "onPause": None})
    print(f"{job.name} {'resumed' if was_paused else 'is not paused'}")


async def _once_in_effect(follower: PlanFollower) -> Look | None:
    """Until the imports at their gates have been told, another VM may still go down."""
    async with asyncio.timeout(_PATIENCE_SECONDS):
        while (look := await follower.look()) and look.decision.action in _PART_OF_PAUSING:
            await follower.changed.wait()
            follower.changed.clear()
    return look


def _fate(look: Look, member: Member) -> str:
    if member.state in (MemberState.ROLLING_BACK, MemberState.RETURNING):
        return "its source is being started again"
    if member.state is MemberState.SUCCEEDED:
        return "nothing: it did not run when its rollback failed, so see to it"
    if member.state is MemberState.FAILED:
        return "nothing, since onFailure is Keep"
    if look.snapshot.is_half_off(member.entry.wave):
        return "it stays off until the plan is resumed"
    if (
        member.spec.get("hold") == "BeforeStart"
        and not look.snapshot.roster.waves[member.entry.wave]
    ):
        return "it stays off until it is released"
    return "its import goes on, and starts the new VM"
