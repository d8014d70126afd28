"""Making a guest, from scratch or as a clone of a template."""

from contextlib import suppress

from wherry.errors import Permanent, Transient
from wherry.resources.objects import Object
from wherry.resources.proxmox import GuestSpec
from wherry.util.waiting import Pause
from wherry.vendors.proxmox.api import guests
from wherry.vendors.proxmox.api.config import CREATE_ONLY, first_storage, notes_for_clone
from wherry.vendors.proxmox.api.guests import Guest, GuestType
from wherry.vendors.proxmox.api.session import NotHere, Session

_CACHE_SECONDS = 60


class TemplateNotFound(Permanent):
    """No guest has the name."""


async def create(
    session: Session, pause: Pause, spec: GuestSpec, vmid: int, keys: dict[str, str]
) -> None:
    path, params = f"nodes/{spec.node_name}/qemu", keys | _placement(session, spec)
    await session.run(pause, f"guest {vmid} to be created", "post", path, vmid=vmid, **params)


async def clone(
    session: Session, pause: Pause, spec: GuestSpec, vmid: int, source: Guest, owner: str
) -> None:
    await session.run(
        pause,
        f"guest {vmid} to be created",
        "post",
        f"{source.path}/clone",
        newid=vmid,
        name=spec.name,
        description=notes_for_clone(source.config, owner),
        full=1,
        target=spec.node_name if spec.node_name != source.node else None,
        **_placement(session, spec) | _asked_storage(spec, source),
    )


async def storage_of_clone(session: Session, spec: GuestSpec) -> str:
    assert spec.template
    name, node = spec.template.name, spec.node_name
    source = await session.cache.get(
        ("storage", name, node), _CACHE_SECONDS, lambda: find_template(session, name, node)
    )
    asked = _placement(session, spec) | _asked_storage(spec, source)
    return asked.get("storage") or first_storage(source.config) or ""


def _placement(session: Session, spec: GuestSpec) -> dict[str, str]:
    pool = {"pool": session.login.pool} if session.login.pool else {}
    return pool | {key: text for key, text in spec.additional_config.items() if key in CREATE_ONLY}


def _asked_storage(spec: GuestSpec, source: Guest) -> dict[str, str]:
    assert spec.template
    copied = [disk for disk in spec.template.disk or [] if disk.device in source.config]
    return {"storage": copied[0].storage} if copied else {}


async def find_template(session: Session, name: str, node: str, type_: GuestType = "qemu") -> Guest:
    """The guest to clone: one on the node before one elsewhere, and a template before a VM."""

    async def search() -> tuple[int, str]:
        ranked: dict[tuple[bool, bool], list[Object]] = {}
        for row in (await guests.listing(session)).values():
            if row["type"] == type_ and row.get("name", "").lower() == name.lower():
                ranked.setdefault((row["node"] == node, bool(row.get("template"))), []).append(row)
        if not ranked:
            raise TemplateNotFound("TemplateNotFound", f"Proxmox has no template named {name}")
        best, *rivals = ranked[max(ranked)]
        if rivals:
            message = f"guests {best['vmid']} and {rivals[0]['vmid']} are both named {name}"
            raise Permanent("TemplateAmbiguous", message)
        return best["vmid"], best["node"]

    key = type_, name, node
    with suppress(NotHere):
        vmid, its_node = await session.cache.get(key, _CACHE_SECONDS, search)
        found = await guests.read(session, vmid, its_node, type_)
        if found.name.lower() == name.lower():
            return found
    session.cache.forget(key)
    raise Transient("TemplateChanged", f"template {name} has just been moved or replaced")
