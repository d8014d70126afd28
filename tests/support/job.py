"""A custom resource with one finite run behind it."""

from tests.support.objects import holds
from tests.support.runs import on_run
from tests.support.waiting import eventually
from wherry_lab.base import dig


class Job:
    def __init__(self, lab, resource, verb, obj):
        self.lab, self.api, self.resource = lab, lab.api, resource
        self.namespace, self.name, uid = (obj["metadata"][k] for k in ("namespace", "name", "uid"))
        self.workflow_id = f"{verb}/{self.namespace}/{self.name}/{uid}"

    @property
    def obj(self):
        return self.api.get(self.resource, self.namespace, self.name)

    @property
    def status(self):
        return dig(self.obj, "status", default={})

    def edit(self, **spec):
        self.api.patch(self.resource, self.namespace, self.name, {"spec": spec})

    def run(self, action):
        return on_run(self.lab, self.workflow_id, action)

    def says(self, words):
        def check():
            status = self.status
            assert words in status.get("message", "")
            return status

        return eventually(check)

    def ends(self):
        """Wait until the run has let go of the object, and return that."""

        def check():
            obj = self.obj
            assert holds(obj, "Ready") or holds(obj, "Stalled"), obj.get("status")
            assert obj["status"]["observedGeneration"] == obj["metadata"]["generation"]
            assert not obj["metadata"].get("finalizers")
            return obj

        return eventually(check)
