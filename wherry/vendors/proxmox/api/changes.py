"""Carrying out the changes to a guest's config."""

from wherry.util.waiting import Pause
from wherry.vendors.proxmox.api.config import ConfigDiff
from wherry.vendors.proxmox.api.guests import Guest
from wherry.vendors.proxmox.api.session import Session


async def apply(session: Session, pause: Pause, guest: Guest, changes: ConfigDiff) -> None:
    if changes.write or changes.delete:
        keys = changes.write | ({"delete": ",".join(changes.delete)} if changes.delete else {})
        # With the digest, a repeated write cannot allocate a disk twice.
        keys["digest"] = guest.config["digest"]
        what = f"guest {guest.vmid} to be configured"
        method = "post" if guest.type == "qemu" else "put"
        await session.run(pause, what, method, f"{guest.path}/config", **keys)
    for disk, size in changes.grow.items():
        path = f"{guest.path}/resize"
        await session.run(pause, f"{disk} to grow", "put", path, disk=disk, size=size)
