"""Machines that are templates: a cloud image, imported into a guest that is then converted."""

from collections.abc import Sequence
from pathlib import PurePath

from wherry.contracts.machines import Vm
from wherry.errors import Permanent
from wherry.kube.events import timestamp
from wherry.machines.marker import read_notes, with_notes
from wherry.machines.provider import Machine, Survey
from wherry.resources.conditions import condition, find_condition
from wherry.resources.objects import Object, dig
from wherry.resources.proxmox_images import PROXMOX_TEMPLATE, TemplateSpec
from wherry.resources.proxmox_modes import finalizer_of, has_finalizer, needs_run
from wherry.vendors.proxmox.api import creation, guests
from wherry.vendors.proxmox.api.changes import apply
from wherry.vendors.proxmox.api.config import ConfigDiff, diff_config, first_storage
from wherry.vendors.proxmox.api.files import Folder, check_url
from wherry.vendors.proxmox.api.guests import Guest
from wherry.vendors.proxmox.api.session import Session
from wherry.vendors.proxmox.image_built import ImageBuiltProvider, staging_prefix
from wherry.vendors.proxmox.ownership import is_inherited, unmarked
from wherry.vendors.proxmox.survey import is_enforced, listings, status_age

_DISK = "scsi0"
# Proxmox takes an import's ending as its format. A cloud image's .img is qcow2.
_FORMATS = {".img": "qcow2", ".qcow2": "qcow2", ".raw": "raw", ".iso": "raw", ".vmdk": "vmdk"}


def _building_name(machine: Machine) -> str:
    """Machines find a template by its name, so it gets that only when it is whole."""
    return f"{staging_prefix(machine)}building"


def _drift(machine: Machine, row: Object | None) -> str | None:
    if find_condition(machine.obj, "Available").get("status") != "True" or needs_run(machine.obj):
        return None
    if row is None:
        return f"guest {machine.vm_id} is no longer listed"
    # Proxmox gives the id of a destroyed guest to the next new one.
    renamed = is_enforced(machine) and row.get("name") not in (None, machine.spec["name"])
    return f"guest {machine.vm_id} is named {row['name']}" if renamed else None


