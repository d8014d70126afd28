"""A custom resource that a test has made, and the run behind it."""

from tests.support.objects import conditions, events
from tests.support.runs import on_run
from tests.support.waiting import eventually
from wherry_lab.base import dig


class Tracked:
    """Properties and nouns look once. Verbs such as `says` and `is_gone` wait."""

    def __init__(self, lab, resource, verb, obj):
        """`verb` is what the workflow id begins with."""
        self.lab, self.api, self.resource = lab, lab.api, resource
        meta = obj["metadata"]
        self.namespace, self.name, self.uid = meta.get("namespace"), meta["name"], meta["uid"]
        self.workflow_id = "/".join(filter(None, [verb, self.namespace, self.name, self.uid]))

    @property
    def obj(self):
        return self.api.get(self.resource, self.namespace, self.name)

    @property
    def status(self):
        return dig(self.obj, "status", default={})

    def condition(self, type_):
        return conditions(self.obj).get(type_, {})

    def events(self):
        return events(self.lab, self.namespace or "default", self.name)

    def reasons(self):
        """The message of each Event, by its reason."""
        return {one["reason"]: one["message"] for one in self.events()}

    def patch(self, sub="", **patch):
        self.api.patch(self.resource, self.namespace, self.name, patch, sub)
        return self

    def edit(self, **spec):
        return self.patch(spec=spec)

    def delete(self):
        self.api.delete(self.resource, self.namespace, self.name)
        return self

    def run(self, action):
        return on_run(self.lab, self.workflow_id, action)

    def terminate(self):
        self.run(lambda run: run.terminate())

    def says(self, words):
        """Wait for these words in its status's message, and return the status."""

        def check():
            status = self.status
            assert words in status.get("message", "")
            return status

        return eventually(check)

    def reports(self, reason):
        """Wait for an Event with that reason, and return its message."""
        return eventually(lambda: self.reasons().get(reason))

    def reaches(self, phase):
        """Wait for that phase, and return the status."""

        def check():
            status = self.status
            assert status.get("phase") == phase, status
            return status

        return eventually(check)

    def is_gone(self):
        def check():
            assert (obj := self.obj) is None, obj.get("status")
            return True

        eventually(check)
