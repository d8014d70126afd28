"""What the providers of VMs, containers and templates do alike."""

from abc import abstractmethod
from contextlib import nullcontext, suppress
from typing import ClassVar, Generic, TypeVar

from wherry.contracts.machines import MachineAction, MachineAssessment, MachineOutcome, Vm
from wherry.errors import Permanent, Transient, WherryError
from wherry.kube.finalizers import change_finalizers
from wherry.kube.secrets import SecretMissing, read_credentials
from wherry.machines.marker import marked_owner
from wherry.machines.provider import Machine
from wherry.machines.reservation import swap_reservation
from wherry.resources.models import Model, parse
from wherry.resources.objects import Object, dig, finalizers, is_deleting
from wherry.resources.proxmox import CloudInit
from wherry.resources.proxmox_modes import CREATING_MODES, check_mode, mode_of, version_of
from wherry.vendors.proxmox import status
from wherry.vendors.proxmox.api import guests
from wherry.vendors.proxmox.api.config import inherits_protection, is_protected
from wherry.vendors.proxmox.api.guests import Guest
from wherry.vendors.proxmox.api.session import IdTaken, Session
from wherry.vendors.proxmox.ownership import GuestFinder, OwnershipUnclear, is_inherited

S = TypeVar("S", bound=Model)


