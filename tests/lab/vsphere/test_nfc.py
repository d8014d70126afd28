"""The simulator's NFC service."""

import hashlib
import ssl
import struct

import pytest
from pyVmomi import vim

from tests.lab.vsphere.nfc_client import Closed, Refused
from wherry_lab.guest import MIB

GONE = (Closed, OSError)


def is_silent(client):
    client.socket.settimeout(0.1)
    with pytest.raises(TimeoutError):
        client.take(1)
    return True


@pytest.mark.parametrize(
    ("version", "tls", "bare_host"),
    [(2, "1.2", True), (5, "1.2", False), (9, "1.2", True), (11, "1.3", False)],
)
def test_each_version_serves_the_disk(add, simulator, version, tls, bare_host):
    simulator.pose_as(bare_host=bare_host)
    vm = add(running=False, nfc_version=version, nfc_tls=tls)
    vm.write(offset=1024, length=2048, kind="zero")
    client = vm.reader()
    ticket = client.ticket
    assert (client.version, client.socket.version()) == (version, f"TLSv{tls}")
    assert ("host" in ticket, ticket["service"]) == (
        (False, "nfc") if bare_host else (True, "vpxa-nfc")
    )
    assert (" " in ticket["sessionId"]) == (version == 2) == ("SHA256" not in client.greeting)
    for certificate in client.certificates:
        assert hashlib.sha1(certificate).digest().hex(":").upper() == ticket["sslThumbprint"]
    assert client.read_all(4 * MIB, encoding=3) == vm.content()
    assert {encoding for *_, encoding in client.seen} == {0, 3}
    assert client.seen != sorted(client.seen)
    vm.becomes(nfcBytes=4 * MIB, nfcConnections=1)
    client.end()
    vm.becomes(nfcConnections=0)


def test_a_ticket_of_vsphere_9_has_the_certificate(add, simulator):
    simulator.pose_as(version="9.0.0.0")
    client = add().connect().log_in()
    assert ssl.PEM_cert_to_DER_cert(client.ticket["sslCertificate"]) == client.certificates[1]


def test_a_ticket_serves_once_and_soon(add):
    vm = add()
    used = vm.connect().log_in().ticket
    vm.behave(ticket_seconds=-1)
    for ticket in (used, vm.ticket()):
        with pytest.raises(Refused, match="530"):
            vm.connect(ticket).log_in()


def test_reads_in_flight_are_all_answered_except_on_version_2(add):
    def four_reads(vm):
        client = vm.session().begin(256 * 1024, 4).open(vm.backing().fileName, flags=0x1E)
        vm.behave(hold_nfc_when_off=True)
        for offset in range(0, 4 * MIB, MIB):
            client.ask(offset, MIB)
        vm.becomes(nfcHeld=True)
        vm.behave(hold_nfc_when_off=False)
        return client.collect(0, 4 * MIB)

    assert four_reads(vm := add(running=False)) == vm.content()
    with pytest.raises(Refused):
        four_reads(add(running=False, nfc_version=2))


def test_only_this_vms_frozen_descriptors_open(add):
    vm, other = add(), add(running=False)
    frozen = vm.backing(vm.snapshot()).fileName
    for path in (other.backing().fileName, vm.backing().fileName, frozen[:-5] + "-flat.vmdk"):
        with pytest.raises(Refused):
            vm.session().begin().open(path)
    with pytest.raises(Refused):
        vm.session().begin().open(frozen, flags=0x1A)


@pytest.mark.parametrize("read", [(1, 512), (0, 100), (0, MIB + 512), (4 * MIB, 512), (0, 512, 2)])
def test_a_bad_read_is_refused(add, read):
    with pytest.raises(Refused):
        add(running=False).reader().read(*read)


def test_request_22_needs_version_9(add):
    assert add(nfc_version=9).session().begin().call(22, struct.pack("<I", 1))
    with pytest.raises(Closed, match="4"):
        add(nfc_version=5).session().begin().call(22, struct.pack("<I", 1))


def test_messages_that_share_a_record_hang(add):
    vm = add(running=False)
    client = vm.reader()
    client.socket.sendall(client.read_request(0, 512) + client.read_request(512, 512))
    assert is_silent(client)
    assert vm.vm()["nfcBytes"] == 0


def test_a_hosts_clients_share_its_buffers(add, simulator):
    vm = add()
    with pytest.raises(Refused):
        vm.session().begin(2 * MIB, 16)
    first = vm.session().begin(MIB, 30)
    with pytest.raises(Refused):
        add().session().begin(MIB, 30)
    add(host="esxi-2").session().begin(MIB, 30)
    first.call(3, bytes(4))
    vm.session().begin(MIB, 30)
    simulator.limit_nfc("esxi-1", 30 * MIB)
    with pytest.raises(Refused):
        vm.session().begin()


def test_the_allocation_map_is_exact_only_on_vmfs(add):
    vm = add(running=False)
    vm.write(offset=0, length=MIB // 2, kind="discard")
    vm.write(offset=3 * MIB, length=512, kind="zero")
    client = vm.reader()
    assert client.allocation(MIB // 2, 8) == [1, 4, 5, 6]
    assert client.allocation(MIB // 2, 2, start=3 * MIB) == [0]
    vm.behave(storage="NFS")
    assert client.allocation(MIB, 4) == [0, 1, 2, 3]
    with pytest.raises(Refused):
        client.allocation(MIB, 5)


def test_a_held_read_ends_when_it_is_freed_or_its_client_hangs_up(add):
    vm = add(running=False, hold_nfc_after=512)
    client = vm.reader()
    client.read(0, 512)
    client.ask(512, 512)
    vm.becomes(nfcHeld=True, nfcBytes=512)
    vm.behave(hold_nfc_after=None)
    assert client.collect(512, 512) == vm.content()[512:1024]
    vm.behave(hold_nfc_after=0)
    client.ask(0, 512)
    client.ask(512, 512)
    vm.becomes(nfcHeld=True)
    with pytest.raises(vim.fault.FileLocked):
        vm.finish(vm.api.PowerOnVM_Task())
    client.close()
    vm.becomes(nfcHeld=False, nfcConnections=0)
    vm.finish(vm.api.PowerOnVM_Task())


def test_each_fault_happens(add):
    vm = add(running=False, nfc_fault="corrupt")
    assert vm.reader().read(0, MIB) != vm.content()[:MIB]
    for behaviour in ({"nfc_fault": "silent"}, {"nfc_fault": None, "rate": 1}):
        vm.behave(**behaviour)
        (client := vm.reader()).ask(0, 512)
        assert is_silent(client)
    vm.cut_nfc()
    vm.becomes(nfcConnections=0)
    with pytest.raises(GONE):
        client.read(0, 512)
    vm.behave(nfc_fault="error")
    with pytest.raises(Refused):
        vm.reader().read(0, 512)
    vm.behave(nfc_fault="closed")
    with pytest.raises(ConnectionRefusedError):
        vm.connect()


def test_an_open_disk_outlives_the_login(add, simulator):
    vm = add(running=False)
    client = vm.reader()
    simulator.expire_logins()
    assert client.read(0, MIB) == vm.content()[:MIB]
    assert "NotAuthenticatedFault" in vm.soap("NfcGetVmFiles", "NfcService", "nfcService")
