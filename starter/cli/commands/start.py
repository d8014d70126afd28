"""`wherry import`, `migrate` and `evacuate`."""

from typing import Annotated

import typer

from starter.cli import options as o
from starter.cli.app import app

_SOURCE = "A source's name, or KIND/NAME as in vmware/lab."
_Timeout = Annotated[int | None, typer.Option(min=1, help="Seconds that moving one VM may take.")]


@app.command("import")
def import_(
    source: Annotated[str, typer.Argument(help=_SOURCE)],
    vm: Annotated[str, typer.Argument(help="The VM's name at the source.")],
    folder: Annotated[str | None, typer.Option(help="The VM's folder at the source.")] = None,
    target_name: Annotated[str | None, typer.Option(help="The new VM's name.")] = None,
    target_namespace: o.TargetNamespace = None,
    label: o.Labels = None,
    network: o.Networks = None,
    storage_class: o.StorageClass = None,
    datastore: o.Datastores = None,
    destination: o.Destination = None,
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
    force_power_off: Annotated[
        bool, typer.Option("--force-power-off", help="Cut power instead of asking the guest.")
    ] = False,
    never_cut_power: o.NeverCutPower = False,
    shutdown_timeout: o.ShutdownTimeout = None,
    source_off_timeout: o.SourceOffTimeout = None,
    allow_second_copy: Annotated[
        bool, typer.Option("--allow-second-copy", help="Import a VM that is already here.")
    ] = False,
    leave_halted: Annotated[
        bool, typer.Option("--leave-halted", help="Do not start the new VM.")
    ] = False,
    require_approval: o.RequireApproval = False,
    not_before: o.NotBefore = None,
    not_after: o.NotAfter = None,
    hold: o.Hold = None,
    dry_run: o.DryRun = False,
    detach: o.Detach = False,
    namespace: o.Namespace = None,
    context: o.Context = None,
    output: o.Output = o.Format.TABLE,
) -> None:
    """Import a VM, and follow it."""
    fields = o.given(
        virtualMachineName=vm,
        folder=folder,
        targetName=target_name,
        networkMapping=o.network_mapping(network),
        storageClass=storage_class,
        storageMapping=o.storage_mapping(datastore),
        destination=destination and destination.value,
        targetNamespace=target_namespace,
        labels=o.labels(label),
        hold=hold and hold.value,
        **o.transfer(transfer, volume, bandwidth_limit),
        reader=reader and reader.value,
        forcePowerOff=force_power_off,
        **o.shutdown(never_cut_power, shutdown_timeout, source_off_timeout),
        allowSecondCopy=allow_second_copy,
        leaveHalted=leave_halted,
        gate=o.gate(require_approval, not_before, not_after),
    ) | o.warm(warm, pass_interval, max_downtime, full_comparison)
    fields |= o.guest(convert_guest, luks_secret, check, before_shutdown)
    from starter.cli.actions import start
    from starter.cli.actions.session import Session
    from starter.cli.actions.sources import find_source
    from wherry.resources.imports import IMPORT

    async def command(session: Session) -> None:
        found = await find_source(session, source)
        spec = fields | {
            "sourceCluster": {"kind": found["kind"], "name": found["metadata"]["name"]}
        }
        if dry_run:
            await start.preview_import(session, target_name or vm, spec, output)
        else:
            await start.start(session, IMPORT, target_name or vm, spec, output, detach=detach)

    Session(namespace, context).run(command)


@app.command()
def migrate(
    vm: str,
    to: Annotated[str | None, typer.Option(metavar="NODE", help="By default, any.")] = None,
    backend: Annotated[str | None, typer.Option(help="Virtink, KubeVirt or Proxmox.")] = None,
    timeout: _Timeout = None,
    dry_run: o.DryRun = False,
    detach: o.Detach = False,
    namespace: o.Namespace = None,
    context: o.Context = None,
    output: o.Output = o.Format.TABLE,
) -> None:
    """Move a running VM to another node, and follow it."""
    from starter.cli.actions import migrate, preview
    from starter.cli.actions.session import Session

    spec = o.given(vmName=vm, targetNode=to, backend=backend, timeoutSeconds=timeout)
    Session(namespace, context).run(
        lambda session: (
            preview.preview_migration(session, spec, output)
            if dry_run
            else migrate.migrate(session, spec, output, detach=detach)
        )
    )


@app.command()
def evacuate(
    node: str,
    parallel: Annotated[int | None, typer.Option(min=1, help="VMs leaving it at once.")] = None,
    timeout: _Timeout = None,
    dry_run: o.DryRun = False,
    detach: o.Detach = False,
    context: o.Context = None,
    output: o.Output = o.Format.TABLE,
) -> None:
    """Cordon a node, move its VMs off, and follow that."""
    from starter.cli.actions import preview, start
    from starter.cli.actions.session import Session
    from wherry.resources.migrations import NODE_EVACUATION

    spec = o.given(
        nodeName=node, maxParallel=parallel, maxParallelPerNode=parallel, timeoutSeconds=timeout
    )
    Session(None, context).run(
        lambda session: (
            preview.preview_evacuation(session, spec, output)
            if dry_run
            else start.start(session, NODE_EVACUATION, node, spec, output, detach=detach)
        )
    )
