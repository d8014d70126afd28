"""An approval covers the VMs that the plan had."""

import pytest

from tests.support.plans import Plan, wave
from tests.support.runs import wherry
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_a_vm_that_is_added_later_waits_and_is_named(site):
    first, later = site.vm(), site.vm(folder="prod")
    plan = Plan(site, wave("now", first), gate={"requireApproval": True, "approved": True})
    plan.ends("Succeeded")
    plan.edit(waves=[wave("now", first), wave("next-month", later)])
    status = plan.says(f"waiting for approval of {later.name}")
    assert status["unapproved"] == [f"prod/{later.name}"] and plan.moment(later, "off") is None

    done = wherry("approve", f"plan/{plan.name}", "-n", site.namespace, env=site.lab.env)
    assert done.returncode == 0, done.stderr
    assert "unapproved" not in plan.ends("Succeeded")
    plan.import_of(later).succeeds()


@pytest.mark.parametrize("together", [True, False])
def test_an_edit_is_covered_only_if_it_is_known_not_to_be_later(site, together):
    first, added = site.vm(), site.vm()
    plan = Plan(site, wave("a", first), gate={"requireApproval": True})
    plan.says("waiting for approval")
    site.lab.process("worker").kill()
    if not together:
        plan.edit(gate={"approved": True})
    plan.edit(gate={"approved": True}, waves=[wave("early", added), wave("a", first)])
    site.lab.start("worker")
    eventually(lambda: plan.status["progress"] == ("2/2" if together else "1/2"))
    plan.import_of(first).succeeds()
    if not together:
        plan.says(f"approval of {added.name}")
        assert plan.moment(added, "off") is None
        plan.delete().is_gone()
