"""Machines that are QEMU guests on Proxmox VE."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from wherry.contracts.machines import MachineAssessment, Vm
from wherry.errors import WherryError
from wherry.kube.errors import NotServed
from wherry.machines.provider import Machine, Survey
from wherry.resources.conditions import holds_now
from wherry.resources.objects import Object, dig
from wherry.resources.proxmox import PROXMOX_VM, GuestSpec, connection_of
from wherry.resources.proxmox_images import PROXMOX_TEMPLATE
from wherry.resources.proxmox_modes import CREATING_MODES, finalizer_of, mode_of
from wherry.vendors.proxmox import adoption
from wherry.vendors.proxmox.api import creation, guests
from wherry.vendors.proxmox.api.changes import apply
from wherry.vendors.proxmox.api.config import ConfigDiff, diff_config, needs_reboot
from wherry.vendors.proxmox.api.guests import Guest
from wherry.vendors.proxmox.api.session import Session
from wherry.vendors.proxmox.ownership import has_recorded_identity, is_inherited, unmarked
from wherry.vendors.proxmox.provider import GuestProvider
from wherry.vendors.proxmox.survey import survey


class ProxmoxProvider(GuestProvider[GuestSpec]):
    kind = PROXMOX_VM
    finalizer = finalizer_of(kind.kind)
    spec_model = GuestSpec

    def read(self, obj: Object) -> Machine:
        machine = super().read(obj)
        wanted = adoption.wanted_id(machine)
        return replace(machine, vm_id=wanted) if wanted and is_inherited(machine) else machine

    def _claims(self, machine: Machine, guest: Guest) -> bool:
        if adoption.wanted_id(machine) and is_inherited(machine):
            return adoption.fits(machine, guest)
        if not has_recorded_identity(machine, guest):
            return False
        tagged = self._context.options.guest_tag.lower() in guest.tags
        if tagged != is_inherited(machine):
            # To go on might seize a stranger's guest, or make a second one.
            raise unmarked(machine, guest)
        return tagged

    def _spec(self, machine: Machine) -> GuestSpec:
        adoption.check(machine)
        return super()._spec(machine)

    async def examine(self, machine: Machine) -> MachineAssessment:
        found = await super().examine(machine)
        if found.action == "create":
            await self._refuse_if_adopting(machine)
        return found

    async def _dry_run_of_creation(self, machine: Machine) -> str:
        await self._refuse_if_adopting(machine)
        return await super()._dry_run_of_creation(machine)

    async def _refuse_if_adopting(self, machine: Machine) -> None:
        if adoption.wanted_id(machine):
            raise await adoption.refusal(await self.session(machine), machine)

    async def _build(self, session: Session, machine: Machine, vmid: int) -> None:
        await self._refuse_if_adopting(machine)
        spec, limit = self._spec(machine), self._context.options.clones_per_storage
        if not spec.template:
            keys = (await self._plan(machine, {})).write
            return await creation.create(session, self._pause, spec, vmid, keys)
        storage = await self._storage_of_clone(session, machine, spec)
        async with session.clones.setdefault(storage, asyncio.Semaphore(limit)):
            source = await creation.find_template(session, spec.template.name, spec.node_name)
            await self._plan(machine, source.config)  # Refuses a shrink before anything is made.
            return await creation.clone(session, self._pause, spec, vmid, source, machine.key)

    async def _storage_of_clone(self, session: Session, machine: Machine, spec: GuestSpec) -> str:
        """Waits for a template that an object is about to provide."""
        assert spec.template
        name = spec.template.name
        while True:
            try:
                return await creation.storage_of_clone(session, spec)
            except creation.TemplateNotFound:
                if not await self._declared_template(session, machine, name):
                    raise
            await self._pause(what := f"template {name} to be built")
            # Many machines may be waiting, and they share the answers to this question.
            while (coming := await self._declared_template(session, machine, name)) and (
                not holds_now(coming, "Ready")
            ):
                await self._pause(what)

    async def _declared_template(
        self, session: Session, machine: Machine, name: str
    ) -> Object | None:
        async def templates() -> list[Object]:
            with suppress(NotServed):
                return await self._kube.list(PROXMOX_TEMPLATE)
            return []

        seconds = self._context.settings.poll_seconds
        for template in await session.cache.get("templates", seconds, templates):
            named = template["spec"]["name"].lower() == name.lower()
            here = connection_of(template["spec"]) == connection_of(machine.spec)
            underway = mode_of(template) in CREATING_MODES and not holds_now(template, "Stalled")
            if named and here and underway:
                return template
        return None

    async def configure(self, machine: Machine) -> None:
        session, spec = await self.session(machine), self._spec(machine)
        guest = await self.require(machine, idle=True)
        await apply(session, self._pause, guest, await self._plan(machine, guest.config))
        await self._record_takeover(machine, guest)

        running = was_running = await guests.is_running(session, guest)
        if running and needs_reboot(spec, await session.get(f"{guest.path}/pending")):
            # One call, so that the guest comes back even if this worker does not.
            guest, patience = await self.require(machine), self._context.options.shutdown_seconds
            await guests.switch(session, guest, self._pause, "reboot", timeout=patience)
            guest = await self.require(machine, idle=True)
            running = await guests.is_running(session, guest)
        if not running and (spec.auto_start or was_running):
            await guests.switch(session, guest, self._pause, "start")

    async def _effects(self, machine: Machine, guest: Guest, vm: Vm) -> dict[str, bool]:
        spec = self._spec(machine)
        changes, stopped = await self._plan(machine, guest.config), vm.state == "stopped"
        # A change that is pending already is in the config, and so not among the changes.
        pending = await (await self.session(machine)).get(f"{guest.path}/pending")
        return {
            str(changes): bool(changes),
            "start it": stopped and spec.auto_start,
            "reboot it": not stopped and (changes.reboots or needs_reboot(spec, pending)),
            "make cloud-init run anew at its next boot": changes.renews_cloud_init,
        }

    def _is_kept(self, machine: Machine) -> bool:
        early = dig(machine.spec, "template", "deleteProtection")
        default = bool(adoption.wanted_id(machine))
        return bool(machine.spec.get("deletionProtection", default) or early)

    def _may_go(self, machine: Machine, guest: Guest) -> bool:
        """Taking `adopt` off the spec does not end the protection."""
        return not adoption.was_adopted(guest.config) or "deletionProtection" in machine.spec

    async def release(self, machine: Machine) -> None:
        if adoption.wanted_id(machine) and mode_of(machine.obj) == "Reconcile":
            # A marker that stays does no harm, and the next adoption says how to remove it.
            with suppress(WherryError):
                await adoption.unmark(await self.session(machine), machine)

    async def survey(self, machines: Sequence[Machine]) -> Survey:
        return await survey(self._context, machines, self.guest_type)

    async def _plan(self, machine: Machine, config: Object) -> ConfigDiff:
        spec = self._spec(machine)
        return diff_config(
            spec,
            config,
            owner=machine.key,
            tag=self._context.options.guest_tag,
            password=await self._password(machine, spec.hardware.cloud_init_config),
            extra_notes=adoption.notes(machine, config),
        )
