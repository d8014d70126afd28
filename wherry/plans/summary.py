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
    counts = Counter(one.state for one in members)
    waiting = sum(one.is_waiting for one in members)
    return Tally(
        vms=len(members),
        waiting=waiting,
        importing=sum(counts[state] for state in ACTIVE - LOST) - waiting,
        succeeded=counts[MemberState.SUCCEEDED],
        failed=sum(counts[state] for state in LOST),
        bytes=sum(one.bytes for one in members),
    )


def status_fields(snapshot: PlanSnapshot, decision: PlanDecision) -> Object:
    total = tally(snapshot.members)
    # Causes before the VMs that were only rolled back with them.
    lost = sorted(
        snapshot.having(*LOST - {MemberState.SKIPPED}), key=lambda one: "cancelled" in one.spec
    )
    problems = [
        Problem(vm=one.entry.path, reason=one.reason, message=shorten(one.message, _MESSAGE))
        for one in lost[:_PROBLEMS]
    ]
    downtimes = [
        Downtime(vm=one.entry.path, seconds=one.downtime)
        for one in snapshot.having(MemberState.SUCCEEDED)
        if one.downtime is not None
    ]
    downtimes.sort(key=lambda one: -one.seconds)
    return {
        "phase": decision.reason,
        "wave": decision.wave,
        "progress": f"{total.succeeded}/{total.vms}",
        "total": total.wire(),
        "waves": [
            {"name": name} | tally(snapshot.having(*MemberState, wave=name)).wire()
            for name in snapshot.roster.waves
        ],
        "problems": [one.wire() for one in problems] or None,
        "unapproved": [one.entry.path for one in snapshot.unapproved()[:_PROBLEMS]] or None,
        "longestDowntimes": [one.wire() for one in downtimes[:_DOWNTIMES]] or None,
    }
