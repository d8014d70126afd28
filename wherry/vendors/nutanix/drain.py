"""What comes before a Machine's VM is deleted: hooks, the drain, and the wait for volumes."""

from contextlib import suppress
from datetime import UTC, datetime

from wherry.errors import WherryError
from wherry.kube.client import Kube, path_of
from wherry.kube.errors import Conflict, NotFound
from wherry.machines.provider import Machine, MachineContext
from wherry.resources.conditions import find_condition
from wherry.resources.external import NODE, POD
from wherry.resources.objects import Object, annotations, dig, is_deleting, labels
from wherry.resources.openshift import SKIP_DRAIN
from wherry.vendors.nutanix.nodes import linked_node
from wherry.vendors.nutanix.status import StatusWriter, hooks, verdict

_CONTROL_PLANE = {"node-role.kubernetes.io/master", "node-role.kubernetes.io/control-plane"}


async def vacate(context: MachineContext, machine: Machine) -> None:
    """Removing a hook changes the spec, and that starts this activity anew."""
    status_writer, obj = StatusWriter(context.kube, machine), machine.obj
    await status_writer.write(phase="Deleting")
    if find_condition(obj, "Drained").get("status") != "True":
        if dig(obj, "status", "nodeRef") and SKIP_DRAIN not in annotations(obj):
            await _wait_for_hooks(context, status_writer, obj, "preDrain")
            await status_writer.event("DrainProceeds", "draining the Node")
            await _drain(context, status_writer, machine)
            await status_writer.event("DrainSucceeded", "the Node is drained")
        else:
            await status_writer.event(
                "DrainSkipped", "there is no Node to drain, or it is excluded"
            )
        await status_writer.write(verdict("Drained"))
    await _wait_for_hooks(context, status_writer, obj, "preTerminate")
    await _wait_for_volumes(context, status_writer, machine)


async def _wait_for_hooks(
    context: MachineContext, status_writer: StatusWriter, obj: Object, stage: str
) -> None:
    names = ", ".join(hooks(obj, stage))
    if names and stage == "preDrain":
        await status_writer.event("DrainBlocked", f"the drain is held by the hooks {names}")
    while names:
        await context.pause(f"the {stage} hooks {names} to be removed", no_timeout=True)


async def _drain(context: MachineContext, status_writer: StatusWriter, machine: Machine) -> None:
    said = None
    while node := await linked_node(context, machine):
        blocker = await _cordon(context, node) or await _evict_all(context.kube, node)
        if blocker is None:
            return
        if blocker != said:
            await status_writer.write(verdict("Drained", "DrainError", f"waiting for {blocker}"))
            await status_writer.event("DrainRequeued", f"waiting for {blocker}")
        said = blocker
        await context.pause("the Node to be drained", no_timeout=True)


async def _cordon(context: MachineContext, node: Object) -> str | None:
    if not _CONTROL_PLANE & labels(node).keys():
        await _set_unschedulable(context.kube, node)
        return None
    # Keeps two control-plane Nodes from each seeing the other uncordoned, on any two workers.
    lock = context.lock("cordoning a control-plane node")
    try:
        if node["spec"].get("unschedulable"):
            return None
        if holders := await lock.acquire(context.holder):
            return f"{holders[0]}, which is cordoning a control-plane Node"
        for other in await context.kube.list(NODE):
            if _CONTROL_PLANE & labels(other).keys() and other["spec"].get("unschedulable"):
                return f"control-plane Node {other['metadata']['name']}, which is cordoned"
        await _set_unschedulable(context.kube, node)
        return None
    finally:
        await lock.release(context.holder)


async def _set_unschedulable(kube: Kube, node: Object) -> None:
    name, uid = node["metadata"]["name"], node["metadata"]["uid"]
    if not node["spec"].get("unschedulable"):
        await kube.change(
            NODE, None, name, lambda obj: obj["spec"].update(unschedulable=True), uid=uid
        )


async def _evict_all(kube: Kube, node: Object) -> str | None:
    """Ask each pod to go. Returns what is still in the way."""
    dead = find_condition(node, "Ready").get("status") == "Unknown"
    refused, leaving = [], []
    for pod in await kube.list(POD, fields=f"spec.nodeName={node['metadata']['name']}"):
        meta = pod["metadata"]
        owners = {owner["kind"] for owner in meta.get("ownerReferences") or []}
        if "DaemonSet" in owners or "kubernetes.io/config.mirror" in annotations(pod):
            continue
        name = f"pod {meta['namespace']}/{meta['name']}"
        if not is_deleting(pod) and (refusal := await _evict(kube, pod, dead=dead)):
            refused.append(f"{name}: {refusal}")
        elif not dead:  # No kubelet will ever confirm that a dead Node's pods have stopped.
            leaving.append(f"{name} to stop")
    return next(iter(refused + leaving), None)


async def _evict(kube: Kube, pod: Object, *, dead: bool) -> str | None:
    """Returns the refusal of a disruption budget, a webhook or anything else."""
    meta = pod["metadata"]
    options = {"preconditions": {"uid": meta["uid"]}} | ({"gracePeriodSeconds": 1} if dead else {})
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"namespace": meta["namespace"], "name": meta["name"]},
        "deleteOptions": options,
    }
    path = f"{path_of(POD, meta['namespace'], meta['name'])}/eviction"
    try:
        with suppress(NotFound, Conflict):
            await kube.request("POST", path, body=eviction, tries=1)
    except WherryError as refusal:
        return refusal.message
    return None


async def _wait_for_volumes(
    context: MachineContext, status_writer: StatusWriter, machine: Machine
) -> None:
    """With a limit, because nothing detaches the volumes of a dead Node."""
    now = datetime.now(UTC).isoformat()
    passed = (find_condition(machine.obj, type_) for type_ in ("Drained", "Terminable"))
    since = max(
        datetime.fromisoformat(
            condition["lastTransitionTime"] if condition.get("status") == "True" else now
        )
        for condition in passed
    )
    while dig(await linked_node(context, machine), "status", "volumesAttached"):
        if (datetime.now(UTC) - since).total_seconds() > context.options.detach_seconds:
            message = "volumes are still attached to the Node; deleting its VM regardless"
            return await status_writer.event("DetachTimedOut", message, warning=True)
        await context.pause("the Node's volumes to detach", no_timeout=True)
    return None
