from tests.crash.scenarios import scenario, scenario_on_request
from tests.support.imports import Site
from tests.support.objects import conditions, holds
from tests.support.openstack import OpenstackSite
from tests.support.ova import OvaSite
from tests.support.waiting import eventually


def site_of(stage, **source):
    return Site(stage.lab, stage.tag, stage.directory).connect(**source)


def judge(stage, one):
    """The VM runs in exactly one place, and nothing is left over."""
    obj = one.ends()
    if holds(obj, "Ready"):
        one.succeeds()
    else:
        assert stage.may_be_cancelled, obj["status"]["message"]
        one.fails("Cancelled")
        one.assert_rolled_back(volumes=one.used_volumes())


@scenario
def an_import(stage):
    site = site_of(stage)
    judge(stage, site.start(site.vm(disks=[{}, {}], host=stage.tag)))


@scenario
def a_direct_import(stage):
    site = site_of(stage)
    judge(stage, site.start(site.vm(disks=[{}, {}], host=stage.tag), transfer="Direct"))


@scenario
def an_import_of_an_ova_through_cdi(stage):
    site = OvaSite(stage.lab, stage.tag, stage.directory)
    judge(stage, site.start(site.vm(), storageClass="ceph-block"))


@scenario_on_request
def an_import_from_openstack(stage):
    site = OpenstackSite(stage.lab, stage.tag, stage.directory).connect()
    judge(stage, site.start(site.vm(disks=[{}, {}])))


@scenario
def a_queued_import(stage):
    site = site_of(stage, maxConcurrentExports=1)
    first = site.start(site.vm(hold=[0], host=stage.tag))
    eventually(lambda: first.source["held"] or holds(first.obj, "Stalled"))
    second = site.start(site.vm(host=stage.tag))
    eventually(
        lambda: (
            "export slot" in second.status.get("message", "")
            or any(holds(one.obj, "Stalled") for one in (first, second))
        )
    )
    stage.lab.vsphere.behave(first.vm.name, hold=[])
    judge(stage, first)
    judge(stage, second)


@scenario
def an_import_whose_vm_never_boots(stage):
    site = site_of(stage)
    stage.lab.kubevirt.misbehave(stage.tag, "never-ready")
    one = site.start(site.vm(host=stage.tag), timeouts={"bootSeconds": 1})
    reason = conditions(one.ends())["Stalled"]["reason"]
    assert reason == "TimedOut" or (stage.may_be_cancelled and reason == "Cancelled"), one.status
    one.assert_rolled_back(volumes=one.used_volumes())


@scenario
def a_direct_import_deleted_halfway(stage):
    an_import_deleted_halfway(stage, transfer="Direct")


@scenario
def an_import_deleted_halfway(stage, **spec):
    site = site_of(stage)
    one = site.start(site.vm(disks=[{}, {}], hold=[0], host=stage.tag), **spec)
    eventually(lambda: one.source["held"] or holds(one.obj, "Stalled"))
    one.delete()
    one.is_gone()
    one.assert_rolled_back()
