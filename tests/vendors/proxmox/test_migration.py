"""LiveMigration of managed Proxmox guests."""

import json

import pytest

from tests.support.machines import Connection, ProxmoxMachine, documented_privileges, remove
from tests.support.migrations import Requests
from tests.support.needs import need_upstream
from tests.support.waiting import eventually


@pytest.fixture
def system(lab):
    return Requests(lab, "wherry-system")


@pytest.fixture
def machine(lab):
    made = ProxmoxMachine(lab).ready()
    yield made
    lab.proxmox.misbehave(hold=[], fail={}, down_nodes=[])
    made.delete()


def moves(machine):
    return machine.guest["history"].count("migrate")


def test_a_guest_moves_and_its_machine_follows_without_fighting(lab, system, machine):
    lab.proxmox.misbehave(hold=["qmigrate"], lose_replies=["qmigrate"])
    (request := system.migrate(machine.name, targetNode="pve3")).reaches("Running")
    assert system.migrate(machine.name).ends("Failed")["reason"] == "VMBusy"
    machine.patch(spec={"additionalConfig": {"onboot": "1"}})
    lab.proxmox.misbehave(hold=[])

    status = request.ends("Succeeded")
    assert (status["backend"], status["sourceNodeName"]) == ("Proxmox", "pve1")
    eventually(lambda: machine.ready().qemu["node"] == "pve3")
    history = machine.guest["history"]
    assert history[history.index("start") :] == ["start", "migrate", "configure"]

    lab.proxmox.misbehave(down_nodes=["pve1"])
    assert system.migrate(machine.name).ends("Succeeded")["targetNodeName"] == "pve2"
    assert (machine.guest["node"], machine.guest["status"]) == ("pve2", "running")


def test_a_cancel_aborts_the_task_even_of_a_terminated_run(lab, system, machine):
    lab.proxmox.misbehave(hold=["qmigrate"])
    (request := system.migrate(machine.name)).reaches("Running")
    request.terminate()
    request.cancel()

    request.ends("Cancelled")
    guest = machine.guest
    assert (guest["node"], guest["status"]) == ("pve1", "running")
    assert "lock" not in guest["config"]


def test_an_ha_guest_with_a_local_disk_is_followed_through_a_retry(lab, system, machine):
    lab.proxmox.tamper(machine.guest["vmid"], ha=True, config={"scsi1": "local-lvm:4"})
    lab.proxmox.misbehave(hold=["hacrm"], fail={"qmigrate": "bridge 'vmbr9' does not exist"})
    request = system.migrate(machine.name)
    assert "HA manager" in request.reaches("Scheduling")["message"]
    lab.proxmox.misbehave(hold=[])
    assert "migration aborted: bridge 'vmbr9' does not exist" in request.reports("TransferFailed")
    lab.proxmox.misbehave(fail={})

    status = request.ends("Succeeded")
    assert status["attempts"] > 1
    assert (machine.guest["node"], moves(machine)) == (status["targetNodeName"], 1)


def test_an_ha_guests_move_is_followed_by_a_login_that_cannot_see_its_task(lab, system):
    blind = Connection(lab, documented_privileges("Sys.Audit"))
    machine = ProxmoxMachine(lab, connectionRef=blind.ref).ready()
    lab.proxmox.tamper(machine.guest["vmid"], ha=True)
    lab.proxmox.misbehave(hold=["qmigrate"])
    (request := system.migrate(machine.name)).reaches("Running")
    lab.proxmox.misbehave(hold=[])
    assert request.ends("Succeeded")["targetNodeName"] == machine.guest["node"] != "pve1"
    remove(machine, blind)


