"""A conversion changes the copy. Whatever happens to it, no VM starts on half of one."""

import pytest

from tests.support.guest import conversions, is_halfway, stand_in
from tests.support.marks import long_cases
from tests.support.waiting import eventually
from tests.support.warm import RARELY, start_warm
from wherry_lab.kinds import NETWORK_POLICY, NODE, POD, PVC, VM

slow = pytest.mark.slow
KVM = "devices.kubevirt.io/kvm"
NO_ROOM = {"reason": "GuestDiskFull", "message": "no room in /boot"}


def start_halfway(site, **spec):
    stand_in(site, holds=True)
    one = site.start(site.vm(disks=[{}, {}]), convertGuest={}, **spec)
    is_halfway(one)
    return one


def volume_states(one):
    return [disk.get("volumeState") for disk in one.status["diskImportStatus"]]


def test_the_vm_is_made_as_the_conversion_has_found_the_guest(site):
    one = start_halfway(site)
    assert (volume_states(one), one.made(VM)) == (["converting"] * 2, [])
    (pod,) = (pod for pod in one.made(POD) if "deletionTimestamp" not in pod["metadata"])
    assert (pod["spec"]["automountServiceAccountToken"], pod["spec"]["restartPolicy"]) == (
        False,
        "Never",
    )
    assert KVM not in pod["spec"]["containers"][0]["resources"]["limits"]
    (policy,) = (
        policy["spec"]
        for policy in one.made(NETWORK_POLICY)
        if policy["spec"]["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    )
    assert (policy.keys(), policy["policyTypes"]) == (
        {"podSelector", "policyTypes"},
        ["Ingress", "Egress"],
    )
    stand_in(site)
    status = one.succeeds()
    assert volume_states(one) == ["converted"] * 2
    assert status["conversion"]["changes"] == ["marked it"]
    devices = one.domain["devices"]
    assert [disk["disk"]["bus"] for disk in devices["disks"]] == ["virtio"] * 2
    assert [(nic["model"], nic["macAddress"]) for nic in devices["interfaces"]] == [
        ("virtio", *one.source["macs"])
    ]


@slow
def test_a_guest_without_virtio_gets_what_it_can_boot_from(site):
    caveat = {"reason": "VirtioDriverMissing", "message": "no viostor", "remedy": "supply it"}
    report = {"has_virtio_disk": False, "has_virtio_nic": False, "is_uefi": True}
    stand_in(site, report=report | {"guest_os": "Windows Server 2008 R2", "caveats": [caveat]})
    one = site.start(site.vm(), convertGuest={}, volumes=[{"volumeMode": "Filesystem"}])
    (finding,) = one.succeeds()["conversion"]["findings"]
    assert finding["message"] == one.warnings()["VirtioDriverMissing"] == "no viostor"
    assert one.domain["devices"]["disks"][0]["disk"]["bus"] == "sata"
    assert one.domain["devices"]["interfaces"][0]["model"] == "e1000"
    assert one.domain["firmware"]["bootloader"] == {"efi": {"secureBoot": False}}


@slow
def test_the_pod_outlives_a_worker_and_a_run(site, runs):
    one = start_halfway(site)
    site.lab.kill("worker")
    runs.terminate(one.workflow_id)
    eventually(lambda: runs.is_open(one.workflow_id))
    stand_in(site)
    one.succeeds()
    assert (conversions(site), one.source["downloads"]) == (1, [1, 1])


@slow
@pytest.mark.parametrize(
    ("end", "reader"),
    [("evicted", "NFC"), *long_cases(("killed", "ExportLease"), ("deleted", "NFC"))],
)
def test_after_a_lost_pod_the_volumes_are_repaired_and_converted_anew(site, end, reader):
    one = start_halfway(site, reader=reader)
    if end == "deleted":
        for pod in one.made(POD):
            site.api.delete(POD, site.namespace, pod["metadata"]["name"])
    else:
        site.lab.containers.kill(site.namespace, evict=end == "evicted")
    eventually(lambda: conversions(site) == 2)
    stand_in(site)
    one.succeeds()
    assert one.history().count("on") == 1


@slow
def test_a_copy_that_went_stale_after_its_conversion_is_made_anew(site):
    one = start_halfway(site)
    one.run_source_again()
    stand_in(site)
    one.succeeds()
    assert conversions(site) == 2


@slow
@pytest.mark.parametrize("end", ["refused", "cancelled", "timed out"])
def test_a_conversion_that_does_not_finish_leads_back_to_the_source(site, end):
    one = start_halfway(site, timeouts={"conversionSeconds": 8 if end == "timed out" else 600})
    if end == "refused":
        stand_in(site, refusal=NO_ROOM)
    elif end == "cancelled":
        one.edit(cancelled=True)
    one.fails({"refused": "GuestDiskFull", "cancelled": "Cancelled", "timed out": "TimedOut"}[end])
    one.assert_rolled_back()
    assert conversions(site) == 1


@slow
def test_the_last_copy_is_not_converted(site):
    stand_in(site)
    one = site.start(site.vm(hold=[0]), convertGuest={})
    one.is_held(0)
    site.lab.containers.misbehave(site.namespace, "never-detaches")
    site.lab.vsphere.behave(one.vm.name, hold=[])
    eventually(lambda: "to leave" in one.status["message"])
    site.lab.vsphere.remove_vm(one.vm.name)
    site.lab.containers.misbehave(site.namespace)
    one.fails("SourceVmNotFound")
    assert (conversions(site), len(one.made(PVC))) == (0, 1)


@slow
def test_an_image_that_cannot_be_pulled_costs_no_downtime(site):
    site.lab.containers.misbehave(site.namespace, "never-starts")
    one = site.start(site.vm(), convertGuest={}, timeouts={"transferPodSeconds": 2})
    assert "wherry-conversion:lab" in one.is_refused("TimedOut")["message"]
    one.assert_rolled_back()


@slow
def test_the_pod_asks_for_kvm_where_a_node_offers_it(site):
    def offer(count):
        status = {"capacity": {KVM: count}, "allocatable": {KVM: count}}
        site.api.patch(NODE, None, "kubevirt-1", {"status": status}, "status")

    offer("1k")
    try:
        one = start_halfway(site)
        container = one.made(POD)[0]["spec"]["containers"][0]
        stand_in(site)
        one.succeeds()
    finally:
        offer(None)
    assert (container["resources"]["limits"][KVM], container["args"][0]) == ("1", "--kvm")


def test_preflight_names_all_that_a_conversion_lacks(site):
    vm = site.vm(guest_os="Microsoft Windows Server 2019 (64-bit)")
    more = {"transfer": "Image", "overrides": {"diskBus": "scsi"}}
    one = site.start(vm, convertGuest={"luksSecret": "kyes"}, **more)
    status = one.is_refused("PreflightFailed")
    assert {one["reason"] for one in status["findings"]} == {
        *("ConflictingOptions", "SecretNotFound", "NoVirtioWin"),
        *("BitLocker", "FastStartup", "NoSourceAddresses", "DeviceDropped"),
    }
    for words in ("Windows gets SATA disks and e1000e NICs", "not for scsi", "transfer: Direct"):
        assert words in status["message"]


@pytest.mark.long
@slow
def test_a_rehearsal_converts_its_own_copy_and_times_that(site):
    stand_in(site, refusal=NO_ROOM)
    one = start_warm(site, warm=RARELY, convertGuest={}).is_verified()
    assert "ConversionNotRehearsed" in one.warnings()
    before, claims = one.warm["estimatedDowntimeSeconds"], one.claim_uids
    assert one.rehearses("a", "Failed")["message"] == NO_ROOM["message"]
    stand_in(site)
    seconds = one.rehearses("b")["conversion"]["seconds"]
    assert one.warm["estimatedConversionSeconds"] == seconds
    assert one.warm["estimatedDowntimeSeconds"] == before + seconds
    assert [claim["metadata"]["uid"] for claim in site.api.list(PVC, site.namespace)] == claims
    one.assert_source_never_stopped()
    one.approve().succeeds()


@pytest.mark.long
@slow
def test_a_rehearsal_that_still_converts_gives_way_to_the_cutover(site):
    stand_in(site, holds=True)
    one = start_warm(site, convertGuest={}, rehearsal={})
    is_halfway(one)
    eventually(lambda: one.approve().warm["rehearsal"]["phase"] == "Failed")
    stand_in(site)
    one.succeeds()


@slow
@pytest.mark.parametrize("end", ["killed", *long_cases("refused")])
def test_a_warm_copy_is_repaired_while_the_source_runs_again(site, end):
    stand_in(site, holds=True)
    one = start_warm(site, convertGuest={}).is_verified()
    claims = one.claim_uids
    is_halfway(one.approve())
    if end == "killed":
        site.lab.containers.kill(site.namespace)
    else:
        stand_in(site, refusal=NO_ROOM)
    one.goes_back()
    stand_in(site)
    one.approve().succeeds()
    assert (one.claim_uids, one.warm.get("repaired")) == (claims, None)
