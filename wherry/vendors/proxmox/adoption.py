"""A VirtualMachine that adopts a guest which someone else has made."""

from wherry.errors import Permanent
from wherry.machines.marker import marked_owner, read_notes, with_notes
from wherry.machines.provider import RESERVATION, Machine
from wherry.resources.objects import Object, annotations, dig, is_deleting
from wherry.vendors.proxmox.api import guests
from wherry.vendors.proxmox.api.guests import Guest
from wherry.vendors.proxmox.api.session import Session


def wanted_id(machine: Machine) -> str | None:
    vmid = dig(machine.spec, "adopt", "id")
    return str(vmid) if vmid else None


def is_pending(obj: Object) -> bool:
    """Whether the object names a guest that it has yet to mark, as in a dry run."""
    return bool(dig(obj, "spec", "adopt", "id")) and RESERVATION not in annotations(obj)


def check(machine: Machine) -> None:
    if not (wanted := wanted_id(machine)):
        return
    if machine.owner is None:
        raise Permanent("InvalidSpec", "spec: only a VirtualMachine object can adopt a guest")
    if machine.reservation not in (None, wanted):
        message = f"spec: adopt.id is {wanted}, but this object has guest {machine.reservation}"
        raise Permanent("InvalidSpec", message)


def fits(machine: Machine, guest: Guest) -> bool:
    """The name guards against a mistyped id, and one that has been used again."""
    named = guest.name.lower() == str(machine.spec.get("name")).lower()
    # An object that is being deleted must not take a guest only to destroy it.
    return named and not guest.is_template and not is_deleting(machine.obj)


async def refusal(session: Session, machine: Machine) -> Permanent:
    """Why the guest is not the machine's."""
    vmid = int(wanted_id(machine) or 0)
    guest = await guests.locate(session, vmid)
    if guest is None:
        return Permanent("GuestMissing", f"guest {vmid} does not exist; an adoption creates none")
    if owner := marked_owner(guest.config.get("description")):
        why = f"its notes mark it as {owner}'s"
    elif not guest.config or guest.is_template:
        why = "it is a container or a template"
    elif machine.reservation:
        why = "another guest has taken the id of the one that was adopted"
    else:
        why = f"it is named {guest.name!r}, and spec.name must be the same"
    return Permanent("AdoptionRefused", f"cannot adopt guest {vmid}: {why}")


def was_adopted(config: Object) -> bool:
    return "adopted" in read_notes(config.get("description"))


def notes(machine: Machine, config: Object) -> dict[str, str]:
    return {"adopted": "true"} if wanted_id(machine) or was_adopted(config) else {}


async def unmark(session: Session, machine: Machine) -> None:
    """Give the guest back, so that another object can adopt it."""
    guest = await guests.locate(session, int(machine.reservation or machine.vm_id or 0))
    if guest and marked_owner(text := guest.config.get("description")) == machine.key:
        keys = (
            {"description": theirs} if (theirs := with_notes(text)) else {"delete": "description"}
        )
        await session.call("put", f"{guest.path}/config", digest=guest.config["digest"], **keys)
