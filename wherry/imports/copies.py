"""The VMs in this cluster that were made of a source VM."""

from uuid import UUID

from wherry.contracts.imports import ResolvedImport
from wherry.contracts.sources import SourceVm
from wherry.imports.manifest import IMPORTED_LABEL, SOURCE_LABEL, source_mark
from wherry.imports.safety import VmState
from wherry.imports.vm_index import VmIndex
from wherry.kube.client import Kube
from wherry.resources.external import KUBEVIRT_VM, KUBEVIRT_VMI
from wherry.resources.objects import OWNER_LABEL, Object, dig, is_deleting, labels


def is_copy_of(vm: Object, source: SourceVm) -> bool:
    return mark_of(vm) in marks_for(source.identity, source.firmware_uuid)


def mark_of(vm: Object) -> str | None:
    """What tells the source VM that this VirtualMachine was made of."""
    if mark := labels(vm).get(SOURCE_LABEL):
        return mark
    # The first release set no such label, and wrote vSphere's UUID in the other byte order.
    return _firmware_uuid(vm) if IMPORTED_LABEL in labels(vm) else None


def marks_for(identity: str | None, firmware_uuid: str | None) -> list[str]:
    """Each mark that a copy of this source VM may have."""
    if not identity:
        return []
    uuids = [UUID(firmware_uuid), UUID(bytes_le=UUID(firmware_uuid).bytes)] if firmware_uuid else []
    return [source_mark(identity), *map(str, uuids)]


def has_firmware_of(vm: Object, source: SourceVm) -> bool:
    """As a clone or a restored backup of a copy has, whatever became of its labels."""
    return _firmware_uuid(vm) in marks_for(source.identity, source.firmware_uuid)


def _firmware_uuid(vm: Object) -> str | None:
    uuid = dig(vm, "spec", "template", "spec", "domain", "firmware", "uuid")
    return str(uuid).lower() if uuid else None


async def find_target(kube: Kube, resolved: ResolvedImport, key: str) -> Object | None:
    """Someone else's VM under the same name does not count."""
    vm = await kube.get(KUBEVIRT_VM, resolved.namespace, resolved.target)
    return vm if vm and labels(vm).get(OWNER_LABEL) == key else None


async def target_state(kube: Kube, resolved: ResolvedImport, key: str) -> VmState:
    state = state_of(await find_target(kube, resolved, key))
    if state.may_run:
        return state
    # Known by its disks: an instance can outlive its VirtualMachine.
    instance = await kube.get(KUBEVIRT_VMI, resolved.namespace, resolved.target)
    volumes = dig(instance, "spec", "volumes", default=[])
    mounted = {dig(volume, "persistentVolumeClaim", "claimName") for volume in volumes}
    return VmState.STOPPING if mounted & set(resolved.pvc_names) else state


async def other_copy_state(index: VmIndex, resolved: ResolvedImport, key: str) -> VmState:
    """Of a running one, if there are several."""
    if resolved.spec.allow_second_copy or not resolved.vm.identity:
        return VmState.ABSENT
    states = [
        VmState.STOPPING
        if dig(vm, "status", "created") and not state_of(vm).may_run
        else state_of(vm)
        for vm in await index.marked(source_mark(resolved.vm.identity))
        if labels(vm).get(OWNER_LABEL) != key
    ]
    return max(states, key=lambda state: state.value, default=VmState.ABSENT)


def state_of(vm: Object | None) -> VmState:
    if vm is None or is_deleting(vm):
        return VmState.ABSENT
    if vm["spec"].get("runStrategy") == "Halted" or vm["spec"].get("running") is False:
        return VmState.HALTED
    return VmState.READY if dig(vm, "status", "ready") else VmState.STARTING
