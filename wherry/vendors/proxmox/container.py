"""Machines that are LXC containers on Proxmox VE, cloned or made from an OCI image."""

import asyncio
from collections.abc import Sequence

from wherry.contracts.machines import Vm
from wherry.errors import Permanent
from wherry.machines.marker import read_notes
from wherry.machines.provider import Machine, Survey
from wherry.resources.objects import Object, dig
from wherry.resources.proxmox_containers import PROXMOX_CONTAINER, ContainerSpec
from wherry.resources.proxmox_modes import finalizer_of
from wherry.util.names import digest
from wherry.vendors.proxmox.api import creation, guests
from wherry.vendors.proxmox.api.changes import apply
from wherry.vendors.proxmox.api.config import ConfigDiff, notes_for_clone
from wherry.vendors.proxmox.api.container_config import diff_container
from wherry.vendors.proxmox.api.files import Folder
from wherry.vendors.proxmox.api.guests import Guest
from wherry.vendors.proxmox.api.session import Session
from wherry.vendors.proxmox.image_built import ImageBuiltProvider, staging_prefix
from wherry.vendors.proxmox.ownership import has_recorded_identity, is_inherited, unmarked
from wherry.vendors.proxmox.survey import survey

_CLONED = "none"


def _built_from(machine: Machine, config: Object) -> str:
    """The reference of the image. A container of kubemox's has it only in the object's status."""
    noted = read_notes(config.get("description")).get("image")
    applied = dig(machine.obj, "status", "appliedImageReference")
    asked = dig(machine.spec, "template", "image", "reference")
    return str(noted or (config and applied) or asked or _CLONED)


class ContainerProvider(ImageBuiltProvider[ContainerSpec]):
    kind = PROXMOX_CONTAINER
    finalizer = finalizer_of(kind.kind)
    spec_model = ContainerSpec
    guest_type = "lxc"

    def _claims(self, machine: Machine, guest: Guest) -> bool:
        # kubemox tagged no clone, so the id and the name are all the proof there is.
        if (fits := has_recorded_identity(machine, guest)) and not is_inherited(machine):
            raise unmarked(machine, guest)
        return fits

    def _is_outdated(self, machine: Machine, guest: Guest) -> bool:
        image = self._spec(machine).template.image
        return image is not None and image.reference != _built_from(machine, guest.config)

    async def _staging(self, machine: Machine) -> Folder | None:
        spec, session = self._spec(machine), await self.session(machine)
        if (image := spec.template.image) is None:
            return None
        return Folder(session, self._pause, spec.node_name, image.storage, "vztmpl")

    async def _stage(self, machine: Machine) -> str:
        image, folder = self._spec(machine).template.image, await self._staging(machine)
        assert image and folder
        name = f"{staging_prefix(machine)}{digest(image.reference)}.tar"
        if not await folder.find(name):
            await folder.pull(name, image.reference)
        return folder.volume(name)

    async def _build(self, session: Session, machine: Machine, vmid: int) -> None:
        spec, what = self._spec(machine), f"container {vmid} to be created"
        if spec.template.image:
            keys = self._plan(machine, {}).write | {"ostemplate": await self._stage(machine)}
            path, pool = f"nodes/{spec.node_name}/lxc", session.login.pool
            return await session.run(self._pause, what, "post", path, vmid=vmid, pool=pool, **keys)
        name = spec.template.name or ""
        # A clone locks its source.
        async with session.clones.setdefault(f"container {name}", asyncio.Semaphore()):
            source = await creation.find_template(session, name, spec.node_name, self.guest_type)
            if await guests.is_running(session, source):
                message = f"Proxmox cannot clone container {source.vmid} while it runs; stop it"
                raise Permanent("TemplateRunning", message)
            return await session.run(
                self._pause,
                what,
                "post",
                f"{source.path}/clone",
                newid=vmid,
                hostname=spec.name,
                description=notes_for_clone(source.config, machine.key, image=_CLONED),
                full=1,
                storage=spec.template.root.storage,
                target=spec.node_name if spec.node_name != source.node else None,
                pool=session.login.pool,
            )

    async def configure(self, machine: Machine) -> None:
        session, spec = await self.session(machine), self._spec(machine)
        guest = await self.require(machine, idle=True)
        if self._is_outdated(machine, guest):
            await self._start(session, spec, guest)  # A refused edit must not leave it off.
        self._refuse_if_outdated(machine, guest)
        await apply(session, self._pause, guest, self._plan(machine, guest.config))
        await self._record_takeover(machine, guest)
        await self._start(session, spec, guest)
        await self._unstage(machine)

    async def _start(self, session: Session, spec: ContainerSpec, guest: Guest) -> None:
        if spec.enable_auto_start and not await guests.is_running(session, guest):
            await guests.switch(session, guest, self._pause, "start")

    def _plan(self, machine: Machine, config: Object) -> ConfigDiff:
        notes = {"owner": machine.key, "image": _built_from(machine, config)}
        tag = self._context.options.guest_tag
        return diff_container(self._spec(machine), config, tag=tag, notes=notes)

    async def _effects(self, machine: Machine, guest: Guest, vm: Vm) -> dict[str, bool]:
        if replacement := self._replacement_effects(machine, guest):
            return replacement
        changes = self._plan(machine, guest.config)
        starts = vm.state == "stopped" and self._spec(machine).enable_auto_start
        return {str(changes): bool(changes), "start it": starts}

    async def _describe(self, machine: Machine, guest: Guest) -> Vm:
        vm = await super()._describe(machine, guest)
        return vm.model_copy(update={"os": guest.config.get("ostype")})

    def _observed(self, machine: Machine, guest: Guest, vm: Vm) -> Object:
        fields = super()._observed(machine, guest, vm)
        if (reference := _built_from(machine, guest.config)) != _CLONED:
            storage = dig(machine.spec, "template", "image", "storage")
            fields |= {"appliedImageReference": reference, "appliedImageStorage": storage}
        return fields

    async def survey(self, machines: Sequence[Machine]) -> Survey:
        return await survey(self._context, machines, self.guest_type)
