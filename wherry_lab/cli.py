"""`wherry lab` and `wherry demo`."""

import json
import math
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wherry_lab.base import LabError
from wherry_lab.releases import HARVESTER_RELEASES, NEWEST_HARVESTER

if TYPE_CHECKING:
    from wherry_lab.lab import Lab

lab = typer.Typer(help="Run a local stack with simulated hypervisors.", no_args_is_help=True)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except LabError as error:
        print(f"wherry: {' '.join(str(error).split())}", file=sys.stderr)
        raise typer.Exit(1) from None


@contextmanager
def _the_lab(*, running: bool = True) -> Iterator["Lab"]:
    from wherry_lab.lab import Lab

    with _plain_errors():
        found = Lab()
        if running and not found.is_up:
            raise LabError(f"no lab runs in {found.directory}; start one with `wherry lab up`")
        yield found


@lab.command()
def up(
    openstack: Annotated[
        bool, typer.Option("--openstack", help="Start a real OpenStack as well.")
    ] = False,
    harvester: Annotated[
        str, typer.Option(help=f"The release to stand in for: {', '.join(HARVESTER_RELEASES)}.")
    ] = NEWEST_HARVESTER,
) -> None:
    """Start the lab in the background, with a worker and a starter."""
    with _the_lab(running=False) as found:
        if harvester not in HARVESTER_RELEASES:
            raise LabError(f"--harvester {harvester} is not one of {', '.join(HARVESTER_RELEASES)}")
        found.up()
        found.harvester.install(harvester)
        if openstack:
            print("Starting OpenStack. Installing it, the first time, takes minutes.", flush=True)
            try:
                found.host.add_part("openstack")
            except BaseException:
                found.down()
                raise
        print(f"The lab is up in {found.directory}. Temporal UI: {found.ui}")
        print('Point your shell at it with: eval "$(wherry lab env)"')


@lab.command()
def down() -> None:
    """Stop the lab."""
    with _the_lab(running=False) as found:
        found.down()


@lab.command()
def env() -> None:
    """Print export lines that point kubectl, temporal and wherry at the lab."""
    with _the_lab() as found:
        path = os.pathsep.join([str(found.directory / "bin"), os.environ.get("PATH", "")])
        for name, value in (found.env | {"PATH": path}).items():
            print(f"export {name}={shlex.quote(value)}")


@lab.command(context_settings={"allow_extra_args": True})
def add_vm(
    context: typer.Context,
    name: str,
    disk: Annotated[
        list[Path], typer.Option(help="One or more streamOptimized VMDK or raw files.")
    ],
    writes: Annotated[
        float,
        typer.Option(metavar="MIB", help="MiB a second that the guest writes until it is off."),
    ] = 0,
    guest_id: Annotated[
        str | None,
        typer.Option(
            "--os", metavar="ID", help="vSphere's id of the OS, such as debian12_64Guest."
        ),
    ] = None,
    folder: Annotated[str, typer.Option(help="The VM's folder, such as prod/db.")] = "",
    network: Annotated[
        list[str] | None, typer.Option(help="A network for one NIC. By default, VM Network.")
    ] = None,
) -> None:
    """Put a running VM on the simulated vSphere."""
    # `--disk a b` gives the first as the option and the rest as extra arguments.
    files = [file.absolute() for file in [*disk, *map(Path, context.args)]]
    nics = [{"network": one} for one in network] if network else None
    guest = {"guest_id": guest_id, "guest_os": guest_id} if guest_id else {}
    with _the_lab() as found:
        if not 0 <= writes < math.inf:
            raise LabError(f"--writes {writes:g} is not a number of MiB a second")
        disks = [{"file": file} for file in files]
        found.vsphere.add_vm(name, disks=disks, nics=nics, folder=folder, writes=writes, **guest)


@lab.command()
def add_estate(
    vms: Annotated[int, typer.Option(min=1, max=50_000, help="How many.")] = 30,
    seed: Annotated[int, typer.Option(help="The same seed gives the same estate.")] = 0,
    plain: Annotated[
        bool, typer.Option("--plain", help="Make all alike: running, one disk, no blockers.")
    ] = False,
    folder: Annotated[str, typer.Option(help="Put them all below this folder.")] = "",
    prefix: Annotated[str, typer.Option(help="Begin each name with this.")] = "",
) -> None:
    """Fill the simulated vSphere with a varied estate to practise on."""
    with _the_lab() as found:
        found.vsphere.add_estate(vms=vms, seed=seed, plain=plain, folder=folder, prefix=prefix)
        print(f"Added {vms} VMs. List them with: wherry vms vmware/lab")


@lab.command()
def kill(
    process: Annotated[str, typer.Argument(help="worker, starter, temporal or apiserver")],
) -> None:
    """SIGKILL a process, then start it again."""
    from wherry_lab.lab import KILLABLE

    with _the_lab() as found:
        if process not in KILLABLE:
            raise LabError(f"{process} is not one of {', '.join(KILLABLE)}")
        found.kill(process)


@lab.command()
def state() -> None:
    """Print what the simulated hypervisors and storage hold, as JSON."""
    with _the_lab() as found:
        held = found.state()
        for vm in held["vsphere"]["vms"]:
            # This writes the raw files that the state names, unless the VM or its file has gone.
            with suppress(LabError):
                found.vsphere.disks(vm["name"])
        print(json.dumps(held, indent=2))


def demo(
    story: Annotated[
        str, typer.Argument(help="import, warm, guest, machines, proxmox, migrate, vino or plan")
    ] = "import",
    keep: Annotated[bool, typer.Option("--keep", help="Leave the lab and its UI up.")] = False,
) -> None:
    """Run one story in a temporary lab, and check how it ends."""
    from wherry_lab.stage import perform

    with _plain_errors():
        perform(story, keep=keep)
