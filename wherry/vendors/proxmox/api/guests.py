"""Finding guests, wherever in the cluster they are, and reading their state."""

import ipaddress
import math
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from wherry.contracts.machines import Vm
from wherry.errors import WherryError
from wherry.resources.objects import Object
from wherry.util.units import MIB
from wherry.util.waiting import Pause
from wherry.vendors.proxmox.api.session import IdTaken, NotHere, Session

# Long enough for the guest of a reserved id to appear, even behind a queue of clones.
_SPOKEN_FOR_SECONDS = 900
_CHANGING_TASKS = {
    "qmconfig", "resize", "qmstart", "qmstop", "qmshutdown", "qmreboot", "qmdestroy", "qmtemplate",
    "qmsnapshot", "qmdelsnapshot", "vzstart", "vzstop", "vzshutdown", "vzreboot", "vzdestroy",
}  # fmt: skip

GuestType = Literal["qemu", "lxc"]


@dataclass(frozen=True)
class Guest:
    vmid: int
    node: str
    config: Object
    """With pending values. Empty for a guest of another type than was sought."""
    type: GuestType = "qemu"

    @property
    def path(self) -> str:
        return f"nodes/{self.node}/{self.type}/{self.vmid}"

    @property
    def name(self) -> str:
        return str(self.config.get("name" if self.type == "qemu" else "hostname", ""))

    @property
    def is_template(self) -> bool:
        return str(self.config.get("template", 0)) == "1"

    @property
    def tags(self) -> set[str]:
        return split_tags(self.config.get("tags", ""))


def split_tags(text: str) -> set[str]:
    return set(text.lower().replace(",", " ").replace(";", " ").split())


async def listing(session: Session) -> dict[int, Object]:
    """Every guest and container that the login may see. Up to ten seconds stale."""
    return {row["vmid"]: row for row in await session.get("cluster/resources", type="vm")}


async def is_free(session: Session, vmid: int) -> bool:
    """The only proof that a guest is gone: lists lag, and omit what the login may not see."""
    try:
        await session.get("cluster/nextid", vmid=vmid)
    except IdTaken:
        return False
    return True


async def free_id(session: Session) -> int:
    """Proxmox reserves nothing and tells everyone the same id, so keep track of ours."""
    taken, now = session.reserved_ids, time.monotonic()
    for old in [vmid for vmid, since in taken.items() if now - since > _SPOKEN_FOR_SECONDS]:
        del taken[old]
    vmid = lowest = int(await session.get("cluster/nextid"))
    while True:
        while vmid in taken:
            vmid += 1
        taken[vmid] = now
        if vmid == lowest or await is_free(session, vmid):
            return vmid
        taken.update(dict.fromkeys(await listing(session), now))


async def read(session: Session, vmid: int, node: str, type_: GuestType = "qemu") -> Guest:
    return Guest(vmid, node, await session.get(f"nodes/{node}/{type_}/{vmid}/config"), type_)


async def locate(
    session: Session, vmid: int, hint: str | None = None, type_: GuestType = "qemu"
) -> Guest | None:
    """Whatever has the id, or None if nothing has. `hint` is the node to ask first."""
    if hint:
        with suppress(WherryError):  # That node may be down, or no longer exist.
            return await read(session, vmid, hint, type_)
    if await is_free(session, vmid):
        return None
    row = (await listing(session)).get(vmid)
    if row is None:
        message = f"guest {vmid} exists but is not listed; does the login have VM.Audit on it?"
        raise NotHere("GuestHidden", message)
    if row["type"] != type_:
        return Guest(vmid, row["node"], {}, row["type"])
    return await read(session, vmid, row["node"], type_)


async def is_changing(session: Session, guest: Guest) -> bool:
    """Whether a task is at work on the guest, such as one whose caller has died."""
    tasks = await session.get(f"nodes/{guest.node}/tasks", source="active", vmid=guest.vmid)
    return any(task["type"] in _CHANGING_TASKS and "endtime" not in task for task in tasks)


async def is_running(session: Session, guest: Guest) -> bool:
    """Whether it has a process, which may be paused."""
    return bool((await session.get(f"{guest.path}/status/current"))["status"] == "running")


async def run_state(session: Session, guest: Guest) -> str:
    return _run_state(await session.get(f"{guest.path}/status/current"))


def _run_state(row: Object) -> str:
    """QEMU's, such as paused or io-error. The listing has that in `status`."""
    return str(row.get("qmpstatus") or row.get("status", "unknown"))


async def switch(session: Session, guest: Guest, pause: Pause, verb: str, **params: int) -> None:
    """`verb` is start, shutdown or reboot."""
    what = f"guest {guest.vmid} to {verb.replace('shutdown', 'shut down')}"
    await session.run(pause, what, "post", f"{guest.path}/status/{verb}", **params)
    # The task of an HA guest ends as soon as the request is queued.
    while verb != "reboot" and await is_running(session, guest) != (verb == "start"):
        await pause(what)


def as_vm(row: Object, node: str) -> Vm:
    """From a row of the listing, or from a guest's current status."""
    return Vm(
        id=str(row["vmid"]),
        name=row.get("name", ""),
        location=node,
        state=_run_state(row),
        # A container with only a cpulimit may have a fraction.
        cpus=math.ceil(float(row.get("cpus") or row.get("maxcpu") or 0)) or None,
        memory_mib=row.get("maxmem", 0) // MIB or None,
        uptime_seconds=row.get("uptime"),
    )


async def describe(session: Session, guest: Guest) -> Vm:
    current = await session.get(f"{guest.path}/status/current")
    vm = as_vm(current, guest.node)
    can_tell = vm.state == "running" and (guest.type == "lxc" or current.get("agent"))
    return await look_inside(session, vm, guest.type) if can_tell else vm


async def look_inside(session: Session, vm: Vm, type_: GuestType) -> Vm:
    return await (_ask_agent if type_ == "qemu" else _ask_container)(session, vm)


async def _ask_container(session: Session, vm: Vm) -> Vm:
    with suppress(WherryError):
        nics = await session.get(f"nodes/{vm.location}/lxc/{vm.id}/interfaces") or []
        found = [nic.get(key, "").partition("/")[0] for nic in nics for key in ("inet", "inet6")]
        return vm.model_copy(update={"addresses": _usable(found)})
    return vm


async def _ask_agent(session: Session, vm: Vm) -> Vm:
    """Add the addresses and the OS, if the guest's agent answers."""
    path, facts = f"nodes/{vm.location}/qemu/{vm.id}/agent", Object()
    with suppress(WherryError):
        facts["addresses"] = _addresses(await session.get(f"{path}/network-get-interfaces"))
        info = (await session.get(f"{path}/get-osinfo"))["result"]
        facts["os"] = info.get("pretty-name") or info.get("name") or info.get("kernel-release")
    return vm.model_copy(update=facts)


def _addresses(reply: Object) -> list[str]:
    nics = reply["result"] if isinstance(reply["result"], list) else []
    entries = (
        one for nic in nics if nic.get("name") != "lo" for one in nic.get("ip-addresses", [])
    )
    return _usable([entry.get("ip-address") for entry in entries])


def _usable(addresses: list[str]) -> list[str]:
    found = []
    for address in addresses:
        with suppress(ValueError):  # The guest may say anything.
            found.append(ipaddress.ip_address(address))
    usable = [ip for ip in found if not (ip.is_loopback or ip.is_link_local)]
    return [str(ip) for ip in sorted(usable, key=lambda ip: ip.version)]
