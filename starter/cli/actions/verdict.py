"""The result of a plan's check, for people."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from starter.cli.actions.display import plain, print_table, some_names
from wherry.plans.check.estimate import WaveEstimate, Workload
from wherry.plans.check.rates import Figure, Rates
from wherry.plans.check.verdict import SharedFinding, Verdict
from wherry.resources.sources import SourceSpec
from wherry.util.units import human_size
from wherry.util.wording import counted, human_duration, human_time

_WORDINGS_SHOWN = 10


def print_verdict(verdict: Verdict, workloads: Sequence[Workload], source: SourceSpec) -> None:
    for severity, heading in (("Warning", "Warnings:"), ("Error", "Blockers:")):
        if findings := [one for one in verdict.findings if one.severity == severity]:
            print(f"\n{heading}")
            _print_findings(findings)
    left_out = {
        "Already moved, so that no edit applies": verdict.moved,
        "Being moved now": verdict.under_way,
    }
    for why, names in left_out.items():
        if names:
            print(f"\n{why}: {some_names(names)}")
    if verdict.waves:
        print()
        _print_times(verdict.waves)
        if any(wave.volume_bytes for wave in verdict.waves):
            print()
            _print_room(verdict.waves)
        print(
            "\nThe estimate leaves out waits for people"
            + " and blocked VMs" * bool(verdict.blocked)
            + ". It goes by:"
        )
        _print_rates(verdict.rates, workloads)
        if (host := source.host_limits(1)) and any(w.at_once > host.vms for w in verdict.waves):
            print(f"  VMs being spread over hosts, since one host exports only {host.vms} at once")
    if problems := [(wave.name, one) for wave in verdict.waves for one in wave.problems]:
        print()
        for name, problem in problems:
            print(f"Wave {name} does not fit: {plain(problem)}.")
    if verdict.passed:
        has_windows = any(wave.not_after for wave in verdict.waves)
        fits = ", and every wave fits its window" * has_windows
        print(f"\nThe check has passed: {counted(len(workloads))} can be moved{fits}.")


def failure_of(verdict: Verdict) -> str:
    causes = [f"wave {wave.name} does not fit" for wave in verdict.waves if wave.problems]
    if blocked := len(verdict.blocked):
        verb = "is" if blocked == 1 else "are"
        causes.insert(0, f"{blocked:,} of {counted(verdict.vms)} {verb} blocked")
    return "; ".join(causes)


def _print_findings(findings: list[SharedFinding]) -> None:
    seen, by_vms = Counter[str](), defaultdict[tuple[str, ...], list[SharedFinding]](list)
    for finding in findings:
        seen[finding.reason] += 1
        if seen[finding.reason] <= _WORDINGS_SHOWN:
            by_vms[tuple(finding.vms)].append(finding)
    for vms, shared in by_vms.items():
        print(f"  {some_names(vms)}", *(f"    {plain(finding)}" for finding in shared), sep="\n")
    for reason, count in seen.items():
        if count > _WORDINGS_SHOWN:
            print(f"  {count - _WORDINGS_SHOWN:,} more like those ({reason}); -o json has all")


def _print_times(waves: list[WaveEstimate]) -> None:
    headings = "WAVE", "VMS", "SIZE", "AT ONCE", "COPY AHEAD", "FROM (UTC)", "TAKES"
    rows = [[*headings, "TYPICAL DOWNTIME", "LONGEST", "WINDOW"]]
    for wave in waves:
        spare = (wave.not_after - wave.end_time).total_seconds() if wave.not_after else None
        rows.append(
            [
                *(wave.name, str(wave.vms), human_size(wave.bytes), str(wave.at_once)),
                human_duration(wave.sync_seconds) if wave.sync_seconds else "",
                *(human_time(wave.start_time)[:16], human_duration(wave.seconds)),
                human_duration(wave.typical_downtime_seconds),
                f"{human_duration(wave.longest_downtime_seconds)} ({wave.longest_down_vm})",
                _window(spare),
            ]
        )
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    print_table(list(zip(*columns, strict=True)))


def _window(spare: float | None) -> str:
    if spare is None:
        return "none"
    return f"fits, {human_duration(spare)} to spare" if spare >= 0 else "does not fit"


def _print_room(waves: list[WaveEstimate]) -> None:
    classes = sorted({name for wave in waves for name in wave.volume_bytes})
    rows = [
        [*(wave.volume_bytes.get(name, 0) for name in classes), wave.spool_bytes] for wave in waves
    ]
    total = [*map(sum, list(zip(*rows, strict=True))[:-1]), max(row[-1] for row in rows)]
    names = [*(wave.name for wave in waves), "(all)"]
    headings = [f"VOLUMES ON {name or 'THE DEFAULT CLASS'}" for name in classes]
    print_table(
        [
            ["WAVE", *headings, "SPOOL AT MOST"],
            *(
                [name, *map(human_size, row)]
                for name, row in zip(names, [*rows, total], strict=True)
            ),
        ]
    )


def _print_rates(rates: Rates, workloads: Sequence[Workload]) -> None:
    speed, fixed = rates.bytes_per_second, rates.fixed_seconds
    advice = "; set another with --rate" * (speed.origin == "assumed")
    print(f"  {speed.value / 1e6:.1f} MB/s for each VM at most: {_origin(speed)}{advice}")
    print(
        f"  {human_duration(fixed.value)} to shut a VM down and start the new one: {_origin(fixed)}"
    )
    if any(vm.options.convert_guest for vm in workloads):
        figure = rates.conversion_seconds
        print(f"  {human_duration(figure.value)} to convert a guest: {_origin(figure)}")
    warm = [vm for vm in workloads if vm.options.warm]
    if any(vm.warm_seconds is not None for vm in warm):
        print("  for a warm VM that is being copied, the estimate of its own import")
    if any(vm.warm_seconds is None for vm in warm):
        if known := rates.warm_seconds:
            print(f"  {human_duration(known.value)} for a warm cutover: {_origin(known)}")
        else:
            print("  all of warm.maxDowntimeSeconds for the last pass of a warm VM: assumed")


def _origin(figure: Figure) -> str:
    if figure.origin == "measured":
        return f"measured on {counted(figure.imports, 'finished import')} from this source"
    return "given with --rate" if figure.origin == "given" else "assumed"
