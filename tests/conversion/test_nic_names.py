"""The network files of each style, and the names that are deduced from them."""

import pytest

from wherry.conversion.network_files import interfaces_in
from wherry.conversion.nic_names import RULES_FILE, caveats, deduce_names, missing_rules, udev_rules
from wherry.conversion.protocol import Nic

# All digits, which YAML 1.1 reads as a number.
A, B = "00:50:56:00:00:01", "00:50:56:ab:cd:02"
SEEN = [Nic(A, addresses=["192.0.2.10/24"]), Nic(B, addresses=["198.51.100.7/24"])]
SLOTTED = [Nic(A, "ens192"), Nic(B, "ens224")]
UNKNOWN = [Nic(A), Nic(B)]
IFCFG, KEYFILES = "/etc/sysconfig/network-scripts", "/etc/NetworkManager/system-connections"

# In each, the order of the files or stanzas is the opposite of the NICs'.
STATIC = {
    "ifupdown": {
        "/etc/network/interfaces": "source interfaces.d/*\niface lo inet loopback\n"
        "# iface ens33 inet static\n#  address 192.0.2.10\n"
        "allow-hotplug ens224\niface ens224 inet static\n\taddress 198.51.100.7/24\n",
        "/etc/network/interfaces.d/lan": "iface ens192:1 inet static\n  address 192.0.2.10\n",
    },
    "netplan": {
        "/etc/netplan/00.yaml": "network:\n  ethernets:\n"
        "    ens224: {addresses: [198.51.100.7/24]}\n"
        "    lan:\n      match: {name: ens192}\n"
        "      addresses:\n        - 192.0.2.10/24: {lifetime: 0}\n",
        "/etc/netplan/01.yaml": "network: {version: 2}",
        "/etc/netplan/02.yaml": "network: [",
    },
    "networkd": {
        "/etc/systemd/network/a.network": "[Match]\nName=ens224\n"
        "[Network]\nAddress=198.51.100.7/24",
        "/etc/systemd/network/b.network": "[Match]\nName = ens192\n\n[Address]\n"
        "Address=192.0.2.99/24\n[Address]\nAddress=192.0.2.10/24\n",
    },
    "NetworkManager": {
        f"{KEYFILES}/a.nmconnection": "[connection]\ntype=ethernet\ninterface-name=ens224\n"
        "[ethernet]\ncloned-mac-address=00:50:56:00:00:01\n"
        "[ipv4]\naddress1=198.51.100.7/24,198.51.100.1\nmethod=manual\n",
        f"{KEYFILES}/Wired 1": "[connection]\ntype=802-3-ethernet\ninterface-name=ens192\n"
        "[ipv4]\naddresses1=192.0.2.10;24;192.0.2.1;\n",
    },
    "ifcfg": {
        f"{IFCFG}/ifcfg-a": 'DEVICE="ens224"\r\nIPADDR0="198.51.100.7"\r\n',
        f"{IFCFG}/ifcfg-b": "DEVICE=ens192\nIPADDR=192.0.2.10 # the old one\n",
        f"{IFCFG}/ifcfg-b.bak": "DEVICE=ens33\nIPADDR=192.0.2.10\n",
        f"{IFCFG}/ifcfg-lo": "DEVICE=lo\nIPADDR=127.0.0.1\n",
    },
    "SUSE": {
        "/etc/sysconfig/network/ifcfg-ens224": "IPADDR='198.51.100.7/24'\n",
        "/etc/sysconfig/network/ifcfg-ens192": "IPADDR_1='192.0.2.10/24'\n",
    },
}


def outcome(nics, files):
    interfaces = interfaces_in(files)
    names = deduce_names(nics, interfaces)
    reasons = [one.reason for one in caveats(nics, interfaces, names)]
    return names, missing_rules(names, interfaces), reasons


@pytest.mark.parametrize("style", STATIC)
@pytest.mark.parametrize("nics", [SEEN, SLOTTED], ids=["by address", "by slot"])
def test_each_style_gives_the_names(style, nics):
    names = {A: "ens192", B: "ens224"}
    assert outcome(nics, STATIC[style]) == (names, names, [])


@pytest.mark.parametrize("style", STATIC)
def test_without_evidence_nothing_is_guessed(style):
    assert outcome(UNKNOWN, STATIC[style]) == ({}, {}, ["NicNotIdentified"] * 2)


@pytest.mark.parametrize("style", STATIC)
def test_a_second_conversion_has_nothing_to_add(style):
    names, rules, _ = outcome(SEEN, STATIC[style])
    assert outcome(UNKNOWN, STATIC[style] | {RULES_FILE: udev_rules(rules)}) == (names, {}, [])


def test_an_address_counts_for_more_than_a_slot():
    nics = [Nic(A, "ens224", ["192.0.2.10/24"]), Nic(B, "ens192")]
    assert outcome(nics, STATIC["ifcfg"])[0] == {A: "ens192", B: "ens224"}


@pytest.mark.parametrize(
    ("path", "text", "name", "needs_rule"),
    [
        ("/etc/network/interfaces", "iface eno16777984 inet dhcp", "eno16777984", True),
        ("/etc/network/interfaces", "iface br0 inet dhcp\n bridge_ports ens34.7", "ens34", True),
        ("/etc/systemd/network/a.network", "[Match]\nName=ens*", "ens192", True),
        (f"{IFCFG}/ifcfg-x", f"DEVICE=em1\nHWADDR={A}\nBOOTPROTO=dhcp", "em1", True),
        (
            "/etc/netplan/50-cloud-init.yaml",
            f"network:\n ethernets:\n  x:\n   match:\n    macaddress: {A}\n   set-name: lan",
            "lan",
            False,
        ),
        (
            "/etc/systemd/network/a.link",
            f"[Match]\nMACAddress={A}\n[Link]\nName=lan",
            "lan",
            False,
        ),
    ],
)
def test_a_single_nic_needs_no_address(path, text, name, needs_rule):
    names = {A: name}
    assert outcome([Nic(A, "ens192")], {path: text}) == (names, names if needs_rule else {}, [])


def test_the_kernels_own_names_go_by_order():
    files = {"/etc/network/interfaces": "iface eth1 inet dhcp\niface eth0 inet dhcp"}
    assert outcome(SLOTTED, files)[0] == {A: "eth0", B: "eth1"}


@pytest.mark.parametrize(
    ("files", "reasons"),
    [
        ({"/etc/systemd/network/a.network": "[Match]\nDriver=vmxnet3"}, ["NicMatchedByDevice"]),
        ({f"{IFCFG}/ifcfg-eth0": "HWADDR=00:0C:29:11:22:33"}, ["NicNotIdentified"]),
        ({f"{IFCFG}/ifcfg-eth1": f"HWADDR={A}"}, ["NicNameMayBeTaken"]),
    ],
)
def test_what_may_not_survive_is_named(files, reasons):
    assert outcome(UNKNOWN, files)[2] == reasons
