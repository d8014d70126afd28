"""What at vSphere would spoil a warm import, or reading by NFC. Blocking."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from wherry.contracts.warm import FOREIGN_SNAPSHOT
from wherry.errors import WherryError
from wherry.resources.findings import Finding
from wherry.resources.imports import ImportSpec
from wherry.vendors.vsphere.readers import Readers
from wherry.vendors.vsphere.snapshot import snapshots_of

_FOR_PASSES = (
    "VirtualMachine.State.CreateSnapshot",
    "VirtualMachine.State.RemoveSnapshot",
    "VirtualMachine.Provisioning.DiskRandomRead",
)


def privileges(found: Any, spec: ImportSpec) -> Iterator[str]:
    if spec.disk_reader != "ExportLease":
        yield "VirtualMachine.Provisioning.GetVmFiles"
    if spec.warm:
        yield from _FOR_PASSES
        if not found.config.changeTrackingEnabled:
            yield "VirtualMachine.Config.ChangeTracking"


def of_snapshots(found: Any, name: str) -> Iterator[Finding]:
    if not found.capability.changeTrackingSupported:
        message = f"vSphere cannot track the changes of {name}"
        remedy = "upgrade it to hardware version 7 or later, or import it without warm"
        yield Finding.error("ChangesNotTracked", message, remedy)
    if names := [repr(unquote(node.name)) for node in snapshots_of(found)]:
        message = (
            f"{name} has the snapshot {', '.join(names)}, and a warm import needs it to have none"
        )
        yield Finding.error(FOREIGN_SNAPSHOT, message, "delete them, or import it without warm")
    elif found.runtime.consolidationNeeded:
        message = f"the disks of {name} need consolidation"
        yield Finding.error(FOREIGN_SNAPSHOT, message, "consolidate them in vSphere")


def of_nfc(readers: Readers) -> Iterator[Finding]:
    try:
        readers.connect_to_nfc().close()
    except WherryError as error:
        # The check of privileges names that one, with all the others.
        if error.reason != "NoPermission":
            message = f"disks are read from the ESXi host by NFC, which failed: {error.message}"
            remedy = "open port 902 from the workers to each host, or set overrides.esxiHost"
            yield Finding.error("NfcUnreachable", message, remedy)
