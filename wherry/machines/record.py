"""What is known of a machine that has no custom resource, in a Lease of the operator's namespace.

A hypervisor lists a new VM late, and a history may be stale. Neither tells a second run, or one
that was reset, that the VM has been made.
"""

from contextlib import suppress
from typing import Any

from wherry.contracts.machines import ProviderName
from wherry.kube.client import Kube
from wherry.kube.errors import Conflict
from wherry.resources.external import LEASE
from wherry.resources.models import Model
from wherry.resources.objects import Object, annotations
from wherry.util.names import digest

_RECORD = "wherry.dev/machine"


class MachineRecord(Model):
    reservation: str | None = None
    create_task: str | None = None
    vm_id: str | None = None
    handed_over: bool = False
    """A run has returned the VM to its program, so no undo may destroy it."""


class MachineRecordStore:
    def __init__(self, kube: Kube, namespace: str, provider: ProviderName, key: str) -> None:
        self._kube, self._namespace = kube, namespace
        self._name = f"wherry-machine-{digest(provider, key, length=20)}"

    async def read(self) -> MachineRecord:
        lease = await self._kube.get(LEASE, self._namespace, self._name)
        return _entry(lease) if lease else MachineRecord()

    async def write(self, **fields: Any) -> None:
        def edit(lease: Object) -> None:
            entry = _entry(lease).model_copy(update=fields)
            lease["metadata"]["annotations"] = {_RECORD: entry.model_dump_json()}

        while not await self._kube.change(LEASE, self._namespace, self._name, edit):
            edit(new := {"metadata": {"namespace": self._namespace, "name": self._name}})
            with suppress(Conflict):
                await self._kube.create(LEASE, new)
                return

    async def delete(self) -> None:
        if lease := await self._kube.get(LEASE, self._namespace, self._name):
            await self._kube.delete(LEASE, lease)


def _entry(lease: Object) -> MachineRecord:
    return MachineRecord.model_validate_json(annotations(lease).get(_RECORD, "{}"))
