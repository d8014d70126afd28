"""A guest's snapshots. Each bears its owner's marker in its own description."""

from datetime import UTC, datetime

from wherry.errors import Permanent, Transient
from wherry.machines.marker import marked_owner, with_notes
from wherry.resources.objects import Object
from wherry.util.waiting import Pause
from wherry.vendors.proxmox.api.guests import Guest
from wherry.vendors.proxmox.api.session import Session


async def find(session: Session, guest: Guest, name: str) -> Object | None:
    rows = await session.get(f"{guest.path}/snapshot")
    return next((row for row in rows if row["name"] == name), None)


async def owners(session: Session, guest: Guest) -> set[str]:
    """Of the finished snapshots."""
    rows = [row for row in await session.get(f"{guest.path}/snapshot") if "snapstate" not in row]
    return {owner for row in rows if (owner := marked_owner(row.get("description")))}


def taken_at(row: Object) -> datetime:
    return datetime.fromtimestamp(int(row.get("snaptime", 0)), UTC)


async def take(session: Session, pause: Pause, guest: Guest, name: str, owner: str) -> Object:
    """The finished snapshot, which an earlier attempt may have taken. The guest must be idle."""
    row = await find(session, guest, name)
    if row and marked_owner(row.get("description")) != owner:
        message = f"guest {guest.vmid} has a snapshot named {name} that someone else took"
        raise Permanent("NameTaken", f"{message}; choose another name")
    if row and "snapstate" not in row:
        return row
    await remove(session, pause, guest, name, owner)
    what, path = f"snapshot {name} to be taken", f"{guest.path}/snapshot"
    description = with_notes("", owner=owner)
    await session.run(pause, what, "post", path, snapname=name, description=description)
    if (row := await find(session, guest, name)) is None or "snapstate" in row:
        raise Transient("Busy", f"snapshot {name} vanished as soon as it was taken")
    return row


async def remove(session: Session, pause: Pause, guest: Guest, name: str, owner: str) -> None:
    """Only if it bears the owner's marker."""
    row = await find(session, guest, name)
    if row and marked_owner(row.get("description")) == owner:
        # One that was cut short may lack the snapshot of some disk, which fails a plain delete.
        force = 1 if "snapstate" in row else None
        what, path = f"snapshot {name} to be deleted", f"{guest.path}/snapshot/{name}"
        await session.run(pause, what, "delete", path, force=force)
