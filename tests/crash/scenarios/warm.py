from tests.crash.scenarios import scenario
from tests.crash.scenarios.imports import judge, site_of
from tests.support.objects import holds
from tests.support.waiting import eventually
from tests.support.warm import RARELY, start_warm
from wherry_lab.base import dig


def goes_on(one, reached):
    """An edit would start a cancelled import again."""
    eventually(lambda: reached() or holds(one.obj, "Stalled"))
    return not holds(one.obj, "Stalled")


@scenario
def a_warm_import_with_a_rehearsal(stage):
    site = site_of(stage)
    vm = site.vm(disks=[{}, {}], writes=0.2, host=stage.tag)
    judge(stage, start_warm(site, vm, RARELY, gate=None, rehearsal={}))


@scenario
def a_warm_import_whose_cutover_fails(stage):
    site = site_of(stage)
    one = start_warm(site, site.vm(writes=0.2, shutdown="held", host=stage.tag), RARELY, gate=None)
    if goes_on(one, lambda: one.source["shuttingDown"]):
        stage.lab.vsphere.reset_tracking(one.vm.name)
    one.behave(shutdown="prompt")
    if goes_on(
        one, lambda: dig(one.obj, "spec", "gate", "approved") is False and one.warm["verified"]
    ):
        one.assert_source_is("poweredOn")
        one.approve()
    judge(stage, one)
