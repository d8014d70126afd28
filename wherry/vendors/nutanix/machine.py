"""OpenShift Machines that are VMs on Nutanix."""

import asyncio
import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import ClassVar

from wherry.contracts.machines import MachineAction, MachineAssessment, MachineOutcome, Vm
from wherry.errors import Permanent, Transient
from wherry.kube.finalizers import change_finalizers
from wherry.kube.secrets import read_credentials
from wherry.machines.marker import read_notes, with_notes
from wherry.machines.provider import Machine, MachineContext, Survey
from wherry.resources import openshift
from wherry.resources.models import SecretRef, parse
from wherry.resources.objects import Object, dig, finalizers, is_deleting
from wherry.resources.openshift import CLUSTER_LABEL, PREFIX, PROVIDER_ID, NutanixConfig
from wherry.vendors.nutanix import nodes
from wherry.vendors.nutanix.api import vms
from wherry.vendors.nutanix.api.body import customization, vm_body
from wherry.vendors.nutanix.api.catalog import Catalog, invalid
from wherry.vendors.nutanix.api.connections import Connections
from wherry.vendors.nutanix.api.session import Session
from wherry.vendors.nutanix.creation import Creation, search
from wherry.vendors.nutanix.drain import vacate
from wherry.vendors.nutanix.status import StatusWriter, is_provisioned
from wherry.vendors.nutanix.survey import survey


