"""The stand-in for CDI is as awkward as the real one."""

from tests.support.waiting import eventually
from wherry_lab.base import dig
from wherry_lab.kinds import DATA_VOLUME


def test_the_stand_in_waits_for_a_consumer_unless_told_not_to(lab, namespace):
    storage = {"storageClassName": "hostpath", "resources": {"requests": {"storage": "1Mi"}}}
    spec = {"source": {"http": {"url": "http://127.0.0.1/never-fetched"}}, "storage": storage}
    lab.api.create(DATA_VOLUME, {"metadata": {"namespace": namespace, "name": "dv"}, "spec": spec})
    eventually(
        lambda: (
            dig(lab.api.get(DATA_VOLUME, namespace, "dv"), "status", "phase")
            == "WaitForFirstConsumer"
        )
    )
