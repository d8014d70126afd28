"""Plans over a site's VMs."""

import secrets

from tests.support.imports import Import
from tests.support.objects import conditions, holds
from tests.support.runs import on_run
from tests.support.waiting import eventually
from wherry_lab.base import dig
from wherry_lab.kinds import IMPORT, PLAN


def wave(name, *vms, **more):
    return {"name": name, "vms": [{"name": vm.name} for vm in vms]} | more


class Plan:
    def __init__(self, site, *waves, **spec):
        self.site, self.api, self.namespace = site, site.api, site.namespace
        self.name = f"plan-{secrets.token_hex(2)}"
        mapping = [{"sourceNetwork": "VM Network", "destinationNetwork": "vlan"}]
        spec = {
            "sourceCluster": {"kind": "VmwareSource", "name": "lab"},
            "defaults": {"networkMapping": mapping},
            "waves": waves,
        } | spec
        metadata = {"namespace": self.namespace, "name": self.name}
        uid = self.api.create(PLAN, {"metadata": metadata, "spec": spec})["metadata"]["uid"]
        self.workflow_id = f"plan/{self.namespace}/{self.name}/{uid}"

    @property
    def obj(self):
        return self.api.get(PLAN, self.namespace, self.name)

    @property
    def status(self):
        return dig(self.obj, "status", default={})

    def imports(self):
        found = self.api.list(IMPORT, self.namespace, labelSelector=f"wherry.dev/plan={self.name}")
        return {obj["spec"]["virtualMachineName"]: obj for obj in found}

    def import_of(self, vm):
        return Import(self.site.lab, eventually(lambda: self.imports().get(vm.name)), vm)

    def edit(self, **spec):
        self.api.patch(PLAN, self.namespace, self.name, {"spec": spec})

    def run(self, action):
        return on_run(self.site.lab, self.workflow_id, action)

    def says(self, words):
        def check():
            assert words in self.status.get("message", "")
            return self.status

        return eventually(check)

    def ends(self, reason=None):
        def check():
            obj = self.obj
            assert holds(obj, "Ready") or holds(obj, "Stalled"), obj.get("status")
            assert obj["status"]["observedGeneration"] == obj["metadata"]["generation"]
            assert not obj["metadata"].get("finalizers")
            return obj

        obj = eventually(check)
        assert reason in (None, conditions(obj)["Ready"]["reason"]), obj["status"]
        return obj["status"]

    def moment(self, vm, what):
        """The place in the lab's timeline of a source's first shutdown, or a target's start."""
        event = {
            "off": [f"vsphere/{vm.name}", "asked to shut down"],
            "started": [f"kubevirt/{self.namespace}/{vm.name}", "on"],
        }[what]
        timeline = self.site.lab.host.timeline()
        return timeline.index(event) if event in timeline else None
