"""A pool of nodes with Virtink VMs on it, and the requests that move them."""

import secrets

from tests.support.tracked import Tracked
from tests.support.waiting import eventually
from wherry_lab.base import dig
from wherry_lab.kinds import NODE, POD, PVC, VM, VMI
from wherry_lab.parts.virtink.kinds import EVACUATION, LIVE_MIGRATION, POOL_LABEL, VIRTINK_VM, VMM
from wherry_lab.parts.virtink.part import vm_manifest

STOPPABLE = ("Pending", "Scheduling", "Scheduled")
TOO_LATE = ("TargetReady", "Running", "Sent")
PHASES = (*STOPPABLE, *TOO_LATE)
UNMIGRATABLE = {"volumes": [{"name": "root", "containerDisk": {"image": "ubuntu"}}]}


class Request(Tracked):
    """A VirtualMachineMigration, LiveMigration or NodeEvacuation."""

    def ends(self, phase):
        """Waits for a result with nothing left to clean up, which must be `phase`."""

        def over():
            obj = self.obj
            found = dig(obj, "status", "phase")
            assert found in ("Succeeded", "Failed", "Cancelled", "Incomplete"), obj.get("status")
            return not obj["metadata"].get("finalizers") and obj["status"]

        status = eventually(over)
        assert status["phase"] == phase, (status, self.reasons())
        return status

    def cancel(self):
        self.edit(cancelled=True)


class Requests:
    """Asks for migrations in one namespace."""

    def __init__(self, lab, namespace):
        self.lab, self.api, self.namespace = lab, lab.api, namespace

    def request(self, resource, spec, **metadata):
        metadata.setdefault("name", f"request-{secrets.token_hex(4)}")
        if resource.namespaced:
            metadata["namespace"] = self.namespace
        made = self.api.create(resource, {"metadata": metadata, "spec": spec})
        return Request(
            self.lab, resource, "evacuate" if resource is EVACUATION else "migrate", made
        )

    def vmm(self, name, **metadata):
        return self.request(VMM, {"vmName": name}, **metadata)

    def migrate(self, name, **spec):
        return self.request(LIVE_MIGRATION, {"vmName": name, **spec})


class Pool(Requests):
    """Three nodes that only this namespace's VMs select. Guests get QEMU only if `real`."""

    def __init__(self, lab, namespace, *, real=False):
        super().__init__(lab, namespace)
        self.nodes = [f"{namespace}-{letter}" for letter in "abc"]
        self.boots = {}
        for node in self.nodes:
            lab.kubelet.add_node(node, {POOL_LABEL: namespace})
        if not real:
            lab.virtink.phases_only(namespace)

    def close(self):
        for resource in (VIRTINK_VM, VM):
            self.api.call("DELETE", resource.path(self.namespace))
        for node in self.nodes:
            self.api.delete(NODE, None, node)

    def add_vms(self, *names, node=None, **spec):
        """Starts them on `node`, by default the first, and returns when they run."""
        for name in names:
            place = node or self.nodes[0]
            manifest = vm_manifest(self.namespace, name, self.namespace, place, **spec)
            self.api.create(VIRTINK_VM, manifest)
        for name in names:
            eventually(lambda name=name: dig(self.vm(name), "status", "conditions"))
            self.boots[name] = self.guest(name)["boot"]

    def add_claim(self, name, mode):
        spec = {"accessModes": [mode], "resources": {"requests": {"storage": "1Mi"}}}
        self.api.create(
            PVC, {"metadata": {"namespace": self.namespace, "name": name}, "spec": spec}
        )

    def add_kubevirt_vms(self, *names, **devices):
        """They start on the first node that is not cordoned."""
        domain = {"resources": {"limits": {"memory": "64Mi"}}, "devices": devices}
        spec = {"nodeSelector": {POOL_LABEL: self.namespace}, "domain": domain}
        for name in names:
            meta = {"namespace": self.namespace, "name": name}
            body = {"runStrategy": "Always", "template": {"spec": spec}}
            self.api.create(VM, {"metadata": meta, "spec": body})
        for name in names:
            eventually(lambda name=name: self.kubevirt_node(name))

    def kubevirt_node(self, name):
        return dig(self.api.get(VMI, self.namespace, name), "status", "nodeName")

    def vm(self, name):
        return self.api.get(VIRTINK_VM, self.namespace, name)

    def lock(self, name):
        return dig(self.vm(name), "status", "migration")

    def guest(self, name):
        return self.lab.virtink.guest(self.namespace, name)

    def hold(self, phase, name=None):
        """Keeps migrations in `phase`; None lets them go on."""
        self.lab.virtink.hold(self.namespace, phase, name)

    def cordon(self, *nodes):
        for node in nodes:
            self.api.patch(NODE, None, node, {"spec": {"unschedulable": True}})

    def is_cordoned(self, node):
        return dig(self.api.get(NODE, None, node), "spec", "unschedulable", default=False)

    def evacuate(self, node=None, name=None, **spec):
        spec = {"nodeName": node or self.nodes[0], **spec}
        return self.request(EVACUATION, spec, **({"name": name} if name else {}))

    def evacuate_and_hold_the_move(self, name):
        """Returns the evacuation, and the workflow id of its move."""
        self.add_vms(name)
        self.hold("Running")
        request = self.evacuate()
        eventually(lambda: (self.lock(name) or {}).get("phase") == "Running")
        return request, f"{request.workflow_id}/Virtink/{self.namespace}/{name}"

    def evacuate_and_terminate_the_move(self, name, runs):
        request, move = self.evacuate_and_hold_the_move(name)
        runs.terminate(move)
        self.hold(None)
        return request

    def at_rest(self, name, *, restarted=False):
        """Waits until one copy of the guest runs, in the VM's one pod, with no lock.

        Returns its node. Unless `restarted`, the guest must never have stopped.
        """

        def check():
            status, guest = self.vm(name)["status"], self.guest(name)
            pods = self.api.list(POD, self.namespace, labelSelector=f"virtink.io/vm.name={name}")
            assert "migration" not in status and status["phase"] == "Running", status
            assert [pod["metadata"]["name"] for pod in pods] == [status["vmPodName"]]
            assert guest["nodes"] == [status["nodeName"]]
            assert not restarted or guest["boot"] != self.boots[name]
            return guest

        guest = eventually(check)
        assert restarted or guest["boot"] == self.boots[name], f"{name} was lost and restarted"
        return guest["nodes"][0]

    def has_moved(self, name):
        return self.at_rest(name) != self.nodes[0]
