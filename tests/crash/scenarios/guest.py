from tests.crash.scenarios import scenario
from tests.crash.scenarios.imports import judge, site_of
from tests.crash.scenarios.warm import goes_on
from tests.support.guest import add_cron_job, running_job_pods, stand_in
from tests.support.objects import holds
from tests.support.warm import RARELY, start_warm


@scenario
def an_import_that_converts_and_checks_its_guest(stage):
    site = site_of(stage)
    stand_in(site)
    add_cron_job(site, "app")
    stage.lab.kubevirt.pose_as_guest(stage.tag, ["192.0.2.10"])
    one = site.start(
        site.vm(host=stage.tag),
        convertGuest={},
        beforeShutdown={"job": "app"},
        guestCheck={"addresses": ["192.0.2.10"], "job": "app"},
    )

    def is_ready():
        for pod in running_job_pods(site):
            stage.lab.kubelet.end_pod(stage.tag, pod["metadata"]["name"], 0)
        return holds(one.obj, "Ready")

    goes_on(one, is_ready)
    judge(stage, one)


@scenario
def a_warm_import_that_converts_its_guest(stage):
    site = site_of(stage)
    stand_in(site)
    vm = site.vm(writes=0.2, host=stage.tag)
    judge(stage, start_warm(site, vm, RARELY, gate=None, rehearsal={}, convertGuest={}))
