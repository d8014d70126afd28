"""`wherry plan from-csv`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from starter.cli import options as o
from starter.cli.commands.plan import plan

# The plan itself checks exactly, once it is applied.
_ABOUT_THE_MOST_VMS = 5000


@plan.command()
def from_csv(
    file: Annotated[Path, typer.Argument(help="A CSV or .xlsx file, or - for standard input.")],
    source: Annotated[str, typer.Option(help="A VmwareSource's name, or KIND/NAME.")],
    name: Annotated[str | None, typer.Option(help="By default, the file's.")] = None,
    network: o.Networks = None,
    storage_class: o.StorageClass = None,
    transfer: o.TransferOption = None,
    volume: o.Volumes = None,
    bandwidth_limit: o.BandwidthLimit = None,
    reader: o.ReaderOption = None,
    warm: o.Warm = False,
    pass_interval: o.PassInterval = None,
    max_downtime: o.MaxDowntime = None,
    full_comparison: o.FullComparison = False,
    convert_guest: o.ConvertGuest = False,
    luks_secret: o.LuksSecret = None,
    check: o.GuestChecks = None,
    before_shutdown: o.BeforeShutdown = None,
    wave: Annotated[
        list[str] | None, typer.Option(help="Take only these waves, in this order. Repeatable.")
    ] = None,
    all_or_nothing: Annotated[
        list[str] | None, typer.Option(metavar="WAVE", help="Repeatable.")
    ] = None,
    concurrency: Annotated[int | None, typer.Option(min=1, help="VMs copied at once.")] = None,
    failure_budget: Annotated[int, typer.Option(min=0, help="VMs that may fail.")] = 0,
    never_cut_power: o.NeverCutPower = False,
    shutdown_timeout: o.ShutdownTimeout = None,
    source_off_timeout: o.SourceOffTimeout = None,
    require_approval: o.RequireApproval = False,
    not_before: o.NotBefore = None,
    not_after: o.NotAfter = None,
    name_column: Annotated[str | None, typer.Option(help="The heading of the names.")] = None,
    wave_column: Annotated[str | None, typer.Option(help="The heading of the waves.")] = None,
    datacenter: Annotated[str | None, typer.Option(help="Take only its VMs.")] = None,
    vcenter: Annotated[str | None, typer.Option(help="Take only this VI SDK Server's.")] = None,
    encoding: Annotated[str | None, typer.Option(help="If not UTF-8 or UTF-16.")] = None,
    namespace: o.Namespace = None,
    output: o.Output = o.Format.YAML,
) -> None:
    """Print the ImportPlan for a spreadsheet's VMs, such as RVTools' vInfo."""
    from starter.cli.actions.display import note, print_document
    from wherry.errors import Permanent
    from wherry.plans.spreadsheet import Choices, read_sheet, wave_name
    from wherry.plans.tables import LARGEST_FILE
    from wherry.resources.models import parse
    from wherry.resources.plans import PLAN, PlanSpec
    from wherry.resources.registry import source_kind_named
    from wherry.util.names import dns_label

    piped = str(file) == "-"
    choices = Choices(name_column, wave_column, datacenter, wave or (), vcenter, encoding)
    try:
        with sys.stdin.buffer if piped else file.open("rb") as stream:
            sheet = read_sheet(stream.read(LARGEST_FILE + 1), choices)
    except Permanent as error:
        raise Permanent(error.reason, f"{file}: {error.message}") from None
    waves = {wave["name"]: wave for wave in sheet.waves}
    for bound in map(wave_name, all_or_nothing or []):
        if bound not in waves:
            raise typer.BadParameter(f"there is no wave {bound}, only {', '.join(waves)}")
        waves[bound]["allOrNothing"] = True
    kind, _, source_name = source.rpartition("/")
    spec = o.given(
        sourceCluster={"kind": source_kind_named(kind or "vmware").kind, "name": source_name},
        defaults=o.given(
            networkMapping=o.network_mapping(network),
            storageClass=storage_class,
            **o.transfer(transfer, volume, bandwidth_limit),
            reader=reader and reader.value,
            **o.shutdown(never_cut_power, shutdown_timeout, source_off_timeout),
        )
        | o.warm(warm, pass_interval, max_downtime, full_comparison)
        | o.guest(convert_guest, luks_secret, check, before_shutdown),
        concurrency=concurrency,
        failureBudget=failure_budget,
        gate=o.gate(require_approval, not_before, not_after),
        waves=sheet.waves,
    )
    parse(PlanSpec, spec, PLAN.kind)
    metadata = o.given(name=name or dns_label("plan" if piped else file.stem), namespace=namespace)
    if (count := sum(len(wave["vms"]) for wave in sheet.waves)) > _ABOUT_THE_MOST_VMS:
        room = f"a plan has room for about {_ABOUT_THE_MOST_VMS} VMs, and this has {count}"
        note(f"Note: {room}; take a few waves at a time with --wave")
    for line in sheet.notes:
        note(f"Note: {line}")
    typed = {"apiVersion": PLAN.api_version, "kind": PLAN.kind}
    print_document(typed | {"metadata": metadata, "spec": spec}, output)
