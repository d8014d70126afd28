"""What a dry run's imports say: which VMs are blocked, and what there is to move."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from wherry.plans.check.edition import NextEdition
from wherry.plans.check.estimate import WaveEstimate, Workload
from wherry.plans.check.rates import Rates
from wherry.plans.members import Member, MemberState
from wherry.resources.findings import Finding
from wherry.resources.imports import ImportOptions
from wherry.resources.models import Model
from wherry.resources.objects import Object, dig


class SharedFinding(Finding):
    """Where its message or remedy had the name of a VM, it has `the VM`."""

    vms: list[str]


class Verdict(Model):
    passed: bool
    vms: int
    blocked: list[str]
    moved: list[str]
    """By the plan of this name that is in the cluster, as is the next."""
    under_way: list[str]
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
    findings: list[SharedFinding]

    def verdict(self, rates: Rates, waves: list[WaveEstimate]) -> Verdict:
        others = self.blocked, self.moved, self.under_way
        return Verdict(
            passed=not (self.blocked or any(wave.problems for wave in waves)),
            vms=len(self.workloads) + sum(map(len, others)),
            blocked=self.blocked,
            moved=self.moved,
            under_way=self.under_way,
            findings=self.findings,
            rates=rates,
            waves=waves,
        )


def sort_out(checked: Sequence[Member], edition: NextEdition, default_class: str = "") -> Sorted:
    syncing = [_syncing(own, spec) for own, spec in edition.syncing]
    found = Sorted(syncing, [], edition.moved, edition.under_way, [])
    sharing: defaultdict[Finding, list[str]] = defaultdict(list)
    for member in checked:
        for finding in dict.fromkeys(_findings(member)):
            sharing[finding].append(member.entry.path)
        if outline := dig(member.obj, "status", "plan"):
            found.workloads.append(_workload(member, outline, default_class))
        else:
            found.blocked.append(member.entry.path)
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


def _workload(member: Member, outline: Object, default_class: str) -> Workload:
    volumes = [
        (
            dig(disk, "claim", "storageClassName")
            or disk.get("storageClass", outline["storageClass"])
            or default_class,
            disk["capacity"],
        )
        for disk in outline["disks"]
    ]
    return Workload(
        wave=member.entry.wave,
        name=member.entry.path,
        bytes=outline["bytesToCopy"],
        options=_options(member.spec),
        is_running=outline.get("sourceRunning", True),
        volumes=volumes,
        uses_spool=outline.get("transfer") != "Direct",
    )


def _syncing(own: Member, spec: Object) -> Workload:
    warm = dig(own.obj, "status", "warm", default={})
    seconds = warm.get("estimatedDowntimeSeconds")
    # The estimator adds the conversion and the comparison itself.
    if seconds is not None:
        seconds -= warm.get("estimatedConversionSeconds", 0)
    return Workload(
        wave=own.entry.wave,
        name=own.entry.path,
        bytes=own.bytes,
        options=_options(spec),
        is_verified=own.may_take_turn,
        warm_seconds=None if dig(own.spec, "warm", "fullComparison") else seconds,
    )


def _options(spec: Object) -> ImportOptions:
    timed = ("warm", "convertGuest", "bandwidthLimit", "timeouts")
    return ImportOptions.model_validate({name: spec.get(name) for name in timed})
