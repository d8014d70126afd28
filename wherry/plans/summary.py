"""A plan's status, whose size does not depend on the number of VMs. Pure."""

import heapq
from collections import Counter
from textwrap import shorten

from wherry.plans.members import ACTIVE, LOST, UNDONE, Member, MemberState
from wherry.plans.snapshot import PlanDecision, PlanSnapshot
from wherry.resources.objects import Object
from wherry.resources.plans import Downtime, Problem, Tally

_PROBLEMS = 20
_DOWN = 100
_DOWNTIMES = 10
_MESSAGE = 300


def tally(members: list[Member]) -> Tally:
    counts = Counter(member.state for member in members)
    waiting = sum(member.is_waiting for member in members)
    begun = counts[MemberState.SYNCING] + sum(counts[state] for state in ACTIVE - LOST)
    return Tally(
        vms=len(members),
        unchecked=counts[MemberState.UNCHECKED] + counts[MemberState.CHECKING],
        waiting=waiting,
        importing=begun - waiting,
        down=sum(member.is_down for member in members),
        succeeded=counts[MemberState.SUCCEEDED],
        rolled_back=counts[MemberState.ROLLED_BACK],
        failed=sum(counts[state] for state in LOST - UNDONE),
        bytes=sum(member.bytes for member in members),
    )


def status_fields(snapshot: PlanSnapshot, decision: PlanDecision) -> Object:
    waves = {
        name: tally(snapshot.having(*MemberState, wave=name)) for name in snapshot.roster.waves
    }
    total = Tally(
        **{name: sum(getattr(one, name) for one in waves.values()) for name in Tally.model_fields}
    )
    moved = snapshot.having(MemberState.SUCCEEDED)
    # Causes before the VMs that were only rolled back with them.
    lost = sorted(
        (
            member
            for member in snapshot.failures
            if member.state not in (MemberState.SKIPPED, *UNDONE) and not member.is_set_aside
        ),
        key=lambda member: "cancelled" in member.spec,
    )
    # One that has moved has a reason only if its rollback was refused.
    lost = [member for member in moved if member.reason] + lost
    problems = [
        Problem(
            vm=member.entry.path, reason=member.reason, message=shorten(member.message, _MESSAGE)
        )
        for member in lost[:_PROBLEMS]
    ]
    timed = (member for member in moved if member.downtime is not None)
    downtimes = [
        Downtime(vm=member.entry.path, seconds=member.downtime or 0)
        for member in heapq.nlargest(_DOWNTIMES, timed, key=lambda member: member.downtime or 0)
    ]
    return {
        "phase": decision.reason,
        "wave": decision.wave,
        "progress": f"{total.succeeded}/{total.vms}",
        "total": total.wire(),
        "waves": [{"name": name} | wave.wire() for name, wave in waves.items()],
        "down": [member.entry.path for member in snapshot.down[:_DOWN]] or None,
        "problems": [problem.wire() for problem in problems] or None,
        "unapproved": [member.entry.path for member in snapshot.unapproved[:_PROBLEMS]] or None,
        "longestDowntimes": [downtime.wire() for downtime in downtimes] or None,
    }
