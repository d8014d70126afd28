"""`wherry import`, `migrate` and `evacuate`."""

from typing import Annotated

import typer

from starter.cli import options as o
from starter.cli.app import app
from starter.cli.import_options import with_import_options
from wherry.resources.objects import Object

_SOURCE = "A source's name, or KIND/NAME as in vmware/lab."
_Timeout = Annotated[int | None, typer.Option(min=1, help="Seconds that moving one VM may take.")]


@app.command("import")
@with_import_options
def import_(
    source: Annotated[str, typer.Argument(help=_SOURCE)],
    vm: Annotated[str, typer.Argument(help="The VM's name at the source.")],
    *,
    folder: Annotated[str | None, typer.Option(help="The VM's folder at the source.")] = None,
    target_name: Annotated[str | None, typer.Option(help="The new VM's name.")] = None,
    import_options: Object,
    require_approval: o.RequireApproval = False,
    not_before: o.NotBefore = None,
    not_after: o.NotAfter = None,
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
        gate=o.gate(require_approval, not_before, not_after),
    )
    fields |= import_options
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
