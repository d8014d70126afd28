"""What a dry run's imports say: which VMs are blocked, and what there is to move."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from wherry.plans.check.estimate import WaveEstimate, Workload
from wherry.plans.check.rates import Rates
from wherry.plans.members import ACTIVE, Member, MemberState
from wherry.plans.roster import Roster
from wherry.resources.findings import Finding
from wherry.resources.imports import ImportOptions
from wherry.resources.models import Model
from wherry.resources.objects import Object, dig
from wherry.resources.plans import PlanSpec


class SharedFinding(Finding):
    """Where its message or remedy had the name of a VM, it has `the VM`."""

    vms: list[str]


class Verdict(Model):
    passed: bool
    vms: int
    blocked: list[str]
    moved: list[str]
    """By the plan of this name that is in the cluster, as are the next two."""
    under_way: list[str]
    not_selected: list[str]
    """That plan has begun, so its folders and patterns no longer add these."""
    findings: list[SharedFinding]
    rates: Rates
    waves: list[WaveEstimate]


@dataclass(frozen=True)
class Sorted:
    """The VMs of a dry run, by what is to become of them."""

    workloads: list[Workload]
    blocked: list[str]
    moved: list[str]
    under_way: list[str]
    not_selected: list[str]
    findings: list[SharedFinding]

    def verdict(self, rates: Rates, waves: list[WaveEstimate]) -> Verdict:
        others = self.blocked, self.moved, self.under_way, self.not_selected
        return Verdict(
            passed=not (self.blocked or any(wave.problems for wave in waves)),
            vms=len(self.workloads) + sum(map(len, others)),
            blocked=self.blocked,
            moved=self.moved,
            under_way=self.under_way,
            not_selected=self.not_selected,
            findings=self.findings,
            rates=rates,
            waves=waves,
        )


def sort_out(
    spec: PlanSpec, checked: Sequence[Member], live_roster: Roster, live: Sequence[Member]
) -> Sorted:
    """`live` are of the plan that the manifest would update. A VM that this has taken cannot pass
    a second plan's preflight, and is not blocked for that."""
    found = Sorted([], [], [], [], [], [])
    taken = {member.entry.place: member for member in live}
    named = {vm.name for wave in spec.waves for vm in wave.vms}
    sharing: defaultdict[Finding, list[str]] = defaultdict(list)
    for member in checked:
        path, own = member.entry.path, taken.get(member.entry.place)
        if own and own.state is MemberState.SUCCEEDED:
            found.moved.append(path)
        elif own and own.state in (*ACTIVE, MemberState.RETURNING):
            found.under_way.append(path)
        elif own and own.state is MemberState.SYNCING:
            found.workloads.append(_syncing(member, own))
        elif live_roster.frozen and not own and member.entry.name not in named:
            found.not_selected.append(path)
        else:
            for finding in dict.fromkeys(_findings(member)):
                sharing[finding].append(path)
            if outline := dig(member.obj, "status", "plan"):
                found.workloads.append(_workload(member, outline))
            else:
                found.blocked.append(path)
    found.findings.extend(SharedFinding(**dict(one), vms=vms) for one, vms in sharing.items())
    found.findings.sort(key=lambda one: (one.severity, -len(one.vms), one.reason))
    return found


def _findings(member: Member) -> Iterator[Finding]:
    listed = map(Finding.model_validate, dig(member.obj, "status", "findings", default=[]))
    findings = list(listed)
    if member.state is MemberState.BLOCKED and all(one.severity != "Error" for one in findings):
        findings.append(Finding.error(member.reason, member.message))
    name = re.compile(rf"(?<![\w/.'-]){re.escape(member.entry.name)}(?![\w/.'-])")
    for one in findings:
        texts = {"message": one.message, "remedy": one.remedy}
        yield one.model_copy(update={k: name.sub("the VM", v, count=1) for k, v in texts.items()})


def _workload(member: Member, outline: Object) -> Workload:
    volumes = [
        (
            dig(disk, "claim", "storageClassName")
            or disk.get("storageClass", outline["storageClass"]),
            disk["capacity"],
        )
        for disk in outline["disks"]
    ]
    return Workload(
        wave=member.entry.wave,
        name=member.entry.path,
        bytes=outline["bytesToCopy"],
        options=_options(member),
        volumes=volumes,
        uses_spool=outline.get("transfer") != "Direct",
    )


def _syncing(member: Member, own: Member) -> Workload:
    warm, options = dig(own.obj, "status", "warm", default={}), _options(member)
    seconds = warm.get("estimatedDowntimeSeconds")
    # The estimator adds the conversion and the comparison itself.
    if seconds is not None:
        seconds -= warm.get("estimatedConversionSeconds", 0)
    return Workload(
        wave=member.entry.wave,
        name=member.entry.path,
        bytes=own.bytes,
        options=options,
        is_verified=own.may_take_turn,
        warm_seconds=None if dig(own.spec, "warm", "fullComparison") else seconds,
    )


def _options(member: Member) -> ImportOptions:
    timed = ("warm", "convertGuest", "bandwidthLimit", "timeouts")
    return ImportOptions.model_validate({name: member.spec.get(name) for name in timed})
