"""What each hypervisor's descriptors and packages come to."""

import json

import pytest

from tests.support.files import SAMPLES
from tests.support.needs import need_upstream
from tests.support.runs import assert_one_line_error, wherry
from wherry.util.units import MIB
from wherry.vendors.ova.descriptor import Descriptor
from wherry.vendors.ova.inspect import preview, read_vm
from wherry_lab.base import dig

BASE = {"cpu": (2, 1), "memory": "1024Mi", "efi": None, "tpm": False, "disks": [("scsi", 4)]}
NO_MAC, OVIRT_MAC = [("virtio", None)], [("virtio", "56:6f:00:00:00:01")]
XEN = {"disks": [("sata", 4)], "nics": [("e1000", "aa:10:00:00:00:07")]}
OVIRT = {"cpu": (1, 1), "memory": "2048Mi", "nics": OVIRT_MAC}
EXPECTED = {
    "blank-disk-reused.ovf": {"disks": [("scsi", 4), ("scsi", 25600), ("scsi", 25600)]},
    "capacity-too-small.ova": {},
    "compressed-ova.ova": {},
    "nic-disconnected.ovf": {"nics": [("virtio", "00:50:56:02:00:01", "down")]},
    "nic-order.ovf": {"nics": [("virtio", "00:50:56:01:00:00"), ("virtio", "00:50:56:01:00:01")]},
    "nutanix-uefi.ovf": {"cpu": (2, 2), "memory": "4096Mi", "efi": "secure"},
    "one-vm-vapp.ovf": {},
    "ovf-0.9.ovf": {"cpu": (1, 1), "memory": "512Mi"},
    "ovirt-devices.ovf": OVIRT
    | {
        "cpu": (2, 4),
        "disks": [("scsi", 1024), ("virtio", 1024)],
        "nics": [("e1000", "56:6f:00:00:00:01")],
    },
    "ovirt-pad-members.ova": OVIRT | {"disks": [("virtio", 1024)] * 2},
    "ovirt-uefi.ovf": OVIRT | {"efi": "secure", "tpm": True, "disks": [("virtio", 1024)]},
    "parts-without-chunksize.ova": {},
    "passthrough-dropped.ovf": {},
    "stale-ovf-size.ova": {},
    "xencenter-disk-type.ovf": XEN,
    "xencenter-uefi.ovf": XEN | {"efi": "plain"},
}


