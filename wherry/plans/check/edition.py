"""What a manifest would make of the plan that it updates. Pure."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

from wherry.plans.members import ACTIVE, Member, MemberState
from wherry.plans.selection import known_vms
from wherry.plans.snapshot import PlanSnapshot
from wherry.resources.objects import Object
from wherry.resources.plans import PlanSpec


@dataclass(frozen=True)
class NextEdition:
    waves_to_check: list[Object]
    """As in a spec."""
    moved: list[str] = field(default_factory=list)
    under_way: list[str] = field(default_factory=list)
    syncing: list[tuple[Member, Object]] = field(default_factory=list)
    """Each in its new wave, and with the spec that its import would have."""


def next_edition(spec: PlanSpec, live: PlanSnapshot | None) -> NextEdition:
    """A plan that has begun selects by rules of its own, and the VMs that it has taken could not
    pass a second plan's preflight. Raises if it would refuse the edit."""
    if live is None or not live.roster.frozen:
        return NextEdition([wave.as_written() for wave in spec.waves])
    # As after a retry, so that the VMs that have failed are checked with their new fields.
    retried = spec.model_copy(update={"retries": live.roster.retries + 1})
    roster = live.reselected(retried, known_vms(live.roster))
    known = {member.entry.place: member for member in live.members}
    edition, vms = NextEdition([]), defaultdict[str, list[Object]](list)
    for entry in roster.entries:
        own = known.get(entry.place)
        if own and own.state is MemberState.SUCCEEDED:
            edition.moved.append(entry.path)
        elif own and own.state in (*ACTIVE, MemberState.RETURNING):
            edition.under_way.append(entry.path)
        elif own and own.state is MemberState.SYNCING:
            edition.syncing.append((replace(own, entry=entry), roster.import_spec(entry)))
        else:
            # A newcomer with no folder is looked up by its name.
            folder = {"folder": entry.folder or "/"} if own or entry.folder else {}
            vms[entry.wave].append({"name": entry.name} | folder | entry.options)
    edition.waves_to_check.extend(
        {"name": wave.name, "allOrNothing": wave.all_or_nothing, "vms": vms[wave.name]}
        for wave in spec.waves
        if wave.name in vms
    )
    return edition
