"""`wherry plan from-csv`."""

from pathlib import Path
from typing import Annotated

import typer

from starter.cli import options as o
from starter.cli.commands.plan import plan
from starter.cli.import_options import with_import_options
from wherry.resources.objects import Object

_Waves = list[str] | None


@plan.command()
@with_import_options
def from_csv(
    file: Annotated[Path, typer.Argument(help="A CSV or .xlsx file, or - for standard input.")],
    source: Annotated[str, typer.Option(help="A VmwareSource's name, or KIND/NAME.")],
    *,
    name: Annotated[str | None, typer.Option(help="By default, the file's.")] = None,
    import_options: Object,
    or_cold: Annotated[
        bool, typer.Option("--or-cold", help="With --warm, move cold what cannot go warm.")
    ] = False,
    wave: Annotated[
        _Waves, typer.Option(help="Take only these waves, in this order. Repeatable.")
    ] = None,
    all_or_nothing: Annotated[_Waves, typer.Option(metavar="WAVE", help="Repeatable.")] = None,
    hold_after: Annotated[
        _Waves, typer.Option(metavar="WAVE", help="Then wait for `wherry release`. Repeatable.")
    ] = None,
    concurrency: Annotated[int | None, typer.Option(min=1, help="VMs copied at once.")] = None,
    failure_budget: Annotated[int, typer.Option(min=0, help="VMs that may fail.")] = 0,
    require_approval: o.RequireApproval = False,
    approve_each_wave: Annotated[
        bool, typer.Option("--approve-each-wave", help="Each wave waits for its own approval.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Make a plan that stops after its preflight.")
    ] = False,
    not_before: o.NotBefore = None,
    not_after: o.NotAfter = None,
    name_column: Annotated[str | None, typer.Option(help="The heading of the names.")] = None,
    wave_column: Annotated[str | None, typer.Option(help="The heading of the waves.")] = None,
    label_column: Annotated[
        list[str] | None,
        typer.Option(metavar="HEADING[=KEY]", help="Make a label of this column. Repeatable."),
    ] = None,
    datacenter: Annotated[str | None, typer.Option(help="Take only its VMs.")] = None,
    vcenter: Annotated[str | None, typer.Option(help="Take only this VI SDK Server's.")] = None,
    encoding: Annotated[str | None, typer.Option(help="If not UTF-8 or UTF-16.")] = None,
    namespace: o.Namespace = None,
    output: o.Output = o.Format.YAML,
) -> None:
    """Print the ImportPlan for a sheet of VMs, from `wherry vms -o csv`, RVTools or your own."""
    if or_cold and "warm" not in import_options:
        raise typer.BadParameter("--or-cold needs --warm")
    from starter.cli.actions import sheet_plan
    from starter.cli.actions.display import note, plain, print_document
    from wherry.plans.spreadsheet import Choices
    from wherry.resources.plans import PLAN
    from wherry.resources.registry import source_kind_named
    from wherry.util.names import dns_label

    choices = Choices(
        name_column, wave_column, datacenter, wave or (), vcenter, encoding, label_column or ()
    )
    sheet = sheet_plan.read(file, choices)
    sheet_plan.mark_waves(sheet, "allOrNothing", all_or_nothing or [])
    sheet_plan.mark_waves(sheet, "holdAfter", hold_after or [])
    for each in sheet.waves if approve_each_wave else []:
        each["requireApproval"] = True
    defaults = sheet_plan.share_out_warm(sheet, import_options, or_cold=or_cold)
    kind, _, source_name = source.rpartition("/")
    spec = o.given(
        sourceCluster={"kind": source_kind_named(kind or "vmware").kind, "name": source_name},
        defaults=defaults,
        targetNamespaces=sheet_plan.target_namespaces(sheet, defaults.get("targetNamespace")),
        concurrency=concurrency,
        failureBudget=failure_budget,
        gate=o.gate(require_approval, not_before, not_after),
        dryRun=dry_run,
        waves=sheet.waves,
    )
    name = name or dns_label("plan" if str(file) == "-" else file.stem)
    typed = {"apiVersion": PLAN.api_version, "kind": PLAN.kind}
    manifest = typed | {"metadata": o.given(name=name, namespace=namespace), "spec": spec}
    for line in [*sheet.notes, *sheet_plan.review(manifest)]:
        note(f"Note: {plain(line)}")
    print_document(manifest, output)
