"""Surveys take one row of Temporal's list, and run only while there is a machine."""

import pytest

from tests.crash.programs import with_temporal
from tests.support.machines import ProxmoxMachine, unique
from tests.support.waiting import eventually
from wherry.temporal.schedules import has_schedule
from wherry_lab.lab import Lab

SETTINGS = {"WHERRY_SURVEY_SECONDS": "1", "WHERRY_RESYNC_SECONDS": "1"}


@pytest.mark.slow
@pytest.mark.long
def test_one_run_surveys_until_no_machine_is_left_and_the_next_machine_starts_another():
    def runs(status):
        query = f"WorkflowType = 'SurveyMachines' AND ExecutionStatus = '{status}'"
        return with_temporal(lab, lambda client: client.count_workflows(query)).count

    def is_scheduled():
        return with_temporal(lab, lambda client: has_schedule(client, "survey/proxmox@wherry"))

    def await_surveys(count):
        goal = lab.proxmox.calls().get("GET cluster/resources", 0) + count
        eventually(lambda: lab.proxmox.calls().get("GET cluster/resources", 0) >= goal)

    # A lab of its own, since other tests leave machines behind.
    with Lab.temporary("proxmox", settings=SETTINGS) as lab:
        assert not is_scheduled()
        for _ in range(2):
            machine = ProxmoxMachine(lab, unique("a")).ready()
            await_surveys(2)
            ended = runs("Completed")
            await_surveys(4)
            assert (runs("Running"), runs("Completed")) == (1, ended)
            lab.proxmox.tamper(machine.guest["vmid"], power="stop")
            eventually(lambda machine=machine: machine.guest["status"] == "running")
            machine.delete().is_gone()
            eventually(lambda: not is_scheduled() and runs("Running") == 0)
