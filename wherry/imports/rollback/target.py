"""The new VM of a finished import, and the VMs that could be taken for it."""

from dataclasses import dataclass
from typing import Self

from wherry.contracts.imports import ResolvedImport
from wherry.imports.copies import has_firmware_of, is_copy_of, state_of
from wherry.imports.manifest import source_mark
from wherry.imports.rollback.record import RollbackRecord
from wherry.imports.safety import VmState
from wherry.imports.vm_index import VmIndex
from wherry.kube.client import Kube
from wherry.resources.external import KUBEVIRT_VM, KUBEVIRT_VMI
from wherry.resources.objects import Object, annotations, dig, is_deleting

HALTED_ANNOTATION = "wherry.dev/halted-by-rollback"
"""ATTEMPT/STRATEGY. It is written together with the halt, so a VM that has it and runs was started
by someone else."""
# Harvester deletes the claims that this names together with their VM.
_DOOMED_CLAIMS_ANNOTATION = "harvesterhci.io/removedPersistentVolumeClaims"


@dataclass(frozen=True)
class Target:
    """As it was just seen."""

    vm: Object | None
    state: VmState
    attempt: str

    @classmethod
    async def read(cls, kube: Kube, resolved: ResolvedImport, record: RollbackRecord) -> Self:
        vm = await kube.get(KUBEVIRT_VM, resolved.namespace, resolved.target)
        vm = vm if vm and vm["metadata"]["uid"] == record.target_uid else None
        if (state := state_of(vm)).may_run:
            return cls(vm, state, record.attempt)
        # An instance can outlive its VirtualMachine, and is then known by its disks.
        instance = await kube.get(KUBEVIRT_VMI, resolved.namespace, resolved.target)
        is_left = instance and (vm or set(claims_in(instance["spec"])) & set(record.volumes))
        return cls(vm, VmState.STOPPING if is_left else state, record.attempt)

    @property
    def strategy_before(self) -> str | None:
        """None unless this rollback has halted it."""
        if self.vm is None or is_deleting(self.vm):
            return None
        attempt, _, strategy = annotations(self.vm).get(HALTED_ANNOTATION, "").partition("/")
        return strategy if attempt == self.attempt else None

    async def halt(self, kube: Kube) -> None:
        """KubeVirt asks the guest to shut down, and gives it the VM's grace period."""
        if self.vm and not is_deleting(self.vm) and self.strategy_before is None:
            mark = f"{self.attempt}/{_strategy_that_restores(self.vm)}"
            await kube.replace(KUBEVIRT_VM, _with(self.vm, "Halted", mark))

    async def restart(self, kube: Kube) -> None:
        if self.vm and (strategy := self.strategy_before):
            await kube.replace(KUBEVIRT_VM, _with(self.vm, strategy, None))

    async def delete(self, kube: Kube) -> None:
        """All that it owns stays: its volumes, and the state of its firmware and TPM."""
        if (vm := self.vm) and not is_deleting(vm):
            if annotations(vm).pop(_DOOMED_CLAIMS_ANNOTATION, None):
                vm = await kube.replace(KUBEVIRT_VM, vm)
            await kube.delete(KUBEVIRT_VM, vm, if_unchanged=True, orphan=True)


def _strategy_that_restores(vm: Object) -> str:
    if state_of(vm) is VmState.HALTED:
        return "Halted"
    strategy: str = vm["spec"].get("runStrategy") or "Always"
    if strategy == "Manual":  # Which would not start it.
        return "RerunOnFailure" if dig(vm, "status", "created") else "Halted"
    return strategy


def _with(vm: Object, strategy: str, mark: str | None) -> Object:
    notes = {name: text for name, text in annotations(vm).items() if name != HALTED_ANNOTATION}
    notes |= {HALTED_ANNOTATION: mark} if mark else {}
    spec = {name: value for name, value in vm["spec"].items() if name != "running"}
    metadata = vm["metadata"] | {"annotations": notes}
    return vm | {"metadata": metadata, "spec": spec | {"runStrategy": strategy}}


def claims_in(instance_spec: Object) -> list[str]:
    names = (
        dig(volume, "persistentVolumeClaim", "claimName") or dig(volume, "dataVolume", "name")
        for volume in instance_spec.get("volumes") or []
    )
    return list(filter(None, names))


async def find_rival(
    kube: Kube, resolved: ResolvedImport, record: RollbackRecord, index: VmIndex | None
) -> Object | None:
    """A VM that may run, is not the import's own, and may be a copy of its source.

    With no `index` it reads every VM, and so also finds one with neither our label nor the name.
    """

    def if_rival(vm: Object) -> Object:
        meta = vm["metadata"]
        may_run = state_of(vm).may_run or dig(vm, "status", "created")
        if meta["uid"] == record.target_uid or not may_run:
            return {}
        claims = claims_in(dig(vm, "spec", "template", "spec", default={}))
        stands_in = meta["name"] == resolved.target or bool(set(claims) & set(record.volumes))
        is_alike = is_copy_of(vm, resolved.vm) or has_firmware_of(vm, resolved.vm)
        return vm if is_alike or (stands_in and meta["namespace"] == resolved.namespace) else {}

    if index is None:
        rivals, _ = await kube.snapshot(KUBEVIRT_VM, None, {}, transform=if_rival)
    else:
        namesake = await kube.get(KUBEVIRT_VM, resolved.namespace, resolved.target)
        marked = await index.marked(source_mark(resolved.vm.identity or ""))
        rivals = [if_rival(vm) for vm in (*marked, namesake) if vm]
    return next(filter(None, rivals), None)
