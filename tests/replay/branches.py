"""Rare branches that the crash scenarios do not take, each played once for its history."""

from contextlib import closing

from tests.support.machines import ProxmoxMachine
from tests.support.migrations import Pool, Requests
from tests.support.operator import Runs
from tests.support.plans import Plan, wave
from tests.support.runs import extra_service, reconfigured
from tests.support.waiting import eventually
from wherry_lab.kinds import VM, VMWARE_SOURCE
from wherry_lab.parts.virtink.kinds import LIVE_MIGRATION


def a_lost_worker(site):
    with reconfigured(site.lab, "worker", worker_lost_seconds=3):
        one = site.start(site.vm(disks=[{}, {}], hold=[0]))
        one.is_held(0)
        one.has_exported(1)
        site.lab.process("worker").kill()
        with extra_service(site.lab, "worker-2"):
            site.lab.vsphere.behave(one.vm.name, hold=[])
            one.ends()


def a_stale_copy(site):
    site.lab.harvester.hold(site.namespace)
    one = site.start(site.vm())
    one.reaches("diskImageSubmitted")
    for power in ("poweredOn", "poweredOff"):
        site.lab.vsphere.switch(one.vm.name, power)
    site.lab.harvester.hold(site.namespace, False)
    one.succeeds()


def a_volume_that_fails_once(site):
    site.lab.harvester.flip(site.namespace, 4)
    site.start(site.vm()).succeeds()


def a_failure_that_is_kept(site):
    site.lab.harvester.flip(site.namespace, 1000)
    site.start(site.vm(), onFailure="Keep").fails("VolumeFailed")


def a_failed_export(site):
    site.start(site.vm(flip=[0] * 10)).fails("ChecksumMismatch")


def a_gate_that_shuts_in_the_queue(site):
    site.connect(maxConcurrentExports=1)
    first = site.start(site.vm(hold=[0]))
    first.is_held(0)
    second = site.start(site.vm())
    second.says("an export slot")
    second.edit(paused=True)
    first.delete()
    second.says("spec.paused")
    second.edit(paused=False)
    second.succeeds()


def a_failed_preflight(site):
    site.start(site.vm(disks=[{"rdm": True}], tools=False)).is_refused("PreflightFailed")


def a_source_that_is_off_too_long(site):
    site.start(site.vm(hold=[0]), timeouts={"sourceOffSeconds": 3}).fails("SourceOffTooLong")


def a_vm_that_is_deleted_during_a_hold(site):
    one = site.start(site.vm(), hold="BeforeFinish")
    one.says("the hold on")
    site.api.delete(VM, site.namespace, one.vm.name)
    one.edit(hold=None).fails("TargetDeleted")


def a_terminated_move(site):
    with closing(Pool(site.lab, site.namespace)) as pool, closing(Runs(site.lab)) as runs:
        pool.evacuate_and_terminate_the_move("vm", runs).ends("Succeeded")


def an_evacuation_with_a_long_name(site):
    with closing(Pool(site.lab, site.namespace)) as pool:
        pool.add_vms("vm")
        pool.evacuate(name=site.namespace + "x" * 240).ends("Succeeded")


def an_overdue_transfer(site):
    machine = ProxmoxMachine(site.lab).ready()
    site.lab.proxmox.misbehave(hold=["qmigrate"])
    spec = {"vmName": machine.name, "timeoutSeconds": 1}
    request = Requests(site.lab, "wherry-system").request(LIVE_MIGRATION, spec, name=site.namespace)
    request.reports("Overdue")
    site.lab.proxmox.misbehave(hold=[])
    request.ends("Succeeded")


def a_plan_of_two_waves(site):
    Plan(site, wave("first", site.vm()), wave("second", site.vm())).ends()


def a_source_that_is_edited_often(site):
    command, _ = site.lab.process("temporal").recipe
    limit = "--dynamic-config-value=limit.historyCount.suggestContinueAsNew=25"
    with reconfigured(site.lab, "temporal", [*command, limit]):
        for dc in (f"absent-{number}" for number in range(8)):
            site.connect(dc=dc)
            eventually(lambda dc=dc: dc in str(_source(site).get("status")))
        site.connect()
        eventually(lambda: _source(site)["status"]["status"] == "clusterReady")


def _source(site):
    return site.api.get(VMWARE_SOURCE, site.namespace, "lab")


BRANCHES = {
    branch.__name__: branch
    for branch in (
        a_lost_worker,
        a_stale_copy,
        a_volume_that_fails_once,
        a_failure_that_is_kept,
        a_failed_export,
        a_gate_that_shuts_in_the_queue,
        a_failed_preflight,
        a_source_that_is_off_too_long,
        a_vm_that_is_deleted_during_a_hold,
        a_terminated_move,
        an_evacuation_with_a_long_name,
        an_overdue_transfer,
        a_plan_of_two_waves,
        a_source_that_is_edited_often,
    )
}
