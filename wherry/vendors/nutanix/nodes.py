"""The Node that a Machine's VM becomes."""

from wherry.contracts.machines import Vm
from wherry.machines.provider import Machine, MachineContext
from wherry.resources.external import NODE
from wherry.resources.objects import Object, annotations, dig
from wherry.resources.openshift import PREFIX, PROVIDER_ID
from wherry.util.cache import AnswerCache

_MACHINE = f"{PREFIX}machine"


class NodeIndex:
    def __init__(self, nodes: list[Object]) -> None:
        self._by_key: dict[str, list[Object]] = {}
        for node in nodes:
            ips = dig(node, "status", "addresses", default=[])
            keys = [address["address"] for address in ips if address["type"] == "InternalIP"]
            # An address may be reused, so it counts only for a Node that has no providerID.
            for key in [known] if (known := dig(node, "spec", "providerID")) else set(keys):
                self._by_key.setdefault(key, []).append(node)

    def of(self, machine: Machine, vm: Vm) -> Object | None:
        """By providerID, else by address. Of several, none is taken."""
        path = f"{machine.namespace}/{machine.name}"
        for key in (PROVIDER_ID + vm.id, *vm.addresses):
            found = [
                n for n in self._by_key.get(key, []) if annotations(n).get(_MACHINE, path) == path
            ]
            if found:
                return found[0] if len(found) == 1 else None
        return None


async def index(context: MachineContext) -> NodeIndex:
    return NodeIndex(await context.kube.list(NODE))


async def link(context: MachineContext, machine: Machine, vm: Vm) -> Object | None:
    """Give the VM's Node what the Machine has for it, and return a reference to it."""
    known = context.shared(AnswerCache).get(
        "nodes", context.settings.poll_seconds, lambda: index(context)
    )
    node = (await known).of(machine, vm)
    if node is None:
        return None
    spec = machine.obj["spec"]

    def edit(obj: Object) -> None:
        meta, given = obj["metadata"], spec.get("metadata") or {}
        meta.setdefault("labels", {}).update(given.get("labels") or {})
        meta.setdefault("annotations", {}).update(given.get("annotations") or {})
        meta["annotations"][_MACHINE] = f"{machine.namespace}/{machine.name}"
        obj["spec"].setdefault("providerID", PROVIDER_ID + vm.id)
        for taint in spec.get("taints") or []:
            taints = obj["spec"].setdefault("taints", [])
            if all((t["key"], t["effect"]) != (taint["key"], taint["effect"]) for t in taints):
                taints.append(taint)

    name, uid = node["metadata"]["name"], node["metadata"]["uid"]
    linked = await context.kube.change(NODE, None, name, edit, uid=uid)
    return {"kind": "Node", "name": name, "uid": uid} if linked else None


async def linked_node(context: MachineContext, machine: Machine) -> Object | None:
    """Never a Node of the same name that another VM has registered since."""
    ref = dig(machine.obj, "status", "nodeRef")
    node = await context.kube.get(NODE, None, ref["name"]) if ref else None
    if node is None:
        return None
    same = ref.get("uid") in (None, node["metadata"]["uid"])
    return (
        node if same or node["spec"].get("providerID") == f"{PROVIDER_ID}{machine.vm_id}" else None
    )


async def remove(context: MachineContext, machine: Machine) -> None:
    if node := await linked_node(context, machine):
        await context.kube.delete(NODE, node)
