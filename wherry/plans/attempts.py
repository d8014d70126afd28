"""What a plan keeps of an import that it replaces, for its report. Pure."""

from textwrap import shorten

from wherry.plans.members import SET_ASIDE, Member
from wherry.plans.moments import moments_of
from wherry.plans.roster import Attempt
from wherry.resources.conditions import find_condition
from wherry.resources.objects import annotations

# A page of the roster must fit into a ConfigMap.
_MOST_KEPT, _LONGEST_MESSAGE = 3, 400


def attempts_including(member: Member) -> tuple[Attempt, ...]:
    """The VM's earlier attempts, and its present import if that shut it down."""
    earlier, obj = member.entry.earlier_attempts, member.obj
    moments = moments_of(obj)
    if not (obj and moments.shut_down):
        return earlier
    end = find_condition(obj, "Ready")
    attempt = Attempt(
        reason="Paused" if SET_ASIDE in annotations(obj) else end.get("reason", ""),
        message=shorten(end.get("message", ""), _LONGEST_MESSAGE),
        shutdown_time=moments.shut_down,
        downtime_seconds=member.downtime,
        end_time=moments.rolled_back or moments.ended,
    )
    return earlier if attempt in earlier else (*earlier, attempt)[-_MOST_KEPT:]
