"""The rollback of a finished import, judged by what the cluster and the source hold."""

import json

from tests.support.objects import conditions, holds
from tests.support.waiting import eventually
from wherry.imports.journal import import_key
from wherry_lab.kinds import LEASE, PVC, SECRET, VM, VMI


class Rollback:
    """Make it while the new VM exists: it notes what must be kept."""

    def __init__(self, one):
        self.one, self.lab, self.api = one, one.lab, one.api
        self.workflow_id = f"rollback/{one.namespace}/{one.name}/{one.uid}"
        self.journal = f"wherry-import-{import_key(self.workflow_id)}"
        self.claims, self.files = one.claims, one.volume_files
        self.content = [file.read_bytes() for file in self.files if file.stat().st_size < 2**26]
        self.target = one.target["metadata"]["name"]

    def ask(self):
        if self.one.obj["spec"].get("rollback"):
            self.one.edit(rollback=None)
        self.one.edit(rollback=True)
        return self

    def ask_and_stall(self):
        """Until `go_on`, the new VM's instance does not stop."""
        self.lab.kubevirt.misbehave(self.one.namespace, "never-stops")
        self.ask().one.says(f"waiting for the instance of {self.target} to stop")
        return self

    def go_on(self):
        self.lab.kubevirt.misbehave(self.one.namespace)
        return self

    def ends(self):
        def check():
            obj = self.one.obj
            assert not obj["metadata"].get("finalizers"), obj["status"]
            found = conditions(obj).get("RolledBack", {})
            is_current = found.get("observedGeneration") == obj["metadata"]["generation"]
            assert found.get("status") == "True" or is_current, obj["status"]
            return found["status"] != "Unknown" and obj

        return eventually(check)

    def succeeds(self, power="poweredOn"):
        obj = self.ends()
        assert holds(obj, "RolledBack"), obj["status"]["message"]
        ready = conditions(obj)["Ready"]
        assert (ready["status"], ready["reason"]) == ("False", "RolledBack")
        assert obj["status"]["rollbackTime"] >= obj["status"].get("completionTime", "")
        assert all(claim in obj["status"]["message"] for claim in self.claims)
        self.assert_done(power)
        return obj["status"]["message"]

    def assert_done(self, power="poweredOn"):
        self.one.assert_source_is(power)
        assert self.one.made(VM) == []
        assert self.api.get(VMI, self.one.namespace, self.target) is None
        self.assert_volumes_kept()
        self.assert_nothing_leaked()

    def fails(self, reason):
        """With the new VM as the live one. Returns the message."""
        obj = self.ends()
        found = conditions(obj)["RolledBack"]
        assert (found["status"], found["reason"]) == ("False", reason), found["message"]
        assert holds(obj, "Ready")
        assert "rollbackTime" not in obj["status"]
        self.assert_volumes_kept()
        self.assert_nothing_leaked()
        return found["message"]

    def assert_target_runs(self):
        assert self.one.target["spec"]["runStrategy"] == "RerunOnFailure"
        assert self.target_history()[-1] == "on"

    def target_history(self):
        who = f"kubevirt/{self.one.namespace}/{self.target}"
        return [what for whom, what in self.lab.host.timeline() if whom == who]

    def assert_volumes_kept(self):
        for name in self.claims:
            assert (
                "deletionTimestamp" not in self.api.get(PVC, self.one.namespace, name)["metadata"]
            )
        assert [file.read_bytes() for file in self.files[: len(self.content)]] == self.content

    def assert_nothing_leaked(self):
        assert self.api.get(SECRET, "wherry-system", self.journal) is None
        assert self.workflow_id not in json.dumps(self.api.list(LEASE, "wherry-system"))


def imported(site, vm=None, **spec):
    """A finished import, and its rollback that has yet to be asked for."""
    one = site.start(vm or site.vm(), **spec)
    assert holds(obj := one.ends(), "Ready"), obj["status"]["message"]
    return one, Rollback(one)
