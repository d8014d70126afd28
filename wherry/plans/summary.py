"""A plan's status, whose size does not depend on the number of VMs. Pure."""

from textwrap import shorten

from wherry.plans.members import UNDONE, MemberState
from wherry.plans.snapshot import PlanDecision, PlanSnapshot
from wherry.plans.waves import longest_down
from wherry.resources.objects import Object
from wherry.resources.plans import Downtime, Problem, Tally

_PROBLEMS = 20
_DOWN = 100
_MESSAGE = 300


def status_fields(snapshot: PlanSnapshot, decision: PlanDecision) -> Object:
    waves = {name: wave.tally for name, wave in snapshot.waves.items()}
    total = Tally(
        **{name: sum(getattr(one, name) for one in waves.values()) for name in Tally.model_fields}
    )
    # Causes before the VMs that were only rolled back with them.
    lost = sorted(
        (
            member
            for member in snapshot.failures
            if member.state not in (MemberState.SKIPPED, *UNDONE) and not member.is_set_aside
        ),
        key=lambda member: member.is_cancelled,
    )
    lost = [member for wave in snapshot.waves.values() for member in wave.not_taken_back] + lost
    problems = [
        Problem(
            vm=member.entry.path, reason=member.reason, message=shorten(member.message, _MESSAGE)
        )
        for member in lost[:_PROBLEMS]
    ]
    slow = (member for wave in snapshot.waves.values() for member in wave.longest_down)
    downtimes = [
        Downtime(vm=member.entry.path, seconds=member.downtime or 0)
        for member in longest_down(slow)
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