class NutanixProvider:
    finalizer: ClassVar[str] = openshift.MACHINE_FINALIZER

    def __init__(self, context: MachineContext) -> None:
        self._context, self._kube, self._pause = context, context.kube, context.pause

    def read(self, obj: Object) -> Machine | None:
        if (spec := openshift.provider_spec(obj)) is None:
            return None
        provider_id = dig(obj, "spec", "providerID", default="").removeprefix(PROVIDER_ID)
        vm_id = dig(obj, "status", "providerStatus", "vmUUID") or provider_id or None
        return Machine.of(obj, spec, vm_id)

    async def examine(self, machine: Machine) -> MachineAssessment:
        obj, owner = machine.obj, machine.owner
        version = openshift.version_of(obj) if obj else None
        if obj and is_deleting(obj) and not openshift.is_paused(obj):
            return MachineAssessment(
                action="delete" if self.finalizer in finalizers(obj) else "nothing"
            )
        if _is_frozen(obj):
            return MachineAssessment(action="observe", version=version)
        if owner and not machine.labels.get(CLUSTER_LABEL):
            raise Permanent("InvalidSpec", f"the label {CLUSTER_LABEL} is missing; add it")
        if owner and self.finalizer not in finalizers(obj):
            await change_finalizers(self._kube, owner, add=[self.finalizer])
        try:
            found = await self._find(machine)
        except Transient as error:
            await StatusWriter(self._kube, machine).cannot_look(error.message)
            raise
        if found:
            action: MachineAction = "observe" if is_provisioned(obj) else "update"
            return MachineAssessment(action=action, vm_id=found["extId"], version=version)
        if is_provisioned(obj):
            raise Permanent("InstanceMissing", "can't find created instance")
        used_reservation = machine.reservation if machine.vm_id else None
        return MachineAssessment(
            action="create", used_reservation=used_reservation, version=version
        )

    async def reserve(self, machine: Machine) -> str:
        await self._body(machine)  # Nothing is put on record for a VM that cannot be made.
        reservation = str(uuid.uuid4())
        (await self._session(machine)).unsent.add(reservation)
        return reservation

    async def announce(self, machine: Machine) -> None:
        await StatusWriter(self._kube, machine).provisioning()

    async def create(self, machine: Machine) -> str:
        creation = Creation(self._context, await self._session(machine), machine)
        vm_id = await creation.complete(lambda: self._body(machine))
        await StatusWriter(self._kube, machine).created(vm_id)
        return vm_id

    async def _body(self, machine: Machine) -> Object:
        context = self._context
        try:
            config = parse(NutanixConfig, machine.spec, "providerSpec")
        except Permanent as error:
            raise invalid(error.message) from None
        catalog = Catalog(await self._session(machine))
        platform = await context.shared(Connections).platform(self._kube, context.settings)
        label = machine.labels.get(CLUSTER_LABEL)
        body = await vm_body(catalog, config, platform, machine.name, label)
        body["description"] = with_notes("", owner=machine.key, machine=_path(machine))
        if config.user_data_secret:
            ref = SecretRef(name=config.user_data_secret.name)
            hostname = None if machine.labels.get(f"{PREFIX}os-id") == "Windows" else machine.name
            secret = await read_credentials(self._kube, context.settings, ref, machine.namespace)
            body["guestCustomization"] = customization(secret.require("userData"), hostname)
        return body

    async def configure(self, machine: Machine) -> None:
        """A Machine is immutable: all that is left after creating its VM is to switch it on."""
        assert machine.vm_id
        await vms.power_on(await self._session(machine), machine.vm_id, self._pause)

    async def describe(self, machine: Machine) -> Vm:
        if found := await self._find(machine):
            return vms.as_vm(found)
        raise Permanent("VmNotFound", f"VM {machine.vm_id} no longer exists")

    async def publish(self, machine: Machine, outcome: MachineOutcome) -> None:
        status_writer = StatusWriter(self._kube, machine)
        if outcome.state == "Stalled":
            return await status_writer.stalled(outcome)
        if _is_frozen(machine.obj):
            return await status_writer.frozen(outcome)
        vm = await self.describe(machine)
        region, zone = await Catalog(await self._session(machine)).names(vm.location)
        await status_writer.identify(vm, region, zone)
        node = await nodes.link(self._context, machine, vm)
        return await status_writer.provisioned(outcome, vm, node)

    async def vacate(self, machine: Machine) -> None:
        await vacate(self._context, machine)

    async def destroy(self, machine: Machine) -> None:
        if machine.owner and not (machine.vm_id or machine.reservation):
            return
        session = await self._session(machine, last=True)
        found = await self._find(machine, last=True)
        if not (found or machine.vm_id or machine.reservation):
            # Known by name alone, and a VM that was just made is not listed yet.
            await asyncio.sleep(self._context.settings.resync_seconds)
            found = await self._find(machine, last=True)
        vm_id = found["extId"] if found else None
        if not (found or machine.vm_id) and machine.reservation:
            vm_id = await Creation(self._context, session, machine).trace()
        if vm_id:
            await vms.delete(session, vm_id, self._pause)

    async def release(self, machine: Machine) -> None:
        await StatusWriter(self._kube, machine).deleted()
        await nodes.remove(self._context, machine)

    async def survey(self, machines: Sequence[Machine]) -> Survey:
        return await survey(self._context, machines, self._session)

    async def _session(self, machine: Machine, *, last: bool = False) -> Session:
        secret = dig(machine.spec, "credentialsSecret", "name") or openshift.DEFAULT_SECRET
        connections, settings = self._context.shared(Connections), self._context.settings
        return await connections.open(self._kube, settings, machine.namespace, secret, last=last)

    async def _find(self, machine: Machine, *, last: bool = False) -> Object | None:
        if machine.owner and not (machine.vm_id or machine.reservation):
            return None
        session = await self._session(machine, last=last)
        if not machine.vm_id:
            # Until its create task has ended, an owner's VM is left to `create`.
            return None if machine.owner and not last else await search(session, machine)
        with suppress(ValueError):
            found = await vms.get(session, str(uuid.UUID(machine.vm_id)))
            return found.data if found and _owns(machine, found.data) else None
        return None


def _path(machine: Machine) -> str:
    return f"{machine.namespace or ''}/{machine.name}"


def _owns(machine: Machine, vm: Object) -> bool:
    """Of the VM with the recorded id: a copied manifest carries another Machine's providerID."""
    notes = read_notes(vm.get("description"))
    if notes.get("owner") == machine.key or not machine.owner:
        return notes.get("owner") == machine.key
    # Restored from a backup under a new UID, or made by OpenShift's own controller.
    return notes.get("machine") == _path(machine) if notes else vm.get("name") == machine.name


def _is_frozen(obj: Object) -> bool:
    return openshift.is_paused(obj) or dig(obj, "status", "phase") == "Failed"
