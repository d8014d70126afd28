"""Descriptors and manifests as tools write them, and `wherry inspect`."""

import codecs
import hashlib
import json
import random
import re
import tracemalloc

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.support.needs import need_upstream
from tests.support.runs import assert_one_line_error, wherry
from wherry.errors import Permanent
from wherry.util.units import GIB, MIB
from wherry.vendors.ova.descriptor import Descriptor
from wherry.vendors.ova.digests import parse_manifest
from wherry.vendors.ova.inspect import preview, read_vm
from wherry.vendors.ova.text import BadOva
from wherry_lab.guest import make_disk
from wherry_lab.packages import descriptor, item, members, pack

DISK = {"href": "d.vmdk", "capacity": 1, "capacityAllocationUnits": "byte * 2^30"}
PLAIN = descriptor("café", [DISK])


def vm_of(text):
    return Descriptor(text if isinstance(text, bytes) else text.encode()).appliance().vm


def summary(vm):
    disks = [(disk.bus, disk.capacity // MIB) for disk in vm.disks]
    return vm.cpus, vm.cores_per_socket, vm.memory_mib, disks, [nic.model for nic in vm.nics]


REAL = {
    "cisco-csr1000v": (1, 1, 4096, [("sata", 1024)], ["virtio"] * 3),
    "cisco-iosv": (1, 1, 384, [("virtio", 1024), ("virtio", 128)], ["e1000"] * 2),
    "many-controllers-nvme": (
        *(2, 2, 4096),
        [("scsi", 20480), *[("sata", 10240)] * 3, ("virtio", 10240)],
        ["virtio"] * 2,
    ),
    "nostalgia-chunkdisk": (1, 1, 64, [("scsi", 102)], ["e1000"]),
    "nvram-iso": (2, 2, 1024, [("scsi", 1024)], ["e1000e"]),
    "ubuntu24.10": (2, 1, 1024, [("sata", 10240)], ["virtio"]),
    "virtualbox-ovf2-ubuntu": (1, 1, 512, [("sata", 8192)], ["e1000"]),
    "win19": (2, 2, 4, [("scsi", 90)], ["e1000e"]),
}


def real(name, option=None):
    return read_vm(str(need_upstream(f"import/ovf/{name}.ovf")), option)


@pytest.mark.parametrize("name", REAL)
def test_real_descriptors_give_their_vm(name):
    vm = real(name)
    assert summary(vm) == REAL[name]
    assert (vm.firmware == "efi", vm.secure_boot, vm.tpm) == (name == "win19",) * 3


def test_a_deployment_option_can_be_chosen():
    assert summary(real("cisco-csr1000v", "4CPU-8GB"))[:3] == (4, 1, 8192)
    assert len(real("cisco-iosv", "1CPU-3GB-10NIC").nics) == 10
    with pytest.raises(Permanent, match=r"no deployment option 'huge'.*'2CPU-4GB'"):
        real("cisco-csr1000v", "huge")


def test_virtualbox_keeps_macs_and_firmware_in_its_own_section():
    text = need_upstream("import/ovf/virtualbox-ovf2-ubuntu.ovf").read_text()
    vm = vm_of(text.replace("<HPET", '<Firmware type="EFI"/><HPET'))
    assert (vm.firmware, vm.nics[0].mac) == ("efi", "08:00:27:2a:fb:4e")


UTF16 = PLAIN.replace("UTF-8", "UTF-16")
SPELLINGS = {
    "bom": codecs.BOM_UTF8 + PLAIN.encode(),
    "utf-16": UTF16.encode("utf-16"),
    "utf-16-be-no-bom": UTF16.encode("utf-16-be"),
    "utf-16-declared-utf-8": PLAIN.encode("utf-16"),
    "utf-8-declared-utf-16": UTF16,
    "latin-1": PLAIN.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
    "crlf": PLAIN.replace("\n", "\r\n"),
    "leading-blank": "\n " + PLAIN,
    "prefixes": re.sub(r"\b(rasd|ovf)(?=:\w|=)", r"x\1", PLAIN),
    "padded": re.sub(r">(\w[^<]*)<", r">\n  \1\n<", PLAIN),
    "MegaBytes": PLAIN.replace("byte * 2^20", "MegaBytes"),
    "MB-GiB": PLAIN.replace("byte * 2^20", "MB").replace("byte * 2^30", "GiB"),
    "product": PLAIN.replace("byte * 2^20", "byte*1024*1024"),
    "bytes": PLAIN.replace("byte * 2^20", "").replace(">1024<", f">{GIB}<"),
    "short-reference": PLAIN.replace("ovf:/disk", "/disk"),
    "property": PLAIN.replace('capacity="1"', 'capacity="${gb}"').replace(
        "</VirtualSystem>",
        '<ProductSection><Property ovf:key="gb" ovf:value="1"/></ProductSection></VirtualSystem>',
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spelling_changes_nothing(name):
    assert SPELLINGS[name] != PLAIN
    assert vm_of(SPELLINGS[name]) == vm_of(PLAIN)
    assert summary(vm_of(PLAIN)) == (2, 1, 1024, [("sata", 1024)], ["virtio"])


@pytest.mark.parametrize(
    ("subtype", "bus"), [("PIIX3", "sata"), ("ICH6", "sata"), ("virtio-scsi", "scsi"), ("", "scsi")]
)
def test_controllers_give_their_bus(subtype, bus):
    assert vm_of(PLAIN.replace("VirtualSCSI", subtype)).disks[0].bus == bus


def test_a_nic_needs_no_connection_and_keeps_its_mac():
    vm = vm_of(descriptor("vm", [DISK], item(20, 10, Address="00-50-56-AA-BB-CC")))
    assert (vm.nics[1].network, vm.nics[1].mac) == ("", "00:50:56:aa:bb:cc")


def test_vmwares_boot_order_comes_first():
    order = '<vmw:BootOrderSection vmw:instanceId="11" vmw:type="disk"/></VirtualSystem>'
    vm = vm_of(descriptor("vm", [DISK, DISK]).replace("</VirtualSystem>", order))
    assert [disk.id for disk in vm.disks] == ["disk1", "disk0"]


REFUSED = {
    "DOCTYPE": PLAIN.replace("<Envelope", '<!DOCTYPE a [<!ENTITY b "c">]><Envelope'),
    "not well-formed": PLAIN[:-30],
    "not Envelope": "<html/>",
    "unknown unit 'furlongs'": PLAIN.replace("byte * 2^20", "furlongs"),
    "comes to 1024 bytes": PLAIN.replace("byte * 2^20", ""),
    "'two', which is not a whole number": PLAIN.replace("Quantity>2<", "Quantity>two<"),
    "limit is 64.0 TiB": PLAIN.replace("2^30", "2^50"),
    "limit is 256": descriptor("vm", [DISK] * 257),
    "DiskSection lacks": PLAIN.replace("/disk0", "/other"),
    "References lacks": PLAIN.replace('fileRef="file0"', 'fileRef="other"'),
    "delta": descriptor("vm", [DISK | {"parentRef": "base"}]),
    "outside the package": PLAIN.replace("d.vmdk", "/d.vmdk"),
    "no MAC": descriptor("vm", [DISK], item(20, 10, Address="00:50")),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_descriptor_is_refused_with_its_cause(cause):
    with pytest.raises(BadOva, match=cause):
        vm_of(REFUSED[cause])


def test_a_mangled_descriptor_gives_an_error_or_a_sane_vm_in_little_memory():
    noise, outcomes = random.Random(5), set()
    values = [found.span(found.lastindex) for found in re.finditer(r'"([^"]*)"|>(\w[^<]*)<', PLAIN)]
    odd = ["", "0", "-1", "1e9", "9" * 5000, "٣", "²", "byte*9^99*9^99", "${x}", "17", "3", "%00"]
    tracemalloc.start()
    for _ in range(700):
        start, stop = noise.choice(values)
        data = bytearray((PLAIN[:start] + noise.choice(odd) + PLAIN[stop:]).encode())
        if noise.random() < 0.3:
            at = noise.choice([0, 1, noise.randrange(len(data))])
            data[at : at + noise.randrange(40)] = noise.randbytes(noise.randrange(3))
        try:
            vm = vm_of(bytes(data))
        except BadOva as error:
            assert len(error.message) < 400
            outcomes.add("refused")
            continue
        assert vm.cpus > 0 and vm.memory_mib > 0 and all(disk.capacity > 0 for disk in vm.disks)
        assert not vm.disks or preview(vm, "default", {})[0]["metadata"]["name"]
        outcomes.add("read")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert outcomes == {"read", "refused"}
    assert peak < 16 * MIB


@given(
    name=st.text("ab ()=é.%", min_size=1).map(lambda text: f"d{text}k"),
    algorithm=st.sampled_from(["SHA1", "SHA256", "SHA2-256", "sha512", "SHA-256"]),
    form=st.sampled_from(["{}({})= {}\n", "{} ({}) = {}\r\n\r\n", " {}({})={}"]),
    case=st.sampled_from([str.lower, str.upper]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_a_manifest_is_read_however_it_is_spelt(name, algorithm, form, case, encoding):
    digest = hashlib.new(algorithm)
    data = form.format(algorithm, name, case(digest.hexdigest())).encode(encoding)
    assert parse_manifest(data) == {name: (digest.name, digest.hexdigest())}


def test_a_mangled_manifest_gives_an_error_or_whole_digests():
    good, noise, refused = f"SHA1(a (1).vmdk)= {'a' * 40}\n".encode() * 2, random.Random(9), 0
    for _ in range(2000):
        at = noise.randrange(len(good))
        try:
            read = parse_manifest(good[:at] + noise.randbytes(2) + good[at + noise.randrange(4) :])
        except BadOva as error:
            assert "of the manifest" in error.message
            refused += 1
        else:
            assert {(one.algorithm, len(one.hex)) for one in read.values()} == {("sha1", 40)}
    assert refused > 1000


def test_inspect_prints_the_vm_of_a_descriptor_or_a_package(tmp_path):
    files = {"d.vmdk": make_disk(tmp_path / "in.raw", MIB, 900).read_bytes()}
    archive = members("web", [DISK], files)
    (tmp_path / "web.ovf").write_bytes(archive["web.ovf"])
    (tmp_path / "web.ova").write_bytes(pack(archive.items()))
    mapped = ("--network", "VM Network=vlan", "-n", "prod")
    vm = json.loads(wherry("inspect", tmp_path / "web.ova", "-o", "json", *mapped).stdout)
    assert vm == yaml.safe_load(wherry("inspect", tmp_path / "web.ovf", *mapped).stdout)
    assert (vm["kind"], vm["metadata"]["name"]) == ("VirtualMachine", "web")
    assert vm["spec"]["template"]["spec"]["networks"][0]["multus"] == {"networkName": "prod/vlan"}

    (tmp_path / "web.ova").write_bytes(pack((archive | {"d.vmdk": files["d.vmdk"] + b"x"}).items()))
    assert_one_line_error(wherry("inspect", tmp_path / "web.ova"), "d.vmdk", "SHA256")


def test_inspect_finds_a_cut_disk_whose_digest_matches(tmp_path):
    cut = make_disk(tmp_path / "in.raw", MIB, 90_000).read_bytes()[:100_000]
    (tmp_path / "web.ova").write_bytes(pack(members("web", [DISK], {"d.vmdk": cut}).items()))
    assert read_vm(str(tmp_path / "web.ova"), verify=False).name == "web"
    with pytest.raises(Permanent, match="VMDK is truncated"):
        read_vm(str(tmp_path / "web.ova"))


def test_inspect_names_why_a_real_file_is_not_one_vm():
    root = need_upstream("import")
    assert_one_line_error(wherry("inspect", root / "ovf/vapp-multi-vm.ovf"), "2 VMs", "sun-test")
    assert_one_line_error(wherry("inspect", root / "ova/ttylinux-pc_i486-16.1.ova"), "truncated")
