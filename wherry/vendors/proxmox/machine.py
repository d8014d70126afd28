"""Machines that are QEMU guests on Proxmox VE."""

import asyncio
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from typing import ClassVar

from wherry.contracts.machines import MachineAction, MachineAssessment, MachineOutcome, Vm
from wherry.errors import Permanent, Transient, WherryError
from wherry.kube.finalizers import change_finalizers
from wherry.kube.secrets import SecretMissing, read_credentials
from wherry.machines.marker import marked_owner, with_notes
from wherry.machines.provider import Machine, MachineContext, Survey
from wherry.machines.reservation import swap_reservation
from wherry.resources import proxmox as resource
from wherry.resources.models import parse
from wherry.resources.objects import Object, dig, finalizers, is_deleting
from wherry.resources.proxmox import GuestSpec, connection_of, mode_of
from wherry.vendors.proxmox import status
from wherry.vendors.proxmox.api import creation, guests
from wherry.vendors.proxmox.api.config import (
    ConfigDiff,
    diff_config,
    inherits_protection,
    is_protected,
    needs_reboot,
)
from wherry.vendors.proxmox.api.connections import Connections
from wherry.vendors.proxmox.api.guests import Guest
from wherry.vendors.proxmox.api.session import IdTaken, Session
from wherry.vendors.proxmox.survey import survey


class OwnershipUnclear(Permanent):
    """The guest looks like the machine's, but lacks the proof."""


