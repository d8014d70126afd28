"""Reading, starting and deleting VMs."""

import ipaddress
from contextlib import suppress

from wherry.contracts.machines import Vm
from wherry.resources.objects import Object, dig
from wherry.util.units import MIB
from wherry.util.waiting import Pause
from wherry.vendors.nutanix.api.session import Answer, Session, Stale, VmNotFound, failure_of, odata

VMS = "vmm/v4.0/ahv/config/vms"
STATES = {"ON": "running", "OFF": "stopped", "PAUSED": "paused"}
_VOLUME_GROUPS = "volumes/v4.0/config/volume-groups"
_DESCRIBED = "extId,name,cluster/extId,powerState,numSockets,numCoresPerSocket,memorySizeBytes,nics"
# Keeps a URL under 4 KB.
_IDS_IN_A_FILTER = 50


async def get(session: Session, vm_id: str) -> Answer | None:
    with suppress(VmNotFound):
        return await session.call("GET", f"{VMS}/{vm_id}")
    return None


async def listed(session: Session, ids: list[str]) -> dict[str, Vm]:
    rows = []
    for first in range(0, len(ids), _IDS_IN_A_FILTER):
        where = " or ".join(f"extId eq {odata(vm_id)}" for vm_id in ids[first:][:_IDS_IN_A_FILTER])
        rows += await session.all(VMS, where, _DESCRIBED)
    return {row["extId"]: as_vm(row) for row in rows}


def created_by(task: Object) -> str | None:
    affected = task.get("entitiesAffected") or []
    return next(
        (entity["extId"] for entity in affected if entity["rel"] == "vmm:ahv:config:vm"), None
    )


async def power_on(session: Session, vm_id: str, pause: Pause) -> None:
    what = f"VM {vm_id} to power on"
    while (found := await get(session, vm_id)) and found.data.get("powerState") != "ON":
        if await _act(session, "POST", f"{VMS}/{vm_id}/$actions/power-on", found, pause, what):
            return


async def delete(session: Session, vm_id: str, pause: Pause) -> None:
    """Returns once Prism Central says that there is no such VM."""
    while found := await get(session, vm_id):
        disks, what = found.data.get("disks") or [], f"VM {vm_id} to be deleted"
        groups = filter(None, (dig(disk, "backingInfo", "volumeGroupExtId") for disk in disks))
        if group := next(groups, None):
            await _detach(session, group, vm_id, pause)
        else:
            await _act(session, "DELETE", f"{VMS}/{vm_id}", found, pause, what)


async def _detach(session: Session, group: str, vm_id: str, pause: Pause) -> None:
    """A volume group holds a pod's data and outlives the VM, but blocks its deletion."""
    path = f"{_VOLUME_GROUPS}/{group}/$actions/detach-vm"
    task_id = await session.submit("POST", path, body={"extId": vm_id})
    task = await session.outcome(task_id, pause, f"volume group {group} to be detached")
    if failure := failure_of(task):
        raise failure


async def _act(
    session: Session, method: str, path: str, seen: Answer, pause: Pause, what: str
) -> bool:
    """False if the VM had changed. That shows as a 412, or later as a failed task."""
    with suppress(Stale, VmNotFound):
        task_id = await session.submit(method, path, etag=seen.etag)
        if failure := failure_of(await session.outcome(task_id, pause, what)):
            raise failure
        return True
    await pause(what)
    return False


def as_vm(data: Object) -> Vm:
    return Vm(
        id=data["extId"],
        name=data.get("name", ""),
        location=dig(data, "cluster", "extId", default=""),
        state=STATES.get(data.get("powerState", ""), "unknown"),
        cpus=data.get("numSockets", 1) * data.get("numCoresPerSocket", 1),
        memory_mib=data.get("memorySizeBytes", 0) // MIB,
        addresses=_addresses(data),
    )


def _addresses(data: Object) -> list[str]:
    found = set()
    for nic in data.get("nics") or []:
        managed = dig(nic, "networkInfo", "ipv4Config", "ipAddress")
        learnt = dig(nic, "networkInfo", "ipv4Info", "learnedIpAddresses", default=[])
        for entry in (managed, *learnt):
            with suppress(ValueError):
                found.add(ipaddress.ip_address(dig(entry, "value")))
    return sorted(str(ip) for ip in found if not ip.is_link_local)