@pytest.mark.parametrize(
    ("ha", "stage", "why"), [(False, "switch", "switching over"), (True, "qmigrate", "Sys.Modify")]
)
def test_a_cancel_is_too_late_in_the_switch_and_for_roots_task(
    lab, system, machine, ha, stage, why
):
    lab.proxmox.tamper(machine.guest["vmid"], ha=ha)
    lab.proxmox.misbehave(hold=[stage])
    (request := system.migrate(machine.name)).reaches("Running")
    eventually(lambda: moves(machine) == (stage == "switch"))
    request.cancel()
    request.says(why)
    lab.proxmox.misbehave(hold=[])
    assert "too late" in request.ends("Succeeded")["message"]
    assert (machine.guest["status"], moves(machine)) == ("running", 1)


@pytest.mark.parametrize("ending", ["Succeeded", "Cancelled"])
def test_a_deadline_only_warns_of_a_transfer_that_is_under_way(lab, system, machine, ending):
    lab.proxmox.misbehave(hold=["qmigrate"])
    request = system.migrate(machine.name, timeoutSeconds=1)
    assert "only a cancel" in request.reports("Overdue")
    request.cancel() if ending == "Cancelled" else lab.proxmox.misbehave(hold=[])
    request.ends(ending)
    assert (machine.guest["status"], moves(machine)) == ("running", ending == "Succeeded")


def test_a_guest_that_is_left_paused_or_locked_is_no_success(lab, system, machine):
    vmid = machine.guest["vmid"]
    lab.proxmox.misbehave(fail={"switch": "resume failed"})
    status = system.migrate(machine.name).ends("Failed")
    assert (status["reason"], machine.guest["status"]) == ("LeftPaused", "paused")
    assert "resume failed" in status["message"] and f"qm resume {vmid}" in status["message"]

    lab.proxmox.tamper(vmid, run_state="running")
    lab.proxmox.misbehave(fail={}, hold=["qmigrate", "clean-up"])
    (request := system.migrate(machine.name)).reaches("Running")
    request.cancel()
    assert request.ends("Failed")["reason"] == "LeftLocked"
    lab.proxmox.tamper(vmid, config={"lock": None})


def test_a_replicated_guest_goes_to_its_replica_with_its_cloud_init_drive(lab, system, machine):
    lab.proxmox.tamper(machine.guest["vmid"], replicas=["pve3"], config={"ide0": "nvme:cloudinit"})
    assert "pve3 can" in system.migrate(machine.name, targetNode="pve2").ends("Failed")["message"]
    assert system.migrate(machine.name).ends("Succeeded")["attempts"] == 1
    assert machine.guest["node"] == "pve3"


def test_each_refusal_has_a_reason(lab, system, namespace, machine):
    def refusal(requests=system, **spec):
        return requests.migrate(machine.name, **spec).ends("Failed")["reason"]

    assert refusal(Requests(lab, namespace)) == "CrossNamespaceReference"
    assert refusal(targetNode="pve9") == "NoTarget"
    lab.proxmox.tamper(machine.guest["vmid"], config={"hostpci0": "0000:01:00.0"})
    assert refusal() == "NotMigratable"
    image = {"hostpci0": None, "ide2": "local:iso/debian.iso,media=cdrom"}
    lab.proxmox.tamper(machine.guest["vmid"], config=image)
    assert "local:iso/debian.iso" in system.migrate(machine.name).ends("Failed")["message"]
    lab.proxmox.tamper(machine.guest["vmid"], config={"ide2": None}, run_state="io-error")
    assert refusal() == "VMNotRunning"
    assert moves(machine) == 0


def test_the_calls_fit_proxmoxs_api(lab, system, machine):
    schemas = [need_upstream(f"machines/proxmox/api/pve-{v}-schema.json") for v in ("8", "9.1")]
    system.migrate(machine.name).ends("Succeeded")
    calls = [one for one in lab.proxmox.exchanges() if one["path"].endswith("/migrate")]

    assert {call["method"] for call in calls} == {"GET", "POST"}
    for schema in schemas:
        methods = json.loads(schema.read_text())["/nodes/{node}/qemu/{vmid}/migrate"]
        for call in calls:
            known = methods[call["method"]]["parameters"]["properties"]
            assert call["params"].keys() <= known.keys()
