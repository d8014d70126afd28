"""Finding a source by name, and listing its VMs."""

from contextlib import suppress

from starter.cli.actions.display import note, print_document, print_table
from starter.cli.actions.session import Session
from starter.cli.options import Format
from wherry.contracts.sources import SourceAddress
from wherry.errors import Permanent
from wherry.imports.source import SourceContext, credentials_of
from wherry.kube.errors import NotServed
from wherry.resources.objects import Object
from wherry.resources.registry import source_kind_named, source_kinds
from wherry.settings import Settings
from wherry.util.units import MIB, human_size
from wherry.vendors.registry import open_source


async def find_source(session: Session, given: str) -> Object:
    """`given` is NAME, or KIND/NAME as in vmware/lab."""
    word, _, name = given.rpartition("/")
    kube, found = await session.kube(), []
    for kind in [source_kind_named(word)] if word else source_kinds().values():
        with suppress(NotServed):
            if obj := await kube.get(kind, session.namespace, name):
                found.append(obj)
    if not found:
        message = f"there is no source named {given} in namespace {session.namespace}"
        raise Permanent("SourceNotFound", message)
    if len(found) > 1:
        options = (f"{obj['kind'].lower().removesuffix('source')}/{name}" for obj in found)
        raise Permanent("Ambiguous", f"say which source: {' or '.join(options)}")
    return found[0]


async def list_vms(session: Session, source: str, output: Format) -> None:
    address = SourceAddress.of(await find_source(session, source))
    # The API server decides which Secrets this user may read.
    settings = Settings(shared_namespaces=frozenset("*"))
    credentials = await credentials_of(await session.kube(), settings, address)
    async with open_source(SourceContext(address, credentials, settings)) as opened:
        vms = sorted(await opened.list_vms(), key=lambda vm: (vm.folder, vm.name))
    if output is not Format.TABLE:
        return print_document([vm.wire() for vm in vms], output)
    if not vms:
        return note(f"{address} has no VMs.")
    rows = [
        (
            vm.name,
            vm.folder or "/",
            "on" if vm.running else "off",
            vm.cpus,
            vm.memory_mib and human_size(vm.memory_mib * MIB),
            vm.capacity and human_size(vm.capacity),
            "; ".join(finding.message for finding in vm.findings if finding.severity == "Error"),
        )
        for vm in vms
    ]
    return print_table([("NAME", "FOLDER", "POWER", "CPUS", "MEMORY", "DISKS", "BLOCKERS"), *rows])
