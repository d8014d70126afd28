"""What preflight checks of `warm`, `reader` and `rehearsal`, apart from the source's VM."""

from collections.abc import Iterator

from wherry.contracts.imports import ResolvedImport
from wherry.errors import Permanent
from wherry.resources.findings import Finding
from wherry.resources.imports import ImportSpec
from wherry.resources.sources import VMWARE_SOURCE
from wherry.settings import Settings


def spec_findings(spec: ImportSpec, settings: Settings) -> Iterator[Finding]:
    asked = "warm" if spec.warm else f"reader: {spec.reader}"
    if spec.needs_vsphere and spec.source_cluster.kind.lower() != VMWARE_SOURCE.kind.lower():
        why = (
            "no other source can list the blocks that a running VM has changed"
            if spec.warm
            else "that is a way to read from an ESXi host"
        )
        message = f"{asked} needs a VmwareSource, since {why}"
        yield Finding.error("NotSupportedBySource", message, "leave it out")
    elif spec.needs_vsphere and not spec.is_direct:
        message = f"{asked} needs transfer: Direct"
        yield Finding.error("ConflictingOptions", message, "leave transfer out")
    if spec.warm and spec.reader == "ExportLease":
        message = "an export lease cannot read only what has changed, so warm cannot use one"
        yield Finding.error("ConflictingOptions", message, "set reader to NFC or NBD")
    if spec.reader == "NBD" and not settings.nbd_command:
        message = "the worker knows no command that serves a disk over NBD"
        remedy = "have the operator set WHERRY_NBD_COMMAND, or use the reader NFC"
        yield Finding.error("NoNbdCommand", message, remedy)
    if spec.rehearsal and not spec.warm:
        message = "only a warm import has a copy to rehearse with while its VM runs"
        yield Finding.error("ConflictingOptions", message, "set warm, or leave rehearsal out")


def disks_changed(resolved: ResolvedImport) -> Permanent:
    message = (
        f"a disk of {resolved.vm.name} was added, removed or moved, so the passes have stopped"
    )
    return Permanent("SourceChanged", f"{message}; undo that, or cancel the import and begin anew")
