"""`wherry lab add-vm` and `wherry lab state`, on a whole lab."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from wherry_lab import cli
from wherry_lab.guest import MIB, make_disk
from wherry_lab.images import same_disk


@pytest.mark.slow
def test_the_state_names_raw_files_with_what_each_guest_has_left(lab, namespace, tmp_path):
    def run(*args):
        env = {"WHERRY_LAB_DIR": str(lab.directory)}
        return CliRunner().invoke(cli.lab, list(map(str, args)), env=env)

    raw, idle, busy = tmp_path / "a.raw", f"{namespace}-idle", f"{namespace}-busy"
    vmdk = make_disk(raw, 4 * MIB, MIB)
    assert run("add-vm", idle, "--disk", vmdk).exit_code == 0
    options = ["--writes", 5, "--os", "debian12_64Guest", "--folder", "prod/db"]
    networks = ["--network", "VM Network", "--network", "Backup"]
    assert run("add-vm", busy, "--disk", raw, *options, *networks).exit_code == 0
    assert run("add-vm", "x", "--disk", raw, "--writes", -1).exit_code == 1
    assert len(lab.vsphere.vm(busy)["macs"]) == 2
    lab.vsphere.take_snapshot(busy, "backup")
    lab.vsphere.switch(busy, "poweredOff")

    vms = {vm["name"]: vm for vm in json.loads(run("state").stdout)["vsphere"]["vms"]}
    assert [vms[name]["snapshots"] for name in (idle, busy)] == [0, 1]
    assert [same_disk(raw, Path(vms[name]["disks"][0])) for name in (idle, busy)] == [True, False]
    assert lab.vsphere.vm("db-01")["changedBytes"] > 0
    for name in (idle, busy):
        lab.vsphere.remove_vm(name)
