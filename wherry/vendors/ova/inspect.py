"""The VirtualMachine that a package would become, worked out with no cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wherry.contracts.sources import SourceVm
from wherry.disks.writer import read_up_to, reading
from wherry.errors import Permanent, WherryError
from wherry.imports.manifest import build_manifest, resolve_disks
from wherry.net.dialer import Dialer
from wherry.resources.findings import Finding
from wherry.resources.imports import ImportSpec
from wherry.resources.models import parse
from wherry.resources.objects import OWNER_LABEL, Object
from wherry.vendors.ova.descriptor import LARGEST_DESCRIPTOR, Descriptor
from wherry.vendors.ova.files import File, LocalFile, is_markup
from wherry.vendors.ova.package import Package
from wherry.vendors.ova.remote import RemoteFile

_SILENCE_SECONDS = 120


def read_vm(
    location: str, option: str | None = None, name: str | None = None, *, verify: bool = True
) -> SourceVm:
    """`location` is the path or URL of an OVA or a bare descriptor; `name` picks from a vApp."""
    try:
        with _opened(location) as file:
            head = read_up_to(reading(file), 256)
            if is_markup(head) or location.lower().endswith(".ovf"):
                text = read_up_to(reading(file), LARGEST_DESCRIPTOR + 1)
                return Descriptor(text, option).appliance(name).vm
            package = Package(file, option)
            vm = package.describe(name)
            if verify:
                package.verify(name)
            return vm
    except WherryError as error:
        raise Permanent(error.reason, f"{_plain(location)}: {error.message}") from None


def preview(vm: SourceVm, namespace: str, fields: Object) -> tuple[Object, list[Finding]]:
    """`fields` are those of an import's spec, apart from its source."""
    source = {"sourceCluster": {"kind": "OvaSource", "name": "-"}, "virtualMachineName": vm.name}
    spec = parse(ImportSpec, source | fields, "the options")
    if not vm.disks:
        raise Permanent("NoDisks", f"{vm.name} has no disks")
    manifest, findings = build_manifest(vm, spec, namespace, resolve_disks(vm, spec, ""), "")
    # No import owns it, and an import starts the VM once it has created it.
    del manifest["metadata"]["labels"][OWNER_LABEL]
    manifest["spec"]["runStrategy"] = "RerunOnFailure"
    return manifest, [*vm.findings, *findings]


def _plain(location: str) -> str:
    """A URL may hold a password or a signature."""
    return location.partition("?")[0].rpartition("@")[2] if "://" in location else location


@contextmanager
def _opened(location: str) -> Iterator[File]:
    if "://" not in location:
        with Path(location).open("rb") as file:
            yield LocalFile(file)
        return
    with RemoteFile(Dialer.for_command_line(), location, {}, _SILENCE_SECONDS) as remote:
        yield remote
