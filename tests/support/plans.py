"""Plans over a site's VMs."""

import secrets

from tests.support.imports import Import
from tests.support.job import Job
from tests.support.objects import conditions
from tests.support.runs import wherry
from tests.support.waiting import eventually
from wherry_lab.kinds import IMPORT, PLAN


def wave(name, *vms, **more):
    return {"name": name, "vms": [{"name": vm.name} for vm in vms]} | more


class Plan(Job):
    def __init__(self, site, *waves, **spec):
        mapping = [{"sourceNetwork": "VM Network", "destinationNetwork": "vlan"}]
        spec = {
            "sourceCluster": {"kind": "VmwareSource", "name": "lab"},
            "defaults": {"networkMapping": mapping},
            "waves": waves,
        } | spec
        metadata = {"namespace": site.namespace, "name": f"plan-{secrets.token_hex(2)}"}
        made = site.api.create(PLAN, {"metadata": metadata, "spec": spec})
        super().__init__(site.lab, PLAN, "plan", made)

    def command(self, *words, fails=False):
        """`wherry WORDS`, about this plan."""
        done = wherry(*words, f"plan/{self.name}", "-n", self.namespace, env=self.lab.env)
        assert bool(done.returncode) == fails, done.stderr
        return done

    def imports(self):
        found = self.api.list(IMPORT, self.namespace, labelSelector=f"wherry.dev/plan={self.name}")
        return {obj["spec"]["virtualMachineName"]: obj for obj in found}

    def import_of(self, vm):
        return Import(self.lab, eventually(lambda: self.imports().get(vm.name)), vm)

    def ends(self, reason=None):
        obj = super().ends()
        assert reason in (None, conditions(obj)["Ready"]["reason"]), obj["status"]
        return obj["status"]

    def moment(self, vm, what):
        """The place in the lab's timeline of a source's first shutdown, or a target's start."""
        event = {
            "off": [f"vsphere/{vm.name}", "asked to shut down"],
            "started": [f"kubevirt/{self.namespace}/{vm.name}", "on"],
        }[what]
        timeline = self.lab.host.timeline()
        return timeline.index(event) if event in timeline else None
