"""Taking and deleting one snapshot."""

from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import datetime

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.machines.common import context_of, record_of, working_on
from activities.proxmox.common import asking_for, guard, may_delete, publish, release
from wherry.contracts import proxmox as contracts
from wherry.contracts.machines import MachineRequest
from wherry.contracts.proxmox import ObjectRequest, Snapshot, SnapshotRequest
from wherry.errors import Permanent, Transient
from wherry.machines.provider import Machine, MachineContext
from wherry.machines.settings import MachineSettings
from wherry.resources.kind import ObjectRef
from wherry.resources.models import parse
from wherry.resources.objects import Object, dig, is_deleting, labels
from wherry.resources.proxmox import PROXMOX_VM
from wherry.resources.proxmox_snapshots import (
    PROXMOX_SNAPSHOT,
    SnapshotSpec,
    is_taken,
    snapshot_name,
)
from wherry.util.waiting import Waiting
from wherry.vendors.proxmox import adoption
from wherry.vendors.proxmox.api import snapshots
from wherry.vendors.proxmox.api.guests import Guest
from wherry.vendors.proxmox.api.session import Session
from wherry.vendors.proxmox.machine import ProxmoxProvider

NAMESPACE_LABEL = "wherry.dev/snapshot-namespace"


def may_snapshot(ctx: ActivityContext, namespace: str, machine: Object) -> bool:
    """Machines have no namespace, so Kubernetes' roles cannot tell whose they are."""
    allowed = {
        *ctx.env.shared(MachineSettings).snapshot_namespaces,
        ctx.settings.system_namespace,
        labels(machine).get(NAMESPACE_LABEL),
        machine["metadata"].get("namespace"),
    }
    return bool(allowed & {namespace, "*"})


@implements(contracts.TAKE_SNAPSHOT)
async def take_snapshot(ctx: ActivityContext, request: ObjectRequest) -> None:
    if (obj := await asking_for("apply", ctx, request)) is None:
        return None
    spec = parse(SnapshotSpec, obj["spec"], "spec")
    provider, name = ProxmoxProvider(context_of(ctx)), _name(obj, spec)
    await _refuse_second_snapshot(context_of(ctx), obj, spec, name)
    machine = await ctx.wait_until(
        lambda: _machine(ctx, provider, obj, spec.virtual_machine_name),
        seconds=ctx.env.shared(MachineSettings).machine_wait_seconds,
    )
    if spec.deletion_policy == "Retain":
        await release(ctx, obj)
    elif not await guard(ctx, obj):
        return None
    if (guest := await provider.find(machine, idle=True)) is None:
        raise Transient("GuestMissing", f"{machine.owner} has no guest")
    session = await provider.session(machine)
    await _tie(ctx, obj, machine)
    if name is None:
        message = "kubemox took this snapshot, and did not record its name"
        return await publish(ctx, obj, "Ready", "Created", message)
    fields: Object = {"snapshotName": name, "virtualMachineName": spec.virtual_machine_name}
    if not is_taken(obj):
        await publish(ctx, obj, "Reconciling", "Creating", f"taking snapshot {name}", fields)
        row = await snapshots.take(session, context_of(ctx).pause, guest, name, request.owner.uid)
    elif found := await snapshots.find(session, guest, name):
        row = found
    else:
        # One that was taken now would not hold what this object stands for.
        raise Permanent("SnapshotMissing", f"guest {guest.vmid} no longer has snapshot {name}")
    taken_at = f"{snapshots.taken_at(row):%Y-%m-%dT%H:%M:%SZ}"
    fields |= {"status": "Created", "errorMessage": None, "takenAt": taken_at}
    return await publish(ctx, obj, "Ready", "Created", f"guest {guest.vmid} has {name}", fields)


def _name(obj: Object, spec: SnapshotSpec) -> str | None:
    """None if kubemox made one up."""
    if is_taken(obj):
        return spec.snapshot_name or dig(obj, "status", "snapshotName")
    created = datetime.fromisoformat(obj["metadata"]["creationTimestamp"])
    return spec.snapshot_name or snapshot_name(created, obj["metadata"]["uid"])


async def _refuse_second_snapshot(
    context: MachineContext, obj: Object, spec: SnapshotSpec, name: str | None
) -> None:
    recorded = dig(obj, "status", "snapshotName")
    machine = dig(obj, "status", "virtualMachineName", default=spec.virtual_machine_name)
    if recorded in (None, name) and machine == spec.virtual_machine_name:
        return
    # An attempt that the edit cut short may have taken it without saying so.
    if is_taken(obj) or obj["metadata"]["uid"] in await owners_of_snapshots(context, machine):
        message = f"spec: this object stands for snapshot {recorded} of {machine}"
        raise Permanent("InvalidSpec", f"{message}; create another object for another snapshot")


