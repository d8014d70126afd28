"""A plan's status, whose size does not depend on the number of VMs. Pure."""

from collections import Counter
from textwrap import shorten

from wherry.plans.decide import PlanDecision, PlanSnapshot
from wherry.plans.members import ACTIVE, LOST, Member, MemberState
from wherry.resources.objects import Object
from wherry.resources.plans import Downtime, Problem, Tally

_PROBLEMS = 20
_DOWNTIMES = 10
_MESSAGE = 300


def tally(members: list[Member]) -> Tally:
    counts = Counter(member.state for member in members)
    waiting = sum(member.is_waiting for member in members)
    begun = counts[MemberState.SYNCING] + sum(counts[state] for state in ACTIVE - LOST)
    return Tally(
        vms=len(members),
        waiting=waiting,
        importing=begun - waiting,
        succeeded=counts[MemberState.SUCCEEDED],
        failed=sum(counts[state] for state in LOST),
        bytes=sum(member.bytes for member in members),
    )


def status_fields(snapshot: PlanSnapshot, decision: PlanDecision) -> Object:
    total = tally(snapshot.members)
    # Causes before the VMs that were only rolled back with them.
    lost = sorted(
        (member for member in snapshot.failures() if member.state is not MemberState.SKIPPED),
        key=lambda member: "cancelled" in member.spec,
    )
    problems = [
        Problem(
            vm=member.entry.path, reason=member.reason, message=shorten(member.message, _MESSAGE)
        )
        for member in lost[:_PROBLEMS]
    ]
    downtimes = [
        Downtime(vm=member.entry.path, seconds=member.downtime)
        for member in snapshot.having(MemberState.SUCCEEDED)
        if member.downtime is not None
    ]
    downtimes.sort(key=lambda downtime: -downtime.seconds)
    return {
        "phase": decision.reason,
        "wave": decision.wave,
        "progress": f"{total.succeeded}/{total.vms}",
        "total": total.wire(),
        "waves": [
            {"name": name} | tally(snapshot.having(*MemberState, wave=name)).wire()
            for name in snapshot.roster.waves
        ],
        "problems": [problem.wire() for problem in problems] or None,
        "unapproved": [member.entry.path for member in snapshot.unapproved()[:_PROBLEMS]] or None,
        "longestDowntimes": [downtime.wire() for downtime in downtimes[:_DOWNTIMES]] or None,
    }
