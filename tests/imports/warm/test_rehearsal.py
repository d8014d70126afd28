"""A rehearsal's VM can reach no production network, and change no volume."""

import json

import pytest

from tests.support.runs import assert_one_line_error, wherry
from tests.support.waiting import eventually
from tests.support.warm import RARELY, start_warm
from wherry_lab.kinds import NETWORK, VM, VMI

slow = pytest.mark.slow


def add_network(site, name, vlan):
    config = json.dumps({"type": "bridge", "bridge": "mgmt-br", "vlan": vlan})
    metadata = {"namespace": site.namespace, "name": name}
    site.api.apply(NETWORK, {"metadata": metadata, "spec": {"config": config}})


def networks_joined(site):
    return [what for _, what, *_ in site.lab.host.timeline(f"networks/{site.namespace}/")]


def boots(site):
    return [what for _, what, *_ in site.lab.host.timeline(f"kubevirt/{site.namespace}/")]


@slow
def test_copies_boot_apart_from_production_and_leave_no_trace(site):
    add_network(site, "vlan", 10), add_network(site, "test", 20), add_network(site, "twin", 10)
    site.lab.kubevirt.misbehave(site.namespace, "writes")
    one = start_warm(site, site.vm(), RARELY).is_verified()
    assert "with no NIC" in one.rehearses("a")["message"]
    assert networks_joined(site) == []
    one.rehearses("b", network="test")
    assert "is in networkMapping" in one.rehearses("c", "Failed", network="vlan")["message"]
    assert "shares a segment" in one.rehearses("d", "Failed", network="twin")["message"]
    assert "does not exist" in one.rehearses("e", "Failed", network="tset")["message"]
    assert networks_joined(site) == [f"joined {site.namespace}/test"]
    assert boots(site) == ["on", "off"] * 2
    assert site.api.list(VM, site.namespace) == site.api.list(VMI, site.namespace) == []
    one.assert_source_never_stopped()
    site.lab.kubevirt.misbehave(site.namespace)
    one.approve().succeeds()


@slow
def test_a_copy_that_does_not_boot_fails_the_rehearsal_and_not_the_import(site):
    site.lab.kubevirt.misbehave(site.namespace, "never-ready")
    one = start_warm(site, timeouts={"bootSeconds": 3})
    assert "to be ready" in one.rehearses(phase="Failed")["message"]
    site.lab.kubevirt.misbehave(site.namespace)
    one.approve().succeeds()


@pytest.mark.long
@slow
@pytest.mark.parametrize("end", ["withdrawn", "approved", "deleted"])
def test_a_kept_copy_outlives_a_worker_but_not(site, end):
    one = start_warm(site)
    one.rehearses(phase="Kept", keepSeconds=3600)
    if end == "withdrawn":
        site.lab.kill("worker")
        one.edit(rehearsal=None)
        eventually(lambda: one.warm["rehearsal"]["phase"] == "Passed")
        assert boots(site) == ["on", "off"]
    if end == "deleted":
        one.delete().is_gone()
        one.assert_rolled_back()
    else:
        one.approve().succeeds()


@pytest.mark.long
@slow
def test_the_command_line_starts_rehearses_and_approves(site):
    def run(*args):
        return wherry(*args, "-n", site.namespace, env=site.lab.env)

    name = site.vm(writes=1).name
    assert_one_line_error(run("import", "lab", name, "--max-downtime", 5), "need --warm")
    options = ["--warm", "--max-downtime", 50, "--require-approval", "--detach"]
    assert run("import", "lab", name, *options).returncode == 0
    eventually(lambda: "verified" in run("status", name).stdout)
    assert "with no NIC was ready" in run("rehearse", name).stdout
    assert_one_line_error(run("rehearse", name, "--network", "tset"), "tset does not exist")
    assert "Estimated downtime:" in run("status", name).stdout
    assert run("approve", name, "--follow").returncode == 0
    assert site.lab.vsphere.vm(name)["powerState"] == "poweredOff"
    assert_one_line_error(run("rehearse", name), "has already ended")
