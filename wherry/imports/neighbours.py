"""The cluster's VMs that a new VM would clash with."""

from collections.abc import Callable
from uuid import UUID

from wherry.contracts.imports import ResolvedImport
from wherry.imports.copies import is_copy_of
from wherry.imports.manifest import source_mark
from wherry.imports.vm_index import VmIndex, macs_of
from wherry.kube.client import Kube
from wherry.resources.external import KUBEVIRT_VM
from wherry.resources.findings import Finding
from wherry.resources.objects import Object


async def neighbour_findings(
    kube: Kube, index: VmIndex, resolved: ResolvedImport, may_name: Callable[[str], bool]
) -> list[Finding]:
    def named(vm: Object) -> str:
        namespace, name = vm["metadata"]["namespace"], vm["metadata"]["name"]
        if may_name(namespace):
            return f"VirtualMachine {namespace}/{name}"
        return "a VirtualMachine of another namespace"

    if copy := await _earlier_copy(index, resolved):
        message = f"{resolved.vm.name} is already imported as {named(copy)}"
        return [Finding.error("AlreadyImported", message, "delete that, or set allowSecondCopy")]
    findings, ours = [], macs_of(resolved.manifest)
    if await kube.get(KUBEVIRT_VM, resolved.namespace, resolved.target):
        message = f"VirtualMachine {resolved.namespace}/{resolved.target} already exists"
        findings.append(Finding.error("NameTaken", message, "set targetName, or delete it"))
    for other in await index.find(ours) if ours else []:
        for mac, network in macs_of(other).items():
            if mac in ours:
                message = f"MAC {mac} is in use by {named(other)}"
                make = Finding.error if network == ours[mac] else Finding.warning
                findings.append(make("MacInUse", message, "change it on one of the two"))
    return findings


async def _earlier_copy(index: VmIndex, resolved: ResolvedImport) -> Object | None:
    source = resolved.vm
    if resolved.spec.allow_second_copy or not source.identity:
        return None
    found = await index.marked(source_mark(source.identity))
    if source.firmware_uuid and not found:
        uuid = UUID(source.firmware_uuid)
        found = await index.find([str(uuid), str(UUID(bytes_le=uuid.bytes))])
    return next((vm for vm in found if is_copy_of(vm, source)), None)