class GuestProvider(GuestFinder, Generic[S]):
    finalizer: ClassVar[str]
    spec_model: type[S]

    @abstractmethod
    async def _build(self, session: Session, machine: Machine, vmid: int) -> None:
        """Create the guest, with its marker. Raises IdTaken if the id is not free."""

    @abstractmethod
    async def _effects(self, machine: Machine, guest: Guest, vm: Vm) -> dict[str, bool]:
        """What configuring the guest can do, each with whether it would."""

    def _spec(self, machine: Machine) -> S:
        return parse(self.spec_model, machine.spec, "spec")

    def read(self, obj: Object) -> Machine:
        vmid = dig(obj, "status", "status", "id")
        return Machine.of(obj, obj["spec"], str(vmid) if vmid else None)

    async def examine(self, machine: Machine) -> MachineAssessment:
        obj = machine.obj
        mode = mode_of(obj) if obj else "Reconcile"
        version = version_of(obj) if obj else None
        if obj and is_deleting(obj):
            return MachineAssessment(action=self._deletion_action(machine, mode), version=version)
        check_mode(mode)
        if mode not in CREATING_MODES:
            return MachineAssessment(action="observe", version=version)
        self._spec(machine)
        # A new machine gets its finalizer in the same write as its reservation.
        recorded = machine.reservation or machine.vm_id
        if recorded and (owner := machine.owner) and self.finalizer not in finalizers(obj):
            await change_finalizers(self._kube, owner, add=[self.finalizer], seen=obj)
        guest = await self.find(machine)
        if guest is None:
            used_reservation = machine.reservation if machine.reservation == machine.vm_id else None
            return MachineAssessment(
                action="create", used_reservation=used_reservation, version=version
            )
        finished = mode == "EnsureExists" and self._is_finished(machine, guest)
        action = "observe" if finished else self._update_action(machine, guest)
        return MachineAssessment(action=action, vm_id=str(guest.vmid), version=version)

    def _is_finished(self, machine: Machine, guest: Guest) -> bool:
        return machine.vm_id == str(guest.vmid)

    def _update_action(self, machine: Machine, guest: Guest) -> MachineAction:
        return "update"

    def _deletion_action(self, machine: Machine, mode: str) -> MachineAction:
        if self.finalizer not in finalizers(machine.obj):
            return "nothing"
        return "delete" if mode == "Reconcile" and not self._is_kept(machine) else "release"

    def _is_kept(self, machine: Machine) -> bool:
        """From the raw spec: an invalid one must not hold up a deletion."""
        return bool(machine.spec.get("deletionProtection"))

    async def reserve(self, machine: Machine) -> str:
        return str(await guests.free_id(await self.session(machine)))

    async def announce(self, machine: Machine) -> None:
        await status.creating(self._kube, machine)

    async def create(self, machine: Machine) -> str | None:
        session, vmid = await self.session(machine), int(machine.reservation or 0)
        if await guests.is_free(session, vmid):
            with suppress(IdTaken):
                await self._build(session, machine, vmid)
                return str(vmid)
        # An earlier attempt, or a stranger. A clone shows whose it is only when it is done.
        guest = await self._unlocked(session, machine, vmid)
        if guest is None:
            raise Transient("Busy", f"guest {vmid} vanished while it was being created")
        return str(vmid) if marked_owner(guest.config.get("description")) == machine.key else None

    async def _record_takeover(self, machine: Machine, guest: Guest) -> None:
        """Now that the guest bears the marker, nothing else is ever adopted in its place."""
        if is_inherited(machine):
            await swap_reservation(self._kube, machine, None, str(guest.vmid))

    async def _password(self, machine: Machine, init: CloudInit | None) -> str | None:
        if not (init and (ref := init.password_from)):
            return init.password if init else None
        with suppress(SecretMissing) if ref.optional else nullcontext():
            settings = self._context.settings
            found = await read_credentials(self._kube, settings, ref, machine.namespace)
            return found.values.get(ref.key) if ref.optional else found.require(ref.key)
        return None

    async def describe(self, machine: Machine) -> Vm:
        return await self._describe(machine, await self.require(machine))

    async def _describe(self, machine: Machine, guest: Guest) -> Vm:
        return await guests.describe(await self.session(machine), guest)

    def _observed(self, machine: Machine, guest: Guest, vm: Vm) -> Object:
        """The fields of status that describe the guest."""
        return status.observed(vm)

    async def _see(self, machine: Machine, guest: Guest) -> status.Observation:
        vm = await self._describe(machine, guest)
        return status.Observation(vm, self._observed(machine, guest, vm))

    async def publish(self, machine: Machine, outcome: MachineOutcome) -> None:
        mode, seen = mode_of(machine.obj), None
        if outcome.state == "Stalled":
            with suppress(WherryError):
                if machine.vm_id:
                    seen = await self._see(machine, await self.require(machine))
            return await status.stalled(self._kube, machine, outcome, seen)
        if mode == "Disable":
            note = "reconciling is disabled"
            return await status.settled(self._kube, machine, outcome, None, note)
        guest = await (self.require if mode in CREATING_MODES else self.find)(machine)
        seen = await self._see(machine, guest) if guest else None
        preview = await self._dry_run(machine, guest, seen) if mode == "DryRun" else None
        return await status.settled(self._kube, machine, outcome, seen, preview)

    async def _dry_run(
        self, machine: Machine, guest: Guest | None, seen: status.Observation | None
    ) -> str:
        self._spec(machine)
        if not (guest and seen):
            return await self._dry_run_of_creation(machine)
        effects = await self._effects(machine, guest, seen.vm)
        steps = [effect for effect, happens in effects.items() if happens]
        return f"dry run: would {'; '.join(steps) or 'change nothing'}"

    async def _dry_run_of_creation(self, machine: Machine) -> str:
        return f"dry run: would create {machine.spec['name']} on {status.node_of(machine)}"

    async def vacate(self, machine: Machine) -> None:
        await status.deleting(self._kube, machine)

    async def destroy(self, machine: Machine) -> None:
        with suppress(OwnershipUnclear):
            # Found anew before each act, so each is preceded by a check of the marker.
            while (guest := await self.find(machine, idle=True)) and self._may_go(machine, guest):
                session = await self.session(machine)
                if is_protected(guest.config) and inherits_protection(guest.config):
                    unprotected = {"protection": 0, "digest": guest.config["digest"]}
                    await session.call("put", f"{guest.path}/config", **unprotected)
                elif is_protected(guest.config):
                    raise Permanent(
                        "Protected",
                        f"guest {guest.vmid} has protection set in Proxmox; clear it, or set "
                        "spec.deletionProtection to leave the guest behind",
                    )
                if await guests.is_running(session, guest):
                    limit = {"timeout": self._context.options.shutdown_seconds, "forceStop": 1}
                    await guests.switch(session, guest, self._pause, "shutdown", **limit)
                else:
                    what = f"guest {guest.vmid} to be destroyed"
                    # Not destroy-unreferenced-disks: a volume that bears the id may be another's.
                    await session.run(self._pause, what, "delete", guest.path, purge=1)

    def _may_go(self, machine: Machine, guest: Guest) -> bool:
        return True

    async def release(self, machine: Machine) -> None:
        """A guest leaves nothing behind in Kubernetes."""
