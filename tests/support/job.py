"""A custom resource with one finite run behind it."""

from tests.support.objects import holds
from tests.support.tracked import Tracked
from tests.support.waiting import eventually


class Job(Tracked):
    def ends(self):
        """Wait until the run has let go of the object, and return that."""

        def check():
            obj = self.obj
            assert holds(obj, "Ready") or holds(obj, "Stalled"), obj.get("status")
            assert obj["status"]["observedGeneration"] == obj["metadata"]["generation"]
            assert not obj["metadata"].get("finalizers")
            return obj

        return eventually(check)
