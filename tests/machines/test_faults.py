"""One VM for each object, whatever is lost on the way."""

import asyncio
import re
from collections import Counter

import pytest
from temporalio.client import WorkflowFailureError

from tests.support.machines import (
    NutanixMachine,
    ProxmoxMachine,
    guest_spec,
    nutanix_spec,
    remove,
    unique,
)
from tests.support.runs import metrics
from tests.support.waiting import eventually, soon
from wherry.contracts.machines import (
    CREATE_MACHINE,
    DELETE_MACHINE,
    MachineDefinition,
    MachineRequest,
    Vm,
)


def pair(lab):
    return ProxmoxMachine(lab), NutanixMachine(lab)


def test_lost_replies_repeat_nothing(lab):
    lab.proxmox.misbehave(lose_replies=["qmclone", "qmconfig", "qmdestroy"], warnings=True)
    lab.proxmox.expire_tickets()
    lab.nutanix.misbehave(lose_replies=["create", "delete"], list_lag=600)
    disks = [{"device": "scsi1", "storage": "ceph", "size": 4}]
    guest, machine = ProxmoxMachine(lab, template={"disk": disks}), NutanixMachine(lab)
    assert guest.ready().guest["history"] == ["create", "configure", "start"]
    assert machine.ready().vm["powerState"] == "ON"
    remove(guest, machine)
    assert (guest.guests(), machine.vms()) == ([], [])
    assert lab.proxmox.faults()["lose_replies"] == lab.nutanix.faults()["lose_replies"] == []


def test_deleting_during_creation_leaks_nothing(lab):
    lab.proxmox.misbehave(hold=["qmclone"])
    lab.nutanix.misbehave(hold=["create"], list_lag=600)
    guest, machine = pair(lab)
    eventually(lambda: lab.proxmox.active_tasks() and lab.nutanix.active_tasks())
    guest.delete()
    machine.delete()
    guest.says("to be unlocked")
    machine.reaches("Deleting")
    lab.proxmox.misbehave(hold=[])
    lab.nutanix.misbehave(hold=[])
    guest.is_gone()
    machine.is_gone()
    for name in (guest.name, machine.name):
        happened = [what for who, what in lab.host.timeline() if who == name]
        assert happened in (["create", "destroy"], ["create", "delete"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "reason"),
    [({"outage": 503}, "Unreachable"), ({"refuse_logins": True}, "LoginFailed")],
)
def test_an_outage_means_neither_gone_nor_invalid(lab, fault, reason):
    old = [machine.ready() for machine in pair(lab)]
    lab.proxmox.misbehave(terse_errors=True, **fault)
    lab.nutanix.misbehave(**fault)
    new = pair(lab)
    for machine in (*new, *(one.delete() for one in old)):
        machine.reports(reason)
    assert all(machine.obj for machine in old)
    labelled = ('operation="delete"', 'provider="nutanix"', f'reason="{reason}"')
    lines = metrics(lab).splitlines()
    counters = [line for line in lines if line.startswith("wherry_machine_failures_total")]
    assert any(all(label in line for label in labelled) for line in counters), counters

    lab.host.reset()
    remove(*old, *(machine.ready() for machine in new))
    assert (old[0].guests(), old[1].vms()) == ([], [])


@pytest.mark.slow
def test_a_failed_task_is_reported_and_tried_again(lab):
    lab.proxmox.misbehave(fail={"qmclone": "clone failed: no space left"})
    lab.nutanix.misbehave(fail={"create": "no host has room"})
    guest, machine = pair(lab)
    assert "no space left" in guest.reaches("Stalled", "TaskFailed")["message"]
    machine.reports("FailedCreate")
    reserved = int(guest.obj["metadata"]["annotations"]["wherry.dev/reservation"])
    stranger = unique("stranger")
    lab.proxmox.misbehave(outage=503)
    eventually(lambda: not lab.proxmox.active_tasks())
    lab.proxmox.add_guest(stranger, vmid=reserved)
    lab.host.reset()
    assert guest.ready().guest["vmid"] != reserved
    assert lab.proxmox.guests(stranger)[0]["history"] == []
    assert machine.ready().vm["powerState"] == "ON"

    lab.proxmox.tamper(guest.qemu["id"], config={"protection": "1"}, ha=True)
    guest.delete().reaches("Stalled", "Protected")
    assert guest.guest["status"] == "running"
    lab.proxmox.tamper(guest.qemu["id"], config={"protection": None}, ignores_shutdown=True)
    remove(guest, machine)
    assert not guest.guests()


