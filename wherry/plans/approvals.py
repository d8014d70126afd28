"""Binding each approval to the VMs that the plan had when it was given, and keeping holds. Pure."""

from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime

from pydantic import ValidationError

from wherry.plans.roster import Approval, Place, Roster, RosterEntry
from wherry.resources.objects import Object, annotations
from wherry.resources.plans import PlanSpec

_UNAPPROVED: Object = {"approved": False, "approved_by": None}


def annotation_for(wave: str | None) -> str:
    """Where `wherry approve` leaves its Approval."""
    return f"approval.wherry.dev/{wave}" if wave else "wherry.dev/approval"


def are_recorded(roster: Roster, spec: PlanSpec) -> bool:
    asked = spec.approval, spec.wave_approvals, _holds(roster, spec)
    return (roster.approval, roster.wave_approvals, roster.holds) == asked


def covers(roster: Roster, spec: PlanSpec, entry: RosterEntry) -> bool:
    """Whether an approval that stands was given for this VM."""
    if _is_approved_with_wave(roster, entry):
        return True
    return entry.approved and spec.approval is not None and not spec.needs_own_approval(entry.wave)


def recorded(roster: Roster, spec: PlanSpec, plan: Object, past: Collection[Place]) -> Roster:
    """With the approvals that were given or withdrawn since. VMs that are `past` their gate keep
    the one that they went by."""
    # A lower number comes from an old manifest, and approves nothing.
    if spec.approval is not None and spec.approval < (roster.approval or 0):
        roster = roster.model_copy(update={"approval": spec.approval})
    elif spec.approval != roster.approval:
        index, roster = _logged(roster, plan, None, spec.approval)
        changes = {entry.place: {"approved": index is not None} for entry in roster.entries}
        roster = roster.changing(changes, approval=spec.approval)
        roster = roster.changing(
            {
                entry.place: {"approved_by": index}
                for entry in roster.entries
                if not (entry.place in past or spec.needs_own_approval(entry.wave))
                if not _is_approved_with_wave(roster, entry)
            }
        )
    numbers = spec.wave_approvals
    for wave in numbers | roster.wave_approvals:
        number, before = numbers.get(wave, 0), roster.wave_approvals.get(wave, 0)
        if number != before:
            index, roster = _logged(roster, plan, wave, number if number > before else None)
            places = (e.place for e in roster.entries if e.wave == wave and e.place not in past)
            roster = roster.changing({place: {"approved_by": index} for place in places})
    return roster.model_copy(update={"wave_approvals": numbers, "holds": _holds(roster, spec)})


def withdrawn(roster: Roster, past: Collection[Place]) -> Roster:
    places = (entry.place for entry in roster.entries if entry.place not in past)
    return roster.changing(dict.fromkeys(places, _UNAPPROVED))


def _holds(roster: Roster, spec: PlanSpec) -> list[str]:
    """A plan that is made anew from a survey lacks the waves that have moved."""
    dropped = roster.waves.keys() - spec.wave_named.keys()
    held = (wave.name for wave in spec.waves if wave.hold_after)
    return sorted({*held, *dropped.intersection(roster.holds)})


def _is_approved_with_wave(roster: Roster, entry: RosterEntry) -> bool:
    approval = roster.approval_of(entry)
    return approval is not None and approval.wave == entry.wave


def _logged(
    roster: Roster, plan: Object, wave: str | None, number: int | None
) -> tuple[int | None, Roster]:
    if number is None:
        return None, roster
    approval = Approval(wave=wave, number=number, time=datetime.now(UTC))
    with suppress(ValidationError):
        noted = Approval.model_validate_json(annotations(plan).get(annotation_for(wave), ""))
        # An annotation outlives its approval, and must not lend its name to the next.
        if (noted.wave, noted.number) == (wave, number) and noted not in roster.approvals:
            approval = noted
    log = [*roster.approvals, approval]
    return len(log) - 1, roster.model_copy(update={"approvals": log})
