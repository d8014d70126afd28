"""A cancel ends only the run of a custom resource; the starter begins another."""

from temporalio.exceptions import CancelledError

from tests.crash.programs import see_through
from tests.crash.scenarios import scenario
from tests.support.machines import NutanixMachine, ProxmoxMachine, guest_spec, nutanix_spec
from tests.support.objects import holds
from tests.support.waiting import eventually
from wherry.contracts.machines import CREATE_MACHINE, DELETE_MACHINE, SURVEY_MACHINES
from wherry_lab.parts.proxmox.part import CONNECTION


def guests(stage):
    return [guest["status"] for guest in stage.lab.proxmox.guests(stage.tag)]


def vms(stage):
    return [vm["powerState"] for vm in stage.lab.nutanix.vms(stage.tag)]


@scenario
def a_proxmox_machine(stage):
    machine = ProxmoxMachine(stage.lab, stage.tag, template={"memory": 2048}).ready()
    assert guests(stage) == ["running"]
    assert machine.guest["config"]["memory"] == "2048"
    assert machine.guest["vmid"] == machine.qemu["id"]
    machine.delete().is_gone()
    assert guests(stage) == []


@scenario
def a_nutanix_machine(stage):
    machine = NutanixMachine(stage.lab, name=stage.tag).ready()
    eventually(lambda: vms(stage) == ["ON"])
    assert machine.obj["spec"]["providerID"] == f"nutanix://{machine.vm['extId']}"
    machine.delete().is_gone()
    assert vms(stage) == []


def create_and_delete(stage, found, running, **definition):
    given = {"machine": {"name": stage.tag, **definition}}
    ending = see_through(stage, CREATE_MACHINE, given)
    if isinstance(ending, CancelledError):
        assert found(stage) == []
    else:
        assert isinstance(ending, dict), ending
        assert found(stage) == [running]
    assert see_through(stage, DELETE_MACHINE, given, despite_cancel=True) is None
    assert found(stage) == []


@scenario
def a_programs_proxmox_machine(stage):
    create_and_delete(stage, guests, "running", provider="proxmox", spec=guest_spec(stage.tag))


@scenario
def a_programs_nutanix_machine(stage):
    create_and_delete(
        stage, vms, "ON", provider="nutanix", namespace="default", spec=nutanix_spec()
    )


@scenario
def a_connection(stage):
    api, login = stage.lab.api, stage.lab.proxmox.login()
    spec = {key: login[key] for key in ("endpoint", "tokenID", "secret")}
    manifest = {"metadata": {"name": stage.tag}, "spec": spec | {"insecureSkipVerify": True}}
    api.create(CONNECTION, manifest)
    eventually(lambda: holds(api.get(CONNECTION, None, stage.tag), "Ready"))
    api.delete(CONNECTION, None, stage.tag)
    eventually(lambda: api.get(CONNECTION, None, stage.tag) is None)


@scenario
def a_survey(stage):
    machine = ProxmoxMachine(stage.lab, stage.tag).ready()
    stage.lab.proxmox.tamper(machine.guest["vmid"], power="stop")
    # The schedule's own runs have no tag in their ids.
    ending = see_through(stage, SURVEY_MACHINES, {"provider": "proxmox"}, despite_cancel=True)
    assert isinstance(ending, dict) and ending["machines"] > 0, ending
    eventually(lambda: guests(stage) == ["running"])
    machine.delete().is_gone()
    assert guests(stage) == []
