"""Finding the guest that belongs to a machine, and never another."""

from abc import ABC, abstractmethod
from typing import ClassVar

from wherry.errors import Permanent
from wherry.machines.marker import marked_owner, with_notes
from wherry.machines.provider import Machine, MachineContext
from wherry.resources.kind import Kind
from wherry.resources.objects import dig
from wherry.resources.proxmox import connection_of
from wherry.vendors.proxmox.api import guests
from wherry.vendors.proxmox.api.connections import session_of
from wherry.vendors.proxmox.api.guests import Guest, GuestType
from wherry.vendors.proxmox.api.session import Session


class OwnershipUnclear(Permanent):
    """The guest looks like the machine's, but lacks the proof."""


def unmarked(machine: Machine, guest: Guest) -> OwnershipUnclear:
    return OwnershipUnclear(
        "OwnershipUnclear",
        f"guest {guest.vmid} has the recorded id and name, but no marker; if it is this "
        f"machine's, add the line {with_notes('', owner=machine.key)} to its notes, "
        "else rename it",
    )


def has_recorded_identity(machine: Machine, guest: Guest) -> bool:
    names = {machine.name.lower(), str(machine.spec.get("name")).lower()}
    return machine.vm_id == str(guest.vmid) and guest.name.lower() in names


def is_inherited(machine: Machine) -> bool:
    """Whether wherry has yet to create or mark a guest for this object."""
    return bool(machine.owner) and machine.reservation is None


class GuestFinder(ABC):
    kind: ClassVar[Kind]
    guest_type: ClassVar[GuestType] = "qemu"

    def __init__(self, context: MachineContext) -> None:
        self._context, self._kube, self._pause = context, context.kube, context.pause

    @abstractmethod
    def _claims(self, machine: Machine, guest: Guest) -> bool:
        """Whether a guest that bears no marker is the machine's, as one of kubemox's may be."""

    def _seeks_by_name(self, machine: Machine) -> bool:
        """Whether the machine may have a guest although no id is on record."""
        return machine.owner is None

    async def session(self, machine: Machine) -> Session:
        return await session_of(self._context, connection_of(machine.spec))

    async def require(self, machine: Machine, *, idle: bool = False) -> Guest:
        if guest := await self.find(machine, idle=idle):
            return guest
        raise Permanent("GuestMissing", f"guest {machine.vm_id} no longer exists")

    async def find(self, machine: Machine, *, idle: bool = False) -> Guest | None:
        """The machine's own guest, once it is unlocked. None only if there is none."""
        recorded = machine.reservation or machine.vm_id
        if not (recorded or self._seeks_by_name(machine)):
            return None
        session = await self.session(machine)
        if recorded and not recorded.isdecimal():
            raise Permanent("BadRecord", f"the recorded guest id {recorded!r} is not a number")
        for vmid in [int(recorded)] if recorded else await _namesakes(session, machine):
            while (guest := await self._unlocked(session, machine, vmid)) and self._owns(
                machine, guest
            ):
                if not (idle and await guests.is_changing(session, guest)):
                    return guest
                await self._pause(f"a task on guest {vmid} to end")
            if guest and machine.owner:
                await self._refuse_if_restored(machine, guest)
        return None

    def _owns(self, machine: Machine, guest: Guest) -> bool:
        if owner := marked_owner(guest.config.get("description")):
            return owner == machine.key
        return self._claims(machine, guest)

    async def _refuse_if_restored(self, machine: Machine, guest: Guest) -> None:
        """An object from a backup has its guest's id and name, and a new UID."""
        owner = marked_owner(guest.config.get("description"))
        if not owner or guest.name.lower() != str(machine.spec.get("name")).lower():
            return
        if all(other["metadata"]["uid"] != owner for other in await self._kube.list(self.kind)):
            raise OwnershipUnclear(
                "OwnershipUnclear",
                f"guest {guest.vmid} has the recorded id and name, but is marked as {owner}'s, "
                "as after a restore of the cluster; if it is this machine's, change that line of "
                f"its notes to {with_notes('', owner=machine.key)}, else rename it",
            )

    async def _unlocked(self, session: Session, machine: Machine, vmid: int) -> Guest | None:
        hint = dig(machine.obj, "status", "status", "node") or machine.spec.get("nodeName")
        while (
            guest := await guests.locate(session, vmid, hint, self.guest_type)
        ) and "lock" in guest.config:
            lock, owner = guest.config["lock"], marked_owner(guest.config.get("description"))
            # A hibernated guest keeps its lock until it is started.
            if lock == "suspended" or owner not in (None, machine.key):
                break
            await self._pause(f"guest {vmid} to be unlocked ({lock})")
        return guest


async def _namesakes(session: Session, machine: Machine) -> list[int]:
    """A new guest is listed without its name at first."""
    rows = (await guests.listing(session)).items()
    return [vmid for vmid, row in rows if row.get("name") in (None, machine.spec.get("name"))]
