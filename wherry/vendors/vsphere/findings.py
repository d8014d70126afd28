"""What at vSphere, beyond the VM's own devices, would spoil an import. Blocking."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from pyVmomi import vim, vmodl

from wherry.errors import WherryError
from wherry.imports import devices
from wherry.imports.source import Power
from wherry.net.addresses import parse_url
from wherry.resources.findings import Finding
from wherry.vendors.vsphere import hardware
from wherry.vendors.vsphere.power import power_of
from wherry.vendors.vsphere.session import Session, result_of

_CANNOT_ASK = (
    vmodl.fault.NotImplemented,
    vmodl.fault.NotSupported,
    vmodl.fault.MethodNotFound,
    vim.fault.NoPermission,
)
_FREE_EDITIONS = ("esx.hypervisor", "esxBasic")


def inaccessible(name: str, config: Any, runtime: Any) -> Finding | None:
    if config is not None and runtime.connectionState == "connected":
        return None
    message = f"{name} is {runtime.connectionState} in vSphere"
    return Finding.error("SourceVmInaccessible", message, "bring its host and datastore back")


def of_power(found: Any, name: str, *, needs_tools: bool) -> Iterator[Finding]:
    if found.runtime.powerState == "suspended":
        yield Finding.error("Suspended", f"{name} is suspended", "resume it or shut it down")
    elif needs_tools and power_of(found) is Power.STOPPING:
        message = f"VMware Tools is not running in {name}, so it cannot be shut down cleanly"
        remedy = "start Tools, shut the VM down yourself, or set forcePowerOff"
        yield Finding.error("ToolsNotRunning", message, remedy)


def of_privileges(
    session: Session, found: Any, more: Iterable[str], *, running: bool
) -> Iterator[Finding]:
    """Above all the one to power on, whose lack would show only in a rollback."""
    power = [f"VirtualMachine.Interact.Power{way}" for way in ("Off", "On")]
    needed = ["VApp.Export", *(power if running else []), *more]
    try:
        held = session.content.authorizationManager.HasPrivilegeOnEntity(found, session.key, needed)
    except (vmodl.fault.NotImplemented, vmodl.fault.NotSupported, vmodl.fault.MethodNotFound):
        return
    if lacking := [name for name, has in zip(needed, held, strict=True) if not has]:
        message = f"the vSphere user lacks {', '.join(lacking)} on the VM"
        yield Finding.error("NoPermission", message, "grant what is named")


def of_licence(session: Session) -> Iterator[Finding]:
    editions = []
    if session.is_bare_host:
        with suppress(*_CANNOT_ASK):
            editions = [licence.editionKey for licence in session.content.licenseManager.licenses]
    if editions and all(edition.startswith(_FREE_EDITIONS) for edition in editions):
        message = f"{session.host} has ESXi's free licence, which allows no export through the API"
        yield Finding.error("FreeLicence", message, "license it, or export an OVA by hand")


def of_host(session: Session, override: str | None, address: str) -> Iterator[Finding]:
    if not override and session.is_bare_host:
        return
    address = override or address
    try:
        parts = parse_url(f"https://{address}", "overrides.esxiHost", ("https",))
        session.dialer.dial(parts.hostname or "", parts.port or 443, tls=False).close()
    except WherryError as error:
        message = f"disks come from the ESXi host {address}, which is out of reach: {error.message}"
        remedy = "open the way from the workers, or set overrides.esxiHost"
        yield Finding.error("HostUnreachable", message, remedy)


def of_images(config: Any, *, look: bool) -> Iterator[Finding]:
    """An export takes in CD-ROM and floppy images, and fails if the file of one is gone."""
    for drive, backing in hardware.images(config):
        if look and _is_missing(backing):
            message = f"the {drive} image {backing.fileName!r} is gone, so the export would fail"
            yield Finding.error("ImageNotFound", message, "set the drive to Client Device")
        else:
            yield devices.image_dropped(drive, repr(backing.fileName))


def _is_missing(backing: Any) -> bool:
    """False where that cannot be told, as without the privilege Datastore.Browse."""
    datastore, _, path = backing.fileName.partition("] ")
    if backing.datastore is None:
        # `[] /path` is on the host itself, as the image of VMware Tools is.
        return bool(path) and datastore != "["
    folder, _, name = path.rpartition("/")
    try:
        search = backing.datastore.browser.SearchDatastore_Task(f"{datastore}] {folder}")
        return all(file.path != name for file in result_of(search).file)
    except vim.fault.FileNotFound:
        return True
    except (vim.fault.FileFault, vim.fault.InvalidDatastore, *_CANNOT_ASK):
        return False
