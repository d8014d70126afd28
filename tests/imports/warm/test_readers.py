"""What preflight refuses, and the readers that can start anywhere in a disk."""

import shlex

import pytest

from tests.support.needs import need_program
from tests.support.runs import reconfigured
from tests.support.waiting import eventually
from tests.support.warm import start_warm
from wherry_lab.guest import MIB

slow = pytest.mark.slow
SNAPSHOTS = "VirtualMachine.State.CreateSnapshot"


@pytest.mark.parametrize(
    ("traits", "spec", "reason", "words"),
    [
        ({"nfc_fault": "closed"}, {}, "NfcUnreachable", "open port 902"),
        ({"denied": [SNAPSHOTS]}, {}, "NoPermission", SNAPSHOTS),
        ({}, {"transfer": "Image"}, "ConflictingOptions", "needs transfer: Direct"),
        ({}, {"reader": "ExportLease"}, "ConflictingOptions", "only what has changed"),
        ({}, {"reader": "NBD"}, "NoNbdCommand", "WHERRY_NBD_COMMAND"),
    ],
)
def test_preflight_refuses(site, traits, spec, reason, words):
    one = start_warm(site, site.vm(**traits), **spec)
    assert words in str(one.is_refused(reason)["findings"])
    assert (one.source["snapshotsTaken"], one.source["changeTracking"]) == (0, False)


def test_a_vm_that_has_a_snapshot_is_refused(site):
    site.lab.vsphere.take_snapshot((vm := site.vm()).name, "before the upgrade")
    assert "before the upgrade" in start_warm(site, vm).is_refused("ForeignSnapshot")["message"]


def test_other_sources_say_why_they_cannot(ova_site):
    status = ova_site.start(ova_site.vm(), warm={}).fails(
        "NotSupportedBySource", "virtualMachineImportInvalid"
    )
    assert "no other source can list the blocks" in status["message"]


def test_a_reader_that_differs_from_an_export_lease_ends_the_import(site):
    one = start_warm(site, site.vm(nfc_fault="corrupt"), gate=None)
    one.ends()
    assert one.condition("Stalled")["reason"] == "ReaderMismatch"
    one.assert_source_never_stopped()
    one.assert_rolled_back()


@slow
def test_a_cold_import_by_nfc_goes_on_in_the_middle_of_a_disk(site):
    vm = site.vm(size=64 * MIB, data=48 * MIB, rate=8 * MIB, hold_nfc_after=44 * MIB)
    one = site.start(vm, reader="NFC")
    eventually(lambda: one.source["nfcHeld"])
    site.lab.kill("worker")
    site.lab.vsphere.behave(vm.name, hold_nfc_after=None, rate=None)
    one.succeeds()
    assert one.source["nfcBytes"] < (48 + 4 + 24) * MIB
    assert one.source["snapshotsTaken"] == 0


@pytest.mark.long
@slow
@pytest.mark.parametrize("is_warm", [True, False])
def test_a_command_that_serves_nbd_takes_the_place_of_nfc(site, is_warm):
    """nbdkit serves the file that the VM was made from, so its guest must not write."""
    vm = site.vm(nfc_fault="closed")
    nbdkit = [need_program("nbdkit"), "-r", "--exit-with-parent", "-U", "{socket}"]
    command = shlex.join([*nbdkit, "file", str(vm.raws[0])])
    with reconfigured(site.lab, "worker", nbd_command=command):
        start = (lambda vm, **spec: start_warm(site, vm, **spec)) if is_warm else site.start
        start(vm, reader="NBD", gate=None).succeeds()
