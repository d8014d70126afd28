"""Drift and status of all Proxmox machines, from one listing of each connection."""

import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from wherry.contracts.base import StatusUpdate
from wherry.contracts.machines import Vm
from wherry.errors import WherryError
from wherry.kube.status import write_status
from wherry.machines.provider import Machine, MachineContext, Survey
from wherry.resources.conditions import find_condition
from wherry.resources.models import parse
from wherry.resources.objects import Object, dig
from wherry.resources.proxmox import GuestSpec, connection_of
from wherry.resources.proxmox_modes import mode_of, needs_run
from wherry.vendors.proxmox.api import guests
from wherry.vendors.proxmox.api.config import drifted_devices
from wherry.vendors.proxmox.api.connections import session_of
from wherry.vendors.proxmox.api.guests import GuestType
from wherry.vendors.proxmox.api.session import Session
from wherry.vendors.proxmox.status import UNKNOWN, observed

log = logging.getLogger(__name__)

# Uptime changes all the time. A fixed share of the stalest keeps idle cost flat.
_REFRESHES = 20
_FRESH_SECONDS = 60
_AGENT_START_SECONDS = 900
# The listing shows no NICs or disks, so each survey reads the configs of so many guests, in turn.
_INSPECTIONS = 20

_Seen = list[tuple[Machine, Vm]]


async def listings(
    context: MachineContext, machines: Sequence[Machine], result: Survey
) -> AsyncIterator[tuple[Session, dict[int, Object], list[Machine]]]:
    """For each connection that answers: its guests, and the machines that have one of them."""
    groups: defaultdict[str, list[Machine]] = defaultdict(list)
    for machine in machines:
        if machine.vm_id and mode_of(machine.obj) != "Disable":
            groups[connection_of(machine.spec)].append(machine)
    for name, group in groups.items():
        try:
            session = await session_of(context, name)
            rows = await guests.listing(session)
        except WherryError as error:
            log.warning("cannot survey connection %r: %s", name, error.message)
            result.states += ["unknown"] * len(group)
            continue
        result.listings += 1
        yield session, rows, group


async def survey(context: MachineContext, machines: Sequence[Machine], type_: GuestType) -> Survey:
    result = Survey()
    known = [machine for machine in machines if dig(machine.obj, "status", "status")]
    async for session, rows, group in listings(context, known, result):
        stale, steady = _compare(group, rows, result, context.options.listing_lag_seconds)
        if type_ == "qemu":
            result.drifted += await _inspect(session, steady)
        for machine, vm in sorted(stale, key=lambda pair: -status_age(pair[0]))[:_REFRESHES]:
            await _refresh(context, session, machine, vm, type_)
    return result


def _compare(
    group: list[Machine], rows: dict[int, Object], result: Survey, lag: float
) -> tuple[_Seen, _Seen]:
    """Adds to `result`. Returns those whose status needs refreshing, and all that show no drift."""
    stale, steady = [], []
    for machine in group:
        row, known = rows.get(int(machine.vm_id or 0)), machine.obj["status"]["status"]
        vm = guests.as_vm(row, row["node"]) if row else None
        result.states.append(vm.state if vm else "unknown")
        if needs_run(machine.obj) or known["state"] == UNKNOWN or dig(row, "lock"):
            continue
        if status_age(machine) < lag:
            continue  # What a run has just seen is newer than the listing.
        if vm is None:
            result.drifted.append((machine, f"guest {machine.vm_id} is no longer listed"))
        elif vm.state == "unknown":
            if known["state"] != "unknown":
                stale.append((machine, vm))
        elif drift := _drift(machine, known, vm):
            result.drifted.append((machine, f"guest {vm.id} {drift}"))
        elif vm.location != known["node"]:
            result.drifted.append((machine, ""))
        else:
            steady.append((machine, vm))
            due = status_age(machine) > _FRESH_SECONDS or _awaits_agent(known, vm)
            stale += [(machine, vm)] if due and vm.state == "running" else []
    return stale, steady


async def _inspect(session: Session, steady: _Seen) -> list[tuple[Machine, str]]:
    enforced = [pair for pair in steady if is_enforced(pair[0])]
    enforced.sort(key=lambda pair: session.inspected.get(int(pair[1].id), 0))
    drifted = []
    for machine, vm in enforced[:_INSPECTIONS]:
        session.inspected[vmid := int(vm.id)] = time.monotonic()
        with suppress(WherryError):  # It has just moved or gone, which the next listing shows.
            config = (await guests.read(session, vmid, vm.location)).config
            devices = drifted_devices(parse(GuestSpec, machine.spec, "spec"), config)
            # What a run has left as it was is Proxmox's own spelling, and would wake it for ever.
            if not devices:
                session.reported.pop(vmid, None)
            elif session.reported.get(vmid) != config["digest"]:
                session.reported[vmid] = config["digest"]
                drifted.append((machine, f"guest {vm.id} differs: {', '.join(devices)}"))
    return drifted


def is_enforced(machine: Machine) -> bool:
    ready = find_condition(machine.obj, "Ready").get("status") == "True"
    return ready and mode_of(machine.obj) == "Reconcile"


def _drift(machine: Machine, known: Object, vm: Vm) -> str | None:
    if vm.state != known["state"]:
        return f"is {vm.state}"
    # The CRDs of older releases have no room for what was observed; the spec then serves.
    asked = machine.spec.get("template") or machine.spec.get("vmSpec") or {}
    enforced = is_enforced(machine)
    # A guest that stopped just before its status was written has always been known as stopped.
    autostart = machine.spec.get("enableAutoStart", True) and asked.get("enableAutostart", True)
    if enforced and autostart and vm.state == "stopped":
        return "is stopped"
    cpus = known.get("cpus") or (enforced and asked.get("cores", 0) * asked.get("socket", 0))
    memory = known.get("memory") or (enforced and asked.get("memory"))
    if cpus and vm.cpus != cpus:
        return f"has {vm.cpus} CPUs"
    if memory and vm.memory_mib != memory:
        return f"has {vm.memory_mib} MiB of memory"
    return f"is named {vm.name}" if enforced and vm.name != machine.spec["name"] else None


def _awaits_agent(known: Object, vm: Vm) -> bool:
    booting = vm.state == "running" and (vm.uptime_seconds or 0) < _AGENT_START_SECONDS
    return booting and known.get("IPAddress", UNKNOWN) == UNKNOWN


def status_age(machine: Machine) -> float:
    available = find_condition(machine.obj, "Available").get("lastTransitionTime")
    stamp = dig(machine.obj, "status", "lastObserved") or available or "1970-01-01T00:00:00Z"
    return (datetime.now(UTC) - datetime.fromisoformat(stamp)).total_seconds()


async def _refresh(
    context: MachineContext, session: Session, machine: Machine, vm: Vm, type_: GuestType
) -> None:
    known = machine.obj["status"]["status"]
    if _awaits_agent(known, vm):
        vm = vm.model_copy(update={"os": known.get("OSInfo")})
        fields = observed(await guests.look_inside(session, vm, type_))
    else:
        fields = observed(vm)
        fields["status"] = known | {name: fields["status"][name] for name in ("state", "uptime")}

    def unless_overtaken(status: Object) -> None:
        # A run may have written since the listing was taken.
        if status.get("status") == known:
            status.update(status=fields["status"], lastObserved=fields["lastObserved"])

    conditions = {"conditions": fields["conditions"]} if vm.state == "unknown" else {}
    update = StatusUpdate(owner=machine.owner, fields=conditions)
    await write_status(context.kube, update, derive=unless_overtaken)
