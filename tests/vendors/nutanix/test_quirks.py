"""Prism Central's roles, sessions and request ids."""

import pytest

from tests.support.machines import NutanixMachine, remove
from tests.support.waiting import eventually
from wherry_lab.parts.nutanix.schema import VMS

REPLAYS = ["first task", "refused", "failed task"]


def creates(lab, machine):
    return sum(event == [machine.name, "create"] for event in lab.host.timeline())


@pytest.mark.parametrize("replay", REPLAYS)
def test_a_create_whose_answer_is_lost_makes_one_vm(lab, replay):
    lab.nutanix.misbehave(replay=replay, lose_replies=["create"], hold=["create"])
    before = lab.nutanix.calls().get(f"POST {VMS}", 0)
    machine = NutanixMachine(lab)
    eventually(lambda: lab.nutanix.calls().get(f"POST {VMS}", 0) >= before + 2)
    lab.nutanix.misbehave(hold=[])
    assert machine.ready().vm["powerState"] == "ON"
    remove(machine)
    assert (creates(lab, machine), machine.vms()) == (1, [])


def test_a_create_that_outlives_its_run_and_its_request_id_makes_one_vm(lab):
    lab.nutanix.misbehave(hold=["create"], list_lag=600)
    machine = NutanixMachine(lab)
    eventually(lambda: "ZXJn" in str(machine.obj["metadata"].get("annotations")))
    first = machine.run(lambda run: run.describe()).run_id
    lab.nutanix.forget()
    machine.terminate()
    eventually(lambda: machine.run(lambda run: run.describe()).run_id != first)
    lab.nutanix.misbehave(hold=[])
    assert machine.ready().vm["powerState"] == "ON"
    remove(machine)
    assert (creates(lab, machine), machine.vms()) == (1, [])


def test_deleting_a_machine_whose_create_never_got_through_creates_nothing(lab):
    lab.nutanix.misbehave(roles=["Prism Viewer"])
    machine = NutanixMachine(lab)
    assert f"POST {VMS}" in machine.reports("Forbidden")
    machine.delete().reaches("Deleting")
    lab.nutanix.misbehave(roles=["Prism Admin"])
    machine.is_gone()
    assert creates(lab, machine) == 0


def test_a_role_that_may_not_see_images_is_not_taken_for_a_bad_spec(lab):
    lab.nutanix.misbehave(roles=["Virtual Machine Admin"])
    machine = NutanixMachine(lab, image={"type": "name", "name": "unseen"})
    assert "images" in machine.reports("Forbidden")
    assert machine.status.get("phase") != "Failed"
    remove(machine)


def test_the_password_is_sent_once_for_each_session(lab):
    first = NutanixMachine(lab).ready()
    logins = lab.nutanix.calls()["login"]
    lab.nutanix.forget()
    second = NutanixMachine(lab).ready()
    remove(first, second)
    assert lab.nutanix.calls()["login"] == logins + 1
    assert "LoginFailed" not in second.reasons()


def test_a_survey_asks_only_for_its_own_vms_and_volume_groups_do_not_keep_one(lab):
    (stranger,) = lab.nutanix.add_vms("stranger")
    machine = NutanixMachine(lab).ready()
    vm_id = machine.vm["extId"]

    def survey():
        lists = (one for one in lab.nutanix.exchanges()[-50:] if one["path"] == VMS)
        return next((one["reply"] for one in lists if vm_id in str(one["reply"].get("data"))), None)

    assert stranger not in (reply := str(eventually(survey))) and "disks" not in reply
    lab.nutanix.attach_volume_groups(vm_id, "pvc-1", "pvc-2")
    remove(machine)
    assert not machine.vms()
    lab.nutanix.remove_vms(stranger)
