"""Logins that may do less than root."""

from contextlib import closing

import pytest

from starter.cli.doctor import proxmox as doctor
from tests.support.machines import Connection, ProxmoxMachine, documented_privileges, remove
from tests.support.objects import holds
from tests.support.waiting import eventually
from wherry.settings import Settings
from wherry.vendors.proxmox.api.privileges import needed
from wherry_lab.parts.proxmox.access import DOCUMENTED


def test_the_manual_the_check_and_the_labs_token_have_the_same_privileges():
    def pairs(acl):
        return {(path, name) for path, names in acl.items() for name in names}

    checked = {(one.path, one.name) for one in needed("9.1.5")}
    assert pairs(documented_privileges()) == pairs(DOCUMENTED) == checked
    assert "VM.Monitor" in {one.name for one in needed("8.4.1")}


@pytest.mark.parametrize(
    ("lacking", "state", "verdict"),
    [("SDN.Use", "Stalled", "FAILED"), ("VM.Migrate", "Ready", "warning")],
)
async def test_status_and_the_doctor_name_a_missing_privilege(lab, kube, lacking, state, verdict):
    with closing(Connection(lab, documented_privileges(lacking))) as connection:
        status = connection.says(f"lacks {lacking} on /")
        assert holds(connection.obj, state) and len(status["missingPrivileges"]) == 1
        found = await doctor.privileges(kube, Settings(allow_loopback_urls=True))
        assert found.state == verdict and lacking in found.finding
    connection.is_gone()


def test_a_token_with_no_privileges_is_ready_once_it_has_them_and_a_new_secret(lab):
    connection = Connection(lab, {})
    assert "VM.Allocate on /vms" in connection.says("lacks")["missingPrivileges"]
    assert holds(connection.obj, "Stalled")
    machine = ProxmoxMachine(lab, connectionRef=connection.ref)
    machine.reaches("Stalled")
    connection.grant(documented_privileges())
    eventually(lambda: holds(connection.obj, "Ready"))
    assert "missingPrivileges" not in connection.status
    assert machine.edit(enableAutoStart=False).ready().guest
    remove(machine, connection)


def test_an_account_that_is_confined_to_a_pool_makes_its_guests_there(lab):
    acl = documented_privileges()
    acl |= {"/pool/team": acl.pop("/vms"), "/vms/9000": ["VM.Audit", "VM.Clone"]}
    acl |= {"/storage/ceph": acl.pop("/storage")}
    connection = Connection(lab, acl, pool="team")
    machines = [
        ProxmoxMachine(lab, connectionRef=connection.ref),
        ProxmoxMachine(lab, connectionRef=connection.ref, vmSpec={"cores": 1}),
    ]
    assert [machine.ready().guest["pool"] for machine in machines] == ["team"] * 2
    assert "missingPrivileges" not in connection.says("answers")
    remove(*machines, connection)
    assert not any(machine.guests() for machine in machines)


def test_a_second_factor_is_named_as_the_cause(lab, namespace):
    user = f"{namespace}@pve"
    with closing(Connection(lab, documented_privileges(), user, second_factor=True)) as connection:
        connection.says("second factor; use an API token")
        assert holds(connection.obj, "Stalled")
