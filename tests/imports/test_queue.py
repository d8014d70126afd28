"""The queue for export slots."""

import pytest

from tests.support.runs import reconfigured
from tests.support.waiting import eventually
from wherry.client import Wherry
from wherry_lab.kinds import LEASE

pytestmark = pytest.mark.slow


def queued(site, **traits):
    one = site.start(site.vm(**traits))
    one.says("an export slot")
    return one


def test_the_queue_is_served_in_order_and_a_waiting_import_runs_no_step(site):
    site.connect(maxConcurrentExports=1)
    # No retry comes in time to do the queue's work.
    with reconfigured(site.lab, "worker", resync_seconds=3600):
        first = site.start(site.vm(hold=[0]))
        first.is_held(0)
        waiting = [queued(site) for _ in range(4)]

        def is_parked(one):
            (step,) = one.run(lambda run: run.describe()).raw_description.pending_activities
            return step.HasField("next_attempt_schedule_time")

        eventually(lambda: all(map(is_parked, waiting)))
        waiting.pop(1).delete().is_gone()
        waiting[1].terminate()
        site.lab.vsphere.behave(first.vm.name, hold=[])
        for one in (first, *waiting):
            one.ends()
    timeline = site.lab.host.timeline()
    stops = [timeline.index([f"vsphere/{one.vm.name}", "asked to shut down"]) for one in waiting]
    assert stops == sorted(stops)
    assert site.namespace not in str(site.api.list(LEASE, "wherry-system"))


@pytest.mark.long
def test_a_busy_host_does_not_hold_up_the_others(site):
    site.connect(maxConcurrentExportsPerHost=1)
    first = site.start(site.vm(hold=[0], host=site.namespace))
    first.is_held(0)
    second = queued(site, host=site.namespace)
    site.start(site.vm()).succeeds()
    assert second.history() == ["on"]
    first.delete()
    second.succeeds()


def test_the_slot_of_a_run_that_nobody_resumes_is_given_away(site, runs):
    site.connect(maxConcurrentExports=1)
    vm = site.vm(hold=[0])
    run = runs.do(Wherry(runs.client).import_vm(site.spec(vm), namespace=site.namespace))
    eventually(lambda: site.lab.vsphere.vm(vm.name)["held"])
    second = queued(site)
    runs.terminate(run.id)
    second.succeeds()
    site.lab.vsphere.behave(vm.name, hold=[])
    again = runs.do(Wherry(runs.client).import_vm(site.spec(vm), namespace=site.namespace))
    assert runs.do(again.result()).outcome == "Running"