def outcome(vm):
    mapping = [{"sourceNetwork": nic.network, "destinationNetwork": "vlan"} for nic in vm.nics]
    manifest, findings = preview(vm, "default", {"networkMapping": mapping})
    domain = manifest["spec"]["template"]["spec"]["domain"]
    devices, efi = domain["devices"], dig(domain, "firmware", "bootloader", "efi")
    return {
        "cpu": (domain["cpu"]["sockets"], domain["cpu"]["cores"]),
        "memory": domain["memory"]["guest"],
        "efi": efi and ("secure" if efi["secureBoot"] else "plain"),
        "tpm": "tpm" in devices,
        "disks": [
            (device["disk"]["bus"], disk.capacity // MIB)
            for device, disk in zip(devices["disks"], vm.disks, strict=True)
        ],
        "nics": [
            (nic["model"], nic.get("macAddress"), *filter(None, [nic.get("state")]))
            for nic in devices["interfaces"]
        ],
    }, "; ".join(finding.message for finding in findings)


def edited(name, old, new):
    text = (SAMPLES / name).read_text()
    assert old in text
    return Descriptor(text.replace(old, new).encode()).appliance().vm


@pytest.mark.parametrize("name", EXPECTED)
def test_each_sample_gives_its_vm(name):
    assert outcome(read_vm(str(SAMPLES / name)))[0] == BASE | {"nics": NO_MAC} | EXPECTED[name]


@pytest.mark.parametrize(
    ("name", "old", "new", "change"),
    [
        ("ovirt-uefi.ovf", "Type>3</Bios", "Type>2</Bios", {"efi": "plain"}),
        ("ovirt-uefi.ovf", "Type>3</Bios", "Type>0</Bios", {"efi": None, "tpm": False}),
        ("ovirt-uefi.ovf", '"VirtIO"', '"IDE"', {"disks": [("sata", 1024)]}),
        ("ovirt-uefi.ovf", "Linked>true", "Linked>false", {"nics": [(*OVIRT_MAC[0], "down")]}),
        ("ovirt-devices.ovf", "<rasd:VirtualQuantity>8</rasd:VirtualQuantity>", "", {}),
        ("ovirt-devices.ovf", 'ovf:boot="true"', "", {}),
        ("ovirt-devices.ovf", "per_cpu>1<", "per_cpu>2<", {"cpu": (1, 8)}),
        ("nutanix-uefi.ovf", '"secure_boot"', '"vtpmEnabled"', {"efi": "plain", "tpm": True}),
        ("nutanix-uefi.ovf", '"True"', '"False"', {"efi": None}),
        ("xencenter-uefi.ovf", "firmware=uefi", "firmware=bios", {"efi": None}),
        (
            "xencenter-uefi.ovf",
            "</VirtualHardwareSection>",
            '<xenovf:VirtualSystemOtherConfigurationData Name="platform"><xenovf:Value>'
            "nx=true;secureboot=true;cores-per-socket=2</xenovf:Value>"
            "</xenovf:VirtualSystemOtherConfigurationData></VirtualHardwareSection>",
            {"efi": "secure", "cpu": (1, 2)},
        ),
        (
            "one-vm-vapp.ovf",
            "</VirtualHardwareSection>",
            '<Config ovf:key="firmware" ovf:value="uefi"/></VirtualHardwareSection>',
            {"efi": "plain"},
        ),
        (
            "blank-disk-reused.ovf",
            "OnParent>0<",
            "OnParent>3<",
            {"disks": [("scsi", 25600), ("scsi", 25600), ("scsi", 4)]},
        ),
    ],
)
def test_each_vendors_word_counts(name, old, new, change):
    assert outcome(edited(name, old, new))[0] == BASE | {"nics": NO_MAC} | EXPECTED[name] | change


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("passthrough-dropped.ovf", "left out: 'PCI device 0 (vGPU grid_t4-4q)'"),
        ("nic-disconnected.ovf", "is disconnected at the source"),
        ("stale-ovf-size.ova", "ovf:size says 9728"),
        ("capacity-too-small.ova", "ovf:capacity says 8192"),
        ("ovf-0.9.ovf", "from LSI Logic SCSI to the bus scsi"),
        ("xencenter-uefi.ovf", "from Xen to e1000"),
    ],
)
def test_what_differs_gets_a_warning(name, words):
    assert words in outcome(read_vm(str(SAMPLES / name)))[1]


def test_a_vm_that_comes_from_kvm_needs_no_warning():
    assert outcome(read_vm(str(SAMPLES / "ovirt-devices.ovf")))[1] == ""


@pytest.mark.parametrize("flag", ["--vm", "--name"])
def test_inspect_takes_one_vm_of_a_real_vapp(flag):
    file = need_upstream("import/ovf/vapp-multi-vm.ovf")
    for name in ("sun-test", "sun-xp-sp3"):
        done = wherry("inspect", file, flag, name, "-o", "json")
        assert json.loads(done.stdout)["metadata"]["name"] == name
    assert_one_line_error(wherry("inspect", file, flag, "other"), "'sun-xp-sp3', 'sun-test'")


def test_a_device_whose_name_only_holds_that_of_a_built_in_one_is_reported():
    clock = "<rasd:ResourceSubType>vmware.precisionclock</rasd:ResourceSubType>"
    item = f"<Item>{clock}<rasd:ResourceType>1</rasd:ResourceType></Item>"
    vm = edited("nic-order.ovf", "</VirtualHardwareSection>", item + "</VirtualHardwareSection>")
    assert "vmware.precisionclock" in vm.findings[0].message
