"""The steps from a sheet's waves to a manifest that can be applied."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import typer

from wherry.errors import Permanent
from wherry.imports.metadata import label_findings
from wherry.plans.spreadsheet import Choices, Sheet, read_sheet, some_of, wave_name
from wherry.plans.tables import LARGEST_FILE
from wherry.resources.imports import ImportSpec
from wherry.resources.models import parse
from wherry.resources.objects import Object
from wherry.resources.plans import MOST_VMS, PLAN, PlanSpec
from wherry.util.names import DNS_NAME, dns_label
from wherry.util.units import KIB, human_size

# etcd takes 1,536 KiB, and the plan's status and managed fields need some of that.
_LARGEST_MANIFEST = 1400 * KIB
# All annotations together may have 256 KiB, and a client-side apply copies the manifest into one.
_LARGEST_FOR_CLIENT_SIDE = 250 * KIB
_SPLIT = "make several plans, taking a few waves at a time with --wave"


def read(file: Path, choices: Choices) -> Sheet:
    try:
        with sys.stdin.buffer if str(file) == "-" else file.open("rb") as stream:
            sheet = read_sheet(stream.read(LARGEST_FILE + 1), choices)
    except Permanent as error:
        raise Permanent(error.reason, f"{file}: {error.message}") from None
    if (count := len(_vms(sheet))) > MOST_VMS:
        message = f"a plan has room for {MOST_VMS:,} VMs, and this has {count:,}"
        raise Permanent("PlanTooLarge", f"{message}; {_SPLIT}")
    return sheet


def mark_waves(sheet: Sheet, field: str, names: list[str]) -> None:
    waves = {wave["name"]: wave for wave in sheet.waves}
    for name in map(wave_name, names):
        if name in waves:
            waves[name][field] = True
        elif name not in sheet.moved_waves:
            raise typer.BadParameter(f"there is no wave {name}, only {', '.join(waves)}")


def share_out_warm(sheet: Sheet, fields: Object, *, or_cold: bool) -> Object:
    """Returns what goes into the defaults. No VM can undo a default, so with some that must move
    cold, each of the others gets `warm` itself."""
    if not ("warm" in fields and sheet.cold):
        return fields
    named = some_of([vm["name"] for vm in sheet.cold])
    if not or_cold:
        sheet.notes.append(
            f"these VMs cannot go warm as they are: {named}; --or-cold moves them cold"
        )
        return fields
    sheet.notes.append(f"these VMs move cold, and are off for their whole copy: {named}")
    cold = set(map(id, sheet.cold))
    for vm in (vm for vm in _vms(sheet) if id(vm) not in cold):
        # A copy, or YAML would get an anchor and thousands of aliases.
        vm["warm"] = dict(fields["warm"])
    return {name: value for name, value in fields.items() if name != "warm"}


def target_namespaces(sheet: Sheet, default: str | None) -> list[str]:
    named = {vm.get("targetNamespace") for vm in _vms(sheet)} | {default}
    return sorted(filter(None, named))


def review(manifest: Object) -> Iterator[str]:
    """Raises if the cluster would refuse it, and yields what its author should know."""
    spec = parse(PlanSpec, manifest["spec"], PLAN.kind)
    if not re.fullmatch(DNS_NAME, name := manifest["metadata"]["name"]):
        raise typer.BadParameter(f"{name!r} may hold only a-z, 0-9, and inner hyphens and dots")
    _require_valid_labels(spec)
    yield from _target_clashes(spec)
    size = len(json.dumps(manifest, separators=(",", ":"), ensure_ascii=False).encode())
    if size > _LARGEST_MANIFEST:
        message = f"this plan takes {human_size(size)}, more than Kubernetes stores in one object"
        raise Permanent("PlanTooLarge", f"{message}; {_SPLIT}")
    if size > _LARGEST_FOR_CLIENT_SIDE:
        yield f"this plan takes {human_size(size)}, so it needs `kubectl apply --server-side`"
    waits = spec.gate.not_before and spec.gate.not_before > datetime.now(UTC)
    if not (waits or spec.dry_run or spec.gate.require_approval or spec.waves[0].require_approval):
        yield (
            "once it is applied, this plan shuts VMs down without asking; "
            "--approve-each-wave, --require-approval or --not-before makes it wait"
        )


def _target_clashes(spec: PlanSpec) -> Iterator[str]:
    """The plan would stop at the first, and so take an edit for each."""
    targets = Counter(
        (
            vm.target_namespace or spec.defaults.target_namespace,
            vm.target_name or dns_label(vm.name),
        )
        for wave in spec.waves
        for vm in wave.vms
    )
    if clashes := [name for (_, name), count in targets.items() if count > 1]:
        yield (
            f"the plan will refuse to run, since several VMs would become {some_of(clashes)}; "
            "tell them apart in a column headed Target name"
        )


def _require_valid_labels(spec: PlanSpec) -> None:
    """By preflight's rule. The sheet's values are valid already, so only its keys are asked."""
    keys = {key: "" for wave in spec.waves for vm in wave.vms for key in vm.labels}
    labels = keys | spec.defaults.labels
    one = ImportSpec(source_cluster=spec.source_cluster, virtual_machine_name="any", labels=labels)
    if finding := next(label_findings(one), None):
        raise Permanent(finding.reason, f"{finding.message}; {finding.remedy}")


def _vms(sheet: Sheet) -> list[Object]:
    return [vm for wave in sheet.waves for vm in wave["vms"]]
