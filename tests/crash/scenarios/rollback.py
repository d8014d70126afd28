from tests.crash.scenarios import scenario
from tests.crash.scenarios.imports import judge, site_of
from tests.support.objects import holds
from tests.support.rollback import Rollback


@scenario
def a_rollback_whose_source_starts_the_second_time(stage):
    site = site_of(stage)
    one = site.start(site.vm(host=stage.tag))
    judge(stage, one)
    if not holds(one.obj, "Ready"):
        return
    rollback = Rollback(one)
    stage.lab.vsphere.behave(one.vm.name, power_on_fails=True)
    rollback.ask().fails("SourceNotStarted")
    rollback.assert_target_runs()
    stage.lab.vsphere.behave(one.vm.name, power_on_fails=False)
    rollback.ask().succeeds()
    one.assert_never_together()
