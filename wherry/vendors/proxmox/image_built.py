"""Guests that are made from an image: staging the image, and what a changed one means.

An image is staged under a name that is derived from its machine, and deleted once it is used.
"""

from abc import abstractmethod
from typing import TypeVar

from wherry.contracts.machines import MachineAction
from wherry.errors import Permanent, Transient
from wherry.kube.events import record_event
from wherry.machines.provider import Machine
from wherry.resources.objects import is_deleting
from wherry.resources.proxmox_images import ImageBuiltSpec
from wherry.resources.proxmox_modes import version_of
from wherry.util.names import digest
from wherry.vendors.proxmox import status
from wherry.vendors.proxmox.api.files import Folder
from wherry.vendors.proxmox.api.guests import Guest
from wherry.vendors.proxmox.api.session import NodeDown, NotPermitted
from wherry.vendors.proxmox.provider import GuestProvider

S = TypeVar("S", bound=ImageBuiltSpec)


def staging_prefix(machine: Machine) -> str:
    return f"wherry-{digest(machine.key)}-"


class ImageBuiltProvider(GuestProvider[S]):
    @abstractmethod
    async def _staging(self, machine: Machine) -> Folder | None:
        """Where the image goes. None if the spec names no image."""

    @abstractmethod
    async def _stage(self, machine: Machine) -> str:
        """Fetch the image unless it is there, and return its volume."""

    @abstractmethod
    def _is_outdated(self, machine: Machine, guest: Guest) -> bool:
        """Whether the guest is known to be made from another image than the spec's."""

    def _may_replace(self, machine: Machine, guest: Guest) -> bool:
        spec = self._spec(machine)
        return bool(machine.owner) and spec.replace_on_image_change and not spec.deletion_protection

    def _update_action(self, machine: Machine, guest: Guest) -> MachineAction:
        replaces = self._is_outdated(machine, guest) and self._may_replace(machine, guest)
        return "replace" if replaces else "update"

    def _refuse_if_outdated(self, machine: Machine, guest: Guest) -> None:
        if self._is_outdated(machine, guest):
            remedy = (
                "set spec.replaceOnImageChange and clear spec.deletionProtection"
                if machine.owner
                else "delete the machine and create it again"
            )
            raise Permanent(
                "ImageChanged",
                f"guest {guest.vmid} was made from another image; restore the earlier image, or "
                f"{remedy}, which destroys the guest's data",
            )

    def _replacement_effects(self, machine: Machine, guest: Guest) -> dict[str, bool]:
        """For a dry run. Empty if the image is the same."""
        if not self._is_outdated(machine, guest):
            return {}
        allowed = self._may_replace(machine, guest)
        return {"destroy it and make it anew": allowed, "refuse the changed image": not allowed}

    async def vacate(self, machine: Machine) -> None:
        await (status.deleting if is_deleting(machine.obj) else status.replacing)(
            self._kube, machine
        )

    async def destroy(self, machine: Machine) -> None:
        if (owner := machine.owner) is None or is_deleting(machine.obj):
            await super().destroy(machine)
            await self._unstage(machine)
            return
        # A replacement: the old guest stays until the new image is at hand.
        await self._stage(machine)
        now = await self._kube.resolve(owner)
        if now is None or version_of(now) != version_of(machine.obj):
            raise Transient("SpecChanged", f"{owner} has changed while its image was fetched")
        await super().destroy(machine)

    async def _unstage(self, machine: Machine) -> None:
        """A file that cannot be deleted is no reason to hold up a guest."""
        prefix, what = staging_prefix(machine), "any staged image"
        try:
            if (folder := await self._staging(machine)) is None:
                return
            await folder.stop_fetching(prefix)
            for name in await folder.listing():
                if name.startswith(prefix):
                    what = folder.volume(name)
                    await folder.delete(name)
        except (Permanent, NotPermitted, NodeDown) as error:
            if machine.owner:
                message = f"cannot delete {what}: {error.message}"
                await record_event(self._kube, machine.owner, "Warning", "ImageLeft", message)