@pytest.mark.long
@pytest.mark.slow
async def test_fifty_at_once_through_a_kill_and_then_idle(lab, temporal):
    lab.proxmox.misbehave(hold=["qmclone"])
    lab.nutanix.misbehave(hold=["create"], rate_factor=3)
    guests, machines = zip(*(pair(lab) for _ in range(50)), strict=True)
    await soon(
        lambda: len(lab.proxmox.active_tasks()) >= 3 and len(lab.nutanix.active_tasks()) >= 10
    )
    lab.kill("worker")
    lab.proxmox.misbehave(hold=[])
    lab.nutanix.misbehave(hold=[])
    for guest, machine in zip(guests, machines, strict=True):
        assert guest.ready().guest["history"] == ["create", "configure", "start"]
        assert machine.ready().vm["powerState"] == "ON"

    async def latest_runs():
        handles = [temporal.get_workflow_handle(one.workflow_id) for one in (*guests, *machines)]
        await asyncio.gather(*(handle.result() for handle in handles))
        return [(await handle.describe()).run_id for handle in handles]

    async def surveys(count):
        def listings():
            vms = lab.nutanix.calls()["GET vmm/v4.0/ahv/config/vms"]
            return lab.proxmox.calls()["GET cluster/resources"], vms

        goal = [seen + count for seen in listings()]
        await soon(lambda: all(now >= then for now, then in zip(listings(), goal, strict=True)))

    await surveys(2)  # The first may still meet a list that lags.
    runs, calls = await latest_runs(), lab.proxmox.calls()
    lab.kill("starter")
    await surveys(2)
    assert await latest_runs() == runs
    grown = Counter(lab.proxmox.calls()) - Counter(calls)
    listings = grown.pop("GET cluster/resources")
    assert all(re.fullmatch("GET nodes/.*/config", call) for call in grown), grown
    assert grown.total() <= 20 * (listings + 1)
    of_vms = r'provider="(proxmox|nutanix)".*state="running"'
    running = [line for line in metrics(lab).splitlines() if re.search(of_vms, line)]
    assert [int(line.split()[-1]) >= 50 for line in running] == [True, True]

    remove(*guests, *machines)
    assert not any(g.guests() or m.vms() for g, m in zip(guests, machines, strict=True))


@pytest.mark.parametrize("provider", ["proxmox", "nutanix"])
async def test_a_program_needs_no_custom_resource(lab, temporal, provider):
    name = unique("solo")
    spec, found = {
        "proxmox": (guest_spec(name), lab.proxmox.guests),
        "nutanix": (nutanix_spec(), lab.nutanix.vms),
    }[provider]

    def run(flow, **changes):
        machine = MachineDefinition(
            provider=provider, name=name, namespace="default", spec=spec | changes
        )
        request = MachineRequest(machine=machine)
        return temporal.execute_workflow(
            flow.name, request, id=unique(name), task_queue="wherry", result_type=flow.result
        )

    with pytest.raises(WorkflowFailureError) as failed:
        await run(CREATE_MACHINE, misspelt=1)
    assert "misspelt" in failed.value.cause.message

    vm = await run(CREATE_MACHINE)
    assert isinstance(vm, Vm)
    assert (vm.name, vm.state, len(found(name))) == (name, "running", 1)
    lab.nutanix.misbehave(list_lag=0)
    assert (await run(CREATE_MACHINE)).id == vm.id
    await run(DELETE_MACHINE)
    assert not found(name)
