from contextlib import suppress

from temporalio.service import RPCError

from tests.crash.scenarios import scenario
from tests.crash.scenarios.imports import judge, site_of
from tests.support.objects import conditions, holds
from tests.support.waiting import eventually


@scenario
def a_gated_and_held_import(stage):
    site = site_of(stage)
    gate = {"requireApproval": True, "notBefore": "2999-01-01T00:00:00Z"}
    one = site.start(site.vm(host=stage.tag), gate=gate, hold="BeforeStart")

    def approve():
        # Again and again: a signal is lost if its run is terminated before recording it.
        if "waiting for approval" in one.status.get("message", ""):
            with suppress(RPCError, RuntimeError):
                one.run(lambda run: run.signal("approve"))
        return one.obj["spec"]["gate"].get("approved") or holds(one.obj, "Stalled")

    def is_held():
        return conditions(one.obj).get("Reconciling", {}).get("reason") == "HeldBeforeStart"

    def goes_on(reached):
        eventually(lambda: reached() or holds(one.obj, "Stalled"))
        return not holds(one.obj, "Stalled")

    # An edit would start a cancelled import again.
    if goes_on(approve) and goes_on(lambda: "for the window" in one.status["message"]):
        assert one.history() == ["on"]
        one.edit(gate={"notBefore": "2020-01-01T00:00:00Z"})
        if goes_on(is_held):
            assert f"kubevirt/{stage.tag}/{one.vm.name}" not in dict(stage.lab.host.timeline())
            one.edit(hold=None)
    judge(stage, one)
