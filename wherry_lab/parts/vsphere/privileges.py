"""Which call needs which privilege, and which needs a paid licence."""

from typing import Any

from pyVmomi import vim

from wherry_lab.parts.vsphere.machine import Machine
from wherry_lab.parts.vsphere.soap import Managed

_CHANGES = {
    "ExportVm": "VApp.Export",
    "ExportSnapshot": "VApp.Export",
    "ShutdownGuest": "VirtualMachine.Interact.PowerOff",
    "PowerOffVM_Task": "VirtualMachine.Interact.PowerOff",
    "PowerOnVM_Task": "VirtualMachine.Interact.PowerOn",
    "ReconfigVM_Task": "VirtualMachine.Config.ChangeTracking",
    "CreateSnapshot_Task": "VirtualMachine.State.CreateSnapshot",
    "RemoveSnapshot_Task": "VirtualMachine.State.RemoveSnapshot",
    "RemoveAllSnapshots_Task": "VirtualMachine.State.RemoveSnapshot",
    "ConsolidateVMDisks_Task": "VirtualMachine.State.RemoveSnapshot",
}
_NEEDED = _CHANGES | {
    "QueryChangedDiskAreas": "VirtualMachine.Provisioning.DiskRandomRead",
    "NfcGetVmFiles": "VirtualMachine.Provisioning.GetVmFiles",
}
# Those that an import can need. Nobody holds a privilege that does not exist.
_PRIVILEGES = {"Datastore.Browse", *_NEEDED.values()}


class AuthorizationManager(Managed):
    vim_type = vim.AuthorizationManager

    def HasPrivilegeOnEntity(
        self, _: object, entity: Any, key: str, asked: list[str]
    ) -> list[bool]:
        found = self.objects[entity._moId]
        denied = found.behaviour.denied if isinstance(found, Machine) else []
        return [name in _PRIVILEGES and name not in denied for name in asked]


def changes_something(method: str) -> bool:
    return method in _CHANGES


def authorise(vm: Machine, method: str) -> None:
    if (needed := _NEEDED.get(method)) in vm.behaviour.denied:
        message = "Permission to perform this operation was denied."
        raise vim.fault.NoPermission(object=vm.ref, privilegeId=needed, msg=message)