class TemplateProvider(ImageBuiltProvider[TemplateSpec]):
    kind = PROXMOX_TEMPLATE
    finalizer = finalizer_of(kind.kind)
    spec_model = TemplateSpec

    def read(self, obj: Object) -> Machine:
        vmid = dig(obj, "status", "id")
        return Machine.of(obj, obj["spec"], str(vmid) if vmid else None)

    def _seeks_by_name(self, machine: Machine) -> bool:
        # kubemox recorded no id. wherry adds the finalizer only together with a reservation.
        return machine.owner is None or has_finalizer(machine.obj)

    def _claims(self, machine: Machine, guest: Guest) -> bool:
        if guest.name != machine.spec.get("name") or guest.node != machine.spec.get("node"):
            return False
        # Clones inherit the tag. kubemox left a guest without cloud-init empty and unconverted.
        tagged = self._context.options.template_tag.lower() in guest.tags
        fits = tagged and (guest.is_template or not first_storage(guest.config))
        if fits and machine.reservation == str(guest.vmid):
            raise unmarked(machine, guest)
        return fits and is_inherited(machine)

    def _is_finished(self, machine: Machine, guest: Guest) -> bool:
        return guest.is_template and guest.name != _building_name(machine)

    def _is_outdated(self, machine: Machine, guest: Guest) -> bool:
        built_from = read_notes(guest.config.get("description")).get("image")
        wanted = self._spec(machine).image_config.source
        return _DISK in guest.config and built_from not in (None, wanted)

    def _may_replace(self, machine: Machine, guest: Guest) -> bool:
        unfinished = bool(machine.owner) and guest.name == _building_name(machine)
        return unfinished or super()._may_replace(machine, guest)

    async def _staging(self, machine: Machine) -> Folder:
        spec, session = self._spec(machine), await self.session(machine)
        # Whatever `content` says: a token may import only from this type.
        return Folder(session, self._pause, spec.node, spec.image_config.storage, "import")

    async def _stage(self, machine: Machine) -> str:
        image, folder = self._spec(machine).image_config, await self._staging(machine)
        ending = _FORMATS.get(PurePath(image.filename).suffix.lower())
        if image.compression or not ending:
            raise Permanent(
                "InvalidSpec",
                "spec.imageConfig: Proxmox can import only an uncompressed image, whose filename "
                f"ends in one of {', '.join(_FORMATS)}",
            )
        check_url(image.url, allow_loopback=self._context.settings.allow_loopback_urls)
        name = f"{staging_prefix(machine)}{image.source}.{ending}"
        if not await folder.find(name):
            await folder.download(name, image)
        return folder.volume(name)

    async def _build(self, session: Session, machine: Machine, vmid: int) -> None:
        spec = self._spec(machine)
        await self._refuse_namesake(session, spec, vmid)
        await self._stage(machine)
        keys = {"name": _building_name(machine), "description": with_notes("", owner=machine.key)}
        await creation.create(session, self._pause, spec.as_guest(), vmid, keys)

    async def _refuse_namesake(self, session: Session, spec: TemplateSpec, vmid: int) -> None:
        for row in (await guests.listing(session)).values():
            named = row.get("name", "").lower() == spec.name.lower() and row["node"] == spec.node
            if named and row["type"] == "qemu" and row.get("template") and row["vmid"] != vmid:
                message = f"template {row['vmid']} on {spec.node} is already named {spec.name}"
                raise Permanent("NameTaken", f"{message}; rename it, or change spec.name")

    async def configure(self, machine: Machine) -> None:
        session = await self.session(machine)
        guest = await self.require(machine, idle=True)
        self._refuse_if_outdated(machine, guest)
        if not guest.is_template:
            if _DISK not in guest.config:
                guest = await self._import_disk(session, machine)
            changes = await self._plan(machine, guest)
            changes.write.pop("name", None)
            await apply(session, self._pause, guest, changes)
            what = f"guest {guest.vmid} to become a template"
            await session.run(self._pause, what, "post", f"{guest.path}/template")
            guest = await self.require(machine, idle=True)
        if "name" in (changes := await self._plan(machine, guest)).write:
            await self._refuse_namesake(session, self._spec(machine), guest.vmid)
        await apply(session, self._pause, guest, changes)
        await self._record_takeover(machine, guest)
        await self._unstage(machine)

    async def _import_disk(self, session: Session, machine: Machine) -> Guest:
        spec, volume = self._spec(machine), await self._stage(machine)
        guest = await self.require(machine, idle=True)
        if _DISK not in guest.config:
            notes = {"owner": machine.key, "image": spec.image_config.source}
            keys = {
                _DISK: f"{spec.virtual_machine_config.storage}:0,import-from={volume}",
                "description": with_notes(guest.config.get("description"), **notes),
            }
            await apply(session, self._pause, guest, ConfigDiff(keys))
        return await self.require(machine, idle=True)

    async def _plan(self, machine: Machine, guest: Guest) -> ConfigDiff:
        spec = self._spec(machine)
        return diff_config(
            spec.as_guest(),
            guest.config,
            owner=machine.key,
            tag=self._context.options.template_tag,
            password=await self._password(machine, spec.cloud_init_config),
            extra_notes={"image": spec.image_config.source},
        )

    async def _effects(self, machine: Machine, guest: Guest, vm: Vm) -> dict[str, bool]:
        if not guest.is_template:
            return {"import the image, and make the guest a template": True}
        changes = await self._plan(machine, guest)
        return self._replacement_effects(machine, guest) or {str(changes): bool(changes)}

    async def _describe(self, machine: Machine, guest: Guest) -> Vm:
        vm, whole = await super()._describe(machine, guest), self._is_finished(machine, guest)
        return vm.model_copy(update={"state": "template"}) if whole else vm

    def _observed(self, machine: Machine, guest: Guest, vm: Vm) -> Object:
        whole = vm.state == "template"
        message = "machines can be cloned from it" if whole else "the guest is not a template yet"
        available = condition("Available", whole, "Ready" if whole else "Building", message)
        return {
            "id": guest.vmid,
            "node": guest.node,
            "lastObserved": timestamp(),
            "conditions": [available],
        }

    async def survey(self, machines: Sequence[Machine]) -> Survey:
        result = Survey()
        async for _, rows, group in listings(self._context, machines, result):
            for machine in group:
                result.states.append("template")
                drift = _drift(machine, rows.get(int(machine.vm_id or 0)))
                if drift and status_age(machine) > self._context.options.listing_lag_seconds:
                    result.drifted.append((machine, drift))
        return result
