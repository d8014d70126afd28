"""The devices that a guest gets, and what is said of them."""

import pytest

from wherry.contracts.sources import SourceDisk, SourceNic, SourceVm
from wherry.imports import devices
from wherry.vendors.ova.inspect import preview

RHEL, DEBIAN = "Red Hat Enterprise Linux 9 (64-bit)", "Debian GNU/Linux 12 (64-bit)"
WINDOWS = "Microsoft Windows Server 2022 (64-bit)"


def imported(guest_os, controller="virtio", adapter="virtio", mapping=None, **spec):
    vm = SourceVm(
        id="1",
        name="vm",
        guest_os=guest_os,
        cpus=1,
        memory_mib=512,
        disks=[
            SourceDisk(id="0", name="0", capacity=512, used=0, **devices.controller(controller))
        ],
        nics=[SourceNic(network="lan", **devices.adapter(adapter))],
    )
    mappings = [{"sourceNetwork": "lan", "destinationNetwork": "vlan"} | (mapping or {})]
    manifest, findings = preview(vm, "default", {"networkMapping": mappings} | spec)
    found = manifest["spec"]["template"]["spec"]["domain"]["devices"]
    reasons = [finding.reason for finding in findings]
    return found["disks"][0]["disk"]["bus"], found["interfaces"][0]["model"], reasons


@pytest.mark.parametrize(
    ("guest_os", "controller", "bus", "reasons"),
    [
        (WINDOWS, "VirtualLsiLogicSASController", "sata", ["DeviceChanged"]),
        (WINDOWS, "VirtualNVMEController", "sata", ["DeviceChanged"]),
        (WINDOWS, "VirtIO_SCSI", "scsi", []),
        ("Microsoft Windows XP Professional", "PIIX4", "sata", ["DiskDriverMissing"]),
        (RHEL, "VirtualLsiLogicController", "sata", ["DiskDriverMissing"]),
        (RHEL, "ParaVirtualSCSIController", "sata", ["DiskDriverMissing"]),
        (RHEL, "VirtualAHCIController", "sata", []),
        (DEBIAN, "VirtualLsiLogicController", "scsi", ["DeviceChanged"]),
        (DEBIAN, "VirtualNVMEController", "virtio", ["DeviceChanged"]),
        ("", "lsilogic", "scsi", ["DiskDriverMissing"]),
        ("", "unheard of", "virtio", ["DiskDriverMissing"]),
    ],
)
def test_a_disk_gets_a_bus_that_its_guest_can_boot_from(guest_os, controller, bus, reasons):
    assert imported(guest_os, controller)[::2] == (bus, reasons)


@pytest.mark.parametrize(
    ("guest_os", "adapter", "model", "reasons"),
    [
        (WINDOWS, "VirtualVmxnet3", "e1000e", ["DeviceChanged"]),
        (WINDOWS, "VirtualSriovEthernetCard", "e1000e", ["DeviceChanged"]),
        (WINDOWS, "virtio", "virtio", []),
        ("Microsoft Windows Server 2008 R2", "VmxNet3", "e1000", ["DeviceChanged"]),
        ("Windows XPProGuest", "PCNet32", "rtl8139", ["DeviceChanged"]),
        (RHEL, "VirtualVmxnet3", "virtio", ["DeviceChanged"]),
        (RHEL, "VirtualPCNet32", "e1000", ["DeviceChanged"]),
        (RHEL, "ne2k_pci", "e1000", ["DeviceChanged"]),
        (RHEL, "VirtualE1000e", "e1000e", []),
    ],
)
def test_a_nic_gets_a_model_that_both_guest_and_qemu_have(guest_os, adapter, model, reasons):
    assert imported(guest_os, adapter=adapter)[1:] == (model, reasons)
    assert imported(guest_os, adapter=adapter, networkMapping=[])[1] == model


def test_what_the_user_names_is_obeyed_with_a_warning():
    asked = {"overrides": {"diskBus": "virtio"}, "mapping": {"networkInterfaceModel": "virtio"}}
    assert imported(WINDOWS, "ahci", "e1000e", **asked) == (
        "virtio",
        "virtio",
        ["DiskDriverMissing", "NicDriverMissing"],
    )
    pcnet = imported(RHEL, adapter="PCNet32", mapping={"networkInterfaceModel": "pcnet"})
    assert (pcnet[1], pcnet[2][0]) == ("pcnet", "NicModelUnsupported")


@pytest.mark.parametrize(
    ("mapped", "skip", "refused"),
    [
        (["lan", "old"], False, False),
        ([], False, False),
        (["Lan"], False, True),
        (["Lan"], True, False),
    ],
)
def test_a_mapping_that_matches_nothing_is_an_error_only_beside_an_unmapped_nic(
    mapped, skip, refused
):
    mappings = [{"sourceNetwork": name, "destinationNetwork": "vlan"} for name in mapped]
    reasons = imported(RHEL, networkMapping=mappings, skipPreflightChecks=skip)[2]
    assert ("SourceNetworkNotFound" in reasons) == refused