class ProxmoxProvider:
    finalizer: ClassVar[str] = resource.VM_FINALIZER

    def __init__(self, context: MachineContext) -> None:
        self._context, self._kube, self._pause = context, context.kube, context.pause

    def read(self, obj: Object) -> Machine:
        vmid = dig(obj, "status", "status", "id")
        return Machine.of(obj, obj["spec"], str(vmid) if vmid else None)

    async def examine(self, machine: Machine) -> MachineAssessment:
        obj = machine.obj
        mode = mode_of(obj) if obj else "Reconcile"
        version = resource.version_of(obj) if obj else None
        if obj and is_deleting(obj):
            return MachineAssessment(action=self._deletion_action(machine, mode), version=version)
        if mode not in resource.MODES:
            message = f"the reconcile mode {mode!r} is not one of {', '.join(resource.MODES)}"
            raise Permanent("InvalidSpec", message)
        if mode not in ("Reconcile", "EnsureExists"):
            return MachineAssessment(action="observe", version=version)
        _spec(machine)
        # A new machine gets its finalizer in the same write as its reservation.
        recorded = machine.reservation or machine.vm_id
        if recorded and (owner := machine.owner) and self.finalizer not in finalizers(obj):
            await change_finalizers(self._kube, owner, add=[self.finalizer], seen=obj)
        guest = await self._find(machine)
        if guest is None:
            used_reservation = machine.reservation if machine.reservation == machine.vm_id else None
            return MachineAssessment(
                action="create", used_reservation=used_reservation, version=version
            )
        finished = mode == "EnsureExists" and machine.vm_id == str(guest.vmid)
        action: MachineAction = "observe" if finished else "update"
        return MachineAssessment(action=action, vm_id=str(guest.vmid), version=version)

    def _deletion_action(self, machine: Machine, mode: str) -> MachineAction:
        if self.finalizer not in finalizers(machine.obj):
            return "nothing"
        spec = machine.spec
        protected = spec.get("deletionProtection") or dig(spec, "template", "deleteProtection")
        return "delete" if mode == "Reconcile" and not protected else "release"

    async def reserve(self, machine: Machine) -> str:
        return str(await guests.free_id(await self._session(machine)))

    async def announce(self, machine: Machine) -> None:
        await status.creating(self._kube, machine)

    async def create(self, machine: Machine) -> str | None:
        session, vmid = await self._session(machine), int(machine.reservation or 0)
        if await guests.is_free(session, vmid):
            with suppress(IdTaken):
                await self._build(session, machine, vmid)
                return str(vmid)
        # An earlier attempt, or a stranger. A clone shows whose it is only when it is done.
        guest = await self._unlocked(session, machine, vmid)
        if guest is None:
            raise Transient("Busy", f"guest {vmid} vanished while it was being created")
        return str(vmid) if marked_owner(guest.config.get("description")) == machine.key else None

    async def _build(self, session: Session, machine: Machine, vmid: int) -> None:
        spec, limit = _spec(machine), self._context.options.clones_per_storage
        if not spec.template:
            keys = (await self._plan(machine, {})).write
            return await creation.create(session, self._pause, spec, vmid, keys)
        storage = await creation.storage_of_clone(session, spec)
        async with session.clones.setdefault(storage, asyncio.Semaphore(limit)):
            source = await creation.find_template(session, spec)
            await self._plan(machine, source.config)  # Refuses a shrink before anything is made.
            return await creation.clone(session, self._pause, spec, vmid, source, machine.key)

    async def configure(self, machine: Machine) -> None:
        session, spec = await self._session(machine), _spec(machine)
        guest = await self._require(machine, idle=True)
        changes = await self._plan(machine, guest.config)
        if changes.write or changes.delete:
            keys = changes.write | ({"delete": ",".join(changes.delete)} if changes.delete else {})
            # With the digest, a repeated write cannot allocate a disk twice.
            keys["digest"] = guest.config["digest"]
            what = f"guest {guest.vmid} to be configured"
            await session.run(self._pause, what, "post", f"{guest.path}/config", **keys)
        for disk, size in changes.grow.items():
            path = f"{guest.path}/resize"
            await session.run(self._pause, f"{disk} to grow", "put", path, disk=disk, size=size)
        if machine.owner and machine.reservation is None:
            # Now that it bears the marker, nothing else is ever adopted in its place.
            await swap_reservation(self._kube, machine, None, str(guest.vmid))

        running = was_running = await guests.is_running(session, guest)
        if running and needs_reboot(spec, await session.get(f"{guest.path}/pending")):
            # One call, so that the guest comes back even if this worker does not.
            guest, patience = await self._require(machine), self._context.options.shutdown_seconds
            await guests.switch(session, guest, self._pause, "reboot", timeout=patience)
            guest = await self._require(machine, idle=True)
            running = await guests.is_running(session, guest)
        if not running and (spec.auto_start or was_running):
            await guests.switch(session, guest, self._pause, "start")

    async def describe(self, machine: Machine) -> Vm:
        return await guests.describe(await self._session(machine), await self._require(machine))

    async def publish(self, machine: Machine, outcome: MachineOutcome) -> None:
        mode = mode_of(machine.obj)
        if outcome.state == "Stalled":
            return await status.stalled(
                self._kube, machine, outcome, await self._try_describe(machine)
            )
        if mode == "Disable":
            return await status.settled(
                self._kube, machine, outcome, None, "reconciling is disabled"
            )
        if mode in ("Reconcile", "EnsureExists"):
            return await status.settled(self._kube, machine, outcome, await self.describe(machine))
        guest = await self._find(machine)
        vm = await guests.describe(await self._session(machine), guest) if guest else None
        note = await self._dry_run(machine, guest, vm) if mode == "DryRun" else None
        return await status.settled(self._kube, machine, outcome, vm, note)

    async def _try_describe(self, machine: Machine) -> Vm | None:
        with suppress(WherryError):
            return await self.describe(machine) if machine.vm_id else None
        return None

    async def _dry_run(self, machine: Machine, guest: Guest | None, vm: Vm | None) -> str:
        spec = _spec(machine)
        if not (guest and vm):
            return f"dry run: would create {spec.name} on {spec.node_name}"
        changes, stopped = await self._plan(machine, guest.config), vm.state == "stopped"
        # A change that is pending already is in the config, and so not among the changes.
        pending = await (await self._session(machine)).get(f"{guest.path}/pending")
        effects = {
            str(changes): bool(changes),
            "start it": stopped and spec.auto_start,
            "reboot it": not stopped and (changes.reboots or needs_reboot(spec, pending)),
            "make cloud-init run anew at its next boot": changes.renews_cloud_init,
        }
        steps = [effect for effect, happens in effects.items() if happens]
        return f"dry run: would {'; '.join(steps) or 'change nothing'}"

    async def vacate(self, machine: Machine) -> None:
        await status.deleting(self._kube, machine)

    async def destroy(self, machine: Machine) -> None:
        with suppress(OwnershipUnclear):
            # Found anew before each act, so each is preceded by a check of the marker.
            while guest := await self._find(machine, idle=True):
                session = await self._session(machine)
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

    async def release(self, machine: Machine) -> None:
        """A guest leaves nothing behind in Kubernetes."""

    async def survey(self, machines: Sequence[Machine]) -> Survey:
        return await survey(self._context, machines)

    async def _session(self, machine: Machine) -> Session:
        connections = self._context.shared(Connections)
        name = connection_of(machine.spec)
        return await connections.open(self._kube, self._context.settings, name)

    async def _require(self, machine: Machine, *, idle: bool = False) -> Guest:
        if guest := await self._find(machine, idle=idle):
            return guest
        raise Permanent("GuestMissing", f"guest {machine.vm_id} no longer exists")

    async def _find(self, machine: Machine, *, idle: bool = False) -> Guest | None:
        """The machine's own guest, once it is unlocked. None only if there is none."""
        recorded = machine.reservation or machine.vm_id
        if machine.owner and not recorded:
            return None
        session = await self._session(machine)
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

    async def _refuse_if_restored(self, machine: Machine, guest: Guest) -> None:
        """An object from a backup has its guest's id and name, and a new UID."""
        owner = marked_owner(guest.config.get("description"))
        if (
            not owner
            or guest.config.get("name", "").lower() != str(machine.spec.get("name")).lower()
        ):
            return
        if all(
            other["metadata"]["uid"] != owner
            for other in await self._kube.list(resource.PROXMOX_VM)
        ):
            raise OwnershipUnclear(
                "OwnershipUnclear",
                f"guest {guest.vmid} has the recorded id and name, but is marked as {owner}'s, "
                "as after a restore of the cluster; if it is this machine's, change that line of "
                f"its notes to {with_notes('', owner=machine.key)}, else rename it",
            )

    async def _unlocked(self, session: Session, machine: Machine, vmid: int) -> Guest | None:
        hint = dig(machine.obj, "status", "status", "node") or machine.spec.get("nodeName")
        while (guest := await guests.locate(session, vmid, hint)) and "lock" in guest.config:
            lock, owner = guest.config["lock"], marked_owner(guest.config.get("description"))
            # A hibernated guest keeps its lock until it is started.
            if lock == "suspended" or owner not in (None, machine.key):
                break
            await self._pause(f"guest {vmid} to be unlocked ({lock})")
        return guest

    def _owns(self, machine: Machine, guest: Guest) -> bool:
        if owner := marked_owner(guest.config.get("description")):
            return owner == machine.key
        names = {machine.name.lower(), str(machine.spec.get("name")).lower()}
        if machine.vm_id != str(guest.vmid) or guest.config.get("name", "").lower() not in names:
            return False
        tagged = self._context.options.guest_tag.lower() in guest.tags
        inherited = bool(machine.owner) and machine.reservation is None
        if tagged != inherited:
            # To go on might seize a stranger's guest, or make a second one.
            raise OwnershipUnclear(
                "OwnershipUnclear",
                f"guest {guest.vmid} has the recorded id and name, but no marker; if it is this "
                f"machine's, add the line {with_notes('', owner=machine.key)} to its notes, "
                "else rename it",
            )
        return tagged

    async def _plan(self, machine: Machine, config: Object) -> ConfigDiff:
        spec, context = _spec(machine), self._context
        init = spec.hardware.cloud_init_config
        password = init.password if init else None
        if init and (ref := init.password_from):
            with suppress(SecretMissing) if ref.optional else nullcontext():
                found = await read_credentials(self._kube, context.settings, ref, machine.namespace)
                password = found.values.get(ref.key) if ref.optional else found.require(ref.key)
        tag = context.options.guest_tag
        return diff_config(spec, config, owner=machine.key, tag=tag, password=password)


def _spec(machine: Machine) -> GuestSpec:
    return parse(GuestSpec, machine.spec, "spec")


async def _namesakes(session: Session, machine: Machine) -> list[int]:
    """A new guest is listed without its name at first."""
    rows = (await guests.listing(session)).items()
    return [vmid for vmid, row in rows if row.get("name") in (None, machine.spec.get("name"))]
