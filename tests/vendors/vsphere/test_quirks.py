"""Each way in which a real vSphere may behave, where nobody has confirmed which it is."""

import pytest

from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

ROUTES = pytest.mark.parametrize("faults_by", ["call", "lease"])


@ROUTES
def test_a_vm_that_grants_one_lease_is_exported_disk_by_disk(site, faults_by):
    # More disks are refused than a disk has attempts, so a refusal must count against none.
    imports = [
        site.start(
            site.vm(
                disks=[{}] * 5,
                leases=1,
                refusal=fault,
                faults_by=faults_by,
                host=site.namespace + fault,
            )
        )
        for fault in ("TaskInProgress", "InvalidState", "MethodDisabled", "FileLocked")
    ]
    for one in imports:
        one.succeeds()
        assert (one.source["downloads"], one.source["mostLeases"]) == ([1] * 5, 1)
        assert not any("retrying" in event["message"] for event in one.events())


@pytest.mark.long
def test_a_dead_workers_lease_does_not_keep_the_other_disks_out(site):
    vm = site.vm(disks=[{}] * 3, hold=[0, 1, 2], leases=1, refusal="MethodDisabled")
    one = site.start(vm)
    eventually(lambda: one.source["held"])
    site.lab.kill("worker")
    site.lab.vsphere.behave(vm.name, hold=[])
    one.succeeds()


@pytest.mark.parametrize(("source", "most"), [({}, 4), ({"maxLeasesPerVM": 1}, 1)])
def test_the_leases_on_one_vm_are_bounded(bare_site, source, most):
    site = bare_site.connect(**source)
    one = site.start(site.vm(disks=[{}] * 6, hold=list(range(6))))
    eventually(lambda: len(one.source["held"]) >= most)
    site.lab.vsphere.behave(one.vm.name, hold=[])
    one.succeeds()
    assert one.source["mostLeases"] == most


@pytest.mark.long
def test_a_vm_waits_for_its_hosts_streams_while_it_still_runs(bare_site):
    site = bare_site.connect(maxStreamsPerHost=3)
    first = site.start(site.vm(disks=[{}] * 2, hold=[0, 1], host=site.namespace))
    first.is_held(0, 1)
    large = site.start(site.vm(disks=[{}] * 5, host=site.namespace))
    large.says("4 VMs and 3 disks at once")
    # It would fit, but a stream of small VMs must not starve a large one.
    small = site.start(site.vm(host=site.namespace))
    small.says("4 VMs and 3 disks at once")
    assert large.history() == small.history() == ["on"]
    site.lab.vsphere.behave(first.vm.name, hold=[])
    large.succeeds()
    small.succeeds()
    assert large.source["mostLeasesOnHost"] == 3


@pytest.mark.parametrize("key_numbers", ["bus", "class"])
def test_each_disk_is_found_however_a_lease_numbers_mixed_controllers(site, key_numbers):
    # Counted by class, the key of the third disk is the address of the second.
    disks = [{"controller": "lsilogic", "bus": 0}, {"bus": 1}, {"bus": 2}]
    site.start(site.vm(disks=disks, key_numbers=key_numbers)).succeeds()


@ROUTES
def test_a_fault_that_cannot_heal_is_rolled_back_with_no_retry(site, faults_by):
    faults = ("FileNotFound", "CannotAccessFile", "MethodDisabled")
    imports = [site.start(site.vm(export_fault=fault, faults_by=faults_by)) for fault in faults]
    for one, fault in zip(imports, faults, strict=True):
        assert fault in one.fails("VsphereFault")["message"]
        one.assert_rolled_back()
        assert not any("retrying" in event["message"] for event in one.events())


def test_someone_elses_task_is_waited_out(site):
    one = site.start(site.vm(export_fault="TaskInProgress"))
    one.says("TaskInProgress; retrying")
    site.lab.vsphere.behave(one.vm.name, export_fault=None)
    one.succeeds()


@pytest.mark.long
def test_a_stream_may_be_silent_for_longer_than_any_other_answer(site):
    one = site.start(site.vm(silence=130))
    one.succeeds()
    assert one.source["downloads"] == [1]


def test_a_silent_stream_is_left_once_its_lease_has_ended(site):
    one = site.start(site.vm(silence=3600, lease_seconds=8))
    eventually(lambda: one.source["silent"])
    site.lab.vsphere.behave(one.vm.name, silence=0)
    site.lab.vsphere.expire_logins()
    one.succeeds()
    assert one.source["downloads"] == [2]


@pytest.mark.parametrize("version", ["8.0.3.0", "9.0.0.0"])
def test_a_host_is_trusted_as_its_lease_says_and_never_sees_the_cookie(site, version):
    site.lab.vsphere.pose_as(version=version)
    site.start(site.vm(names_host=True)).succeeds()
    assert site.lab.vsphere.logins()["cookiesAtHosts"] == 0


def test_a_bare_host_works_unless_its_licence_is_the_free_one(site):
    site.lab.vsphere.pose_as(bare_host=True, free=True)
    site.start(site.vm()).is_refused("FreeLicence")
    site.lab.vsphere.pose_as(bare_host=True)
    site.start(site.vm()).succeeds()


def test_purged_events_cost_no_second_copy(site):
    site.lab.harvester.hold(site.namespace)
    one = site.start(site.vm())
    one.reaches("diskImageSubmitted")
    site.lab.vsphere.purge_events(one.vm.name)
    site.lab.harvester.hold(site.namespace, False)
    one.succeeds()
    assert one.source["downloads"] == [1]


@pytest.mark.parametrize(
    "traits", [{"version": 11}, {"extra_config": {"acpi.smbiosVersion2.7": "FALSE"}}]
)
def test_an_older_smbios_shows_the_uuid_as_it_is_written(site, traits):
    uuid = "42010203-0405-0607-0809-0a0b0c0d0e0f"
    plan = site.start(site.vm(bios_uuid=uuid, **traits), dryRun=True).ends()["status"]["plan"]
    assert plan["virtualMachine"]["spec"]["template"]["spec"]["domain"]["firmware"]["uuid"] == uuid