async def _guests(context: MachineContext, name: str) -> AsyncIterator[tuple[Session, Guest]]:
    """The idle guest of each VirtualMachine that has the name."""
    provider = ProxmoxProvider(context)
    for found in await context.kube.list(PROXMOX_VM, fields=f"metadata.name={name}"):
        # Its guest is about to be destroyed, or to be left behind as it is.
        if is_deleting(found):
            continue
        if guest := await provider.find(machine := provider.read(found), idle=True):
            yield await provider.session(machine), guest


async def owners_of_snapshots(context: MachineContext, machine: str) -> set[str]:
    """The UIDs of the objects whose snapshots the machine's guest has now."""
    return {
        owner
        async for session, guest in _guests(context, machine)
        for owner in await snapshots.owners(session, guest)
    }


async def _machine(
    ctx: ActivityContext, provider: ProxmoxProvider, snapshot: Object, name: str
) -> Machine | Waiting:
    namespace = snapshot["metadata"]["namespace"]
    found = await ctx.kube.list(PROXMOX_VM, fields=f"metadata.name={name}")
    # With the namespaced CRD of an early kubemox, several machines can have the name.
    found.sort(key=lambda machine: machine["metadata"].get("namespace") != namespace)
    if not found or is_deleting(found[0]):
        raise Permanent("MachineNotFound", f"VirtualMachine {name} does not exist")
    if not may_snapshot(ctx, namespace, found[0]):
        raise Permanent(
            "NamespaceNotAllowed",
            f"namespace {namespace} may not take snapshots of VirtualMachine {name}; label the "
            f"machine {NAMESPACE_LABEL}={namespace}, or have the operator add the namespace to "
            "WHERRY_SNAPSHOT_NAMESPACES",
        )
    if adoption.is_pending(found[0]):
        return Waiting(f"VirtualMachine {name} to adopt its guest")
    # Its status has the id only when a new guest has been configured.
    machine = provider.read(found[0])
    return machine if machine.vm_id else Waiting(f"VirtualMachine {name} to get its guest")


async def _tie(ctx: ActivityContext, snapshot: Object, machine: Machine) -> None:
    """The object goes when its machine does."""
    ref = ObjectRef.of(snapshot)
    if machine.owner is None or machine.namespace not in (None, ref.namespace):
        return
    owner = machine.owner.as_controller()

    def edit(obj: Object) -> None:
        others = [
            other
            for other in obj["metadata"].get("ownerReferences", [])
            if other["kind"] != PROXMOX_VM.kind
        ]
        controls = not any(other.get("controller") for other in others)
        obj["metadata"]["ownerReferences"] = [*others, owner | {"controller": controls}]

    await ctx.kube.change(PROXMOX_SNAPSHOT, ref.namespace, ref.name, edit, uid=ref.uid)


@implements(contracts.REMOVE_SNAPSHOT)
async def remove_snapshot(ctx: ActivityContext, request: ObjectRequest) -> None:
    if (obj := await asking_for("remove", ctx, request)) is None:
        return
    asked = may_delete(obj) and obj["spec"].get("deletionPolicy") == "Delete"
    if asked and (name := dig(obj, "status", "snapshotName")):
        context = context_of(ctx)
        async for session, guest in _guests(context, obj["status"]["virtualMachineName"]):
            await snapshots.remove(session, context.pause, guest, name, request.owner.uid)
    await release(ctx, obj)


@implements(contracts.SNAPSHOT_VM)
async def snapshot_vm(ctx: ActivityContext, request: SnapshotRequest) -> Snapshot:
    subject = MachineRequest(machine=request.machine)
    async with working_on(ctx, subject, "snapshot") as (provider, given):
        record = record_of(ctx, subject)
        assert record and isinstance(provider, ProxmoxProvider)
        machine = replace(given, vm_id=(await record.read()).vm_id)
        if (guest := await provider.find(machine, idle=True)) is None:
            raise Permanent("GuestMissing", f"machine {machine.name} has no guest")
        session, pause = await provider.session(machine), context_of(ctx).pause
        row = await snapshots.take(session, pause, guest, request.name, machine.key)
    return Snapshot(name=request.name, vm_id=str(guest.vmid), taken_at=snapshots.taken_at(row))
