"""Moves that nobody interrupts, asked for by either kind."""

from contextlib import closing

import pytest

from tests.support.files import EXAMPLES
from tests.support.migrations import UNMIGRATABLE, Pool
from tests.support.needs import need_program
from tests.support.objects import holds
from tests.support.waiting import eventually, soon
from wherry.contracts.migrations import MIGRATE_VM, MigrationResult
from wherry_lab.api import ApiError
from wherry_lab.base import dig
from wherry_lab.parts.virtink.kinds import VIRTINK_VM, VMM


def test_the_example_moves_the_labs_vm(lab):
    file = str(EXAMPLES / "virtink-migration.yaml")
    before = lab.api.get(VIRTINK_VM, "default", "counter")["status"]["nodeName"]
    lab.kubectl("apply", "-f", file)
    eventually(
        lambda: dig(lab.api.get(VMM, "default", "counter"), "status", "phase") == "Succeeded"
    )
    status = lab.api.get(VMM, "default", "counter")["status"]
    lab.kubectl("delete", "-f", file)

    assert status["sourceNodeName"] == before != status["targetNodeName"]
    assert lab.virtink.guest("default", "counter")["nodes"] == [status["targetNodeName"]]


@pytest.mark.slow
def test_a_real_guest_counts_on_through_a_broken_transfer_and_two_moves(lab, namespace):
    need_program("qemu-system-x86_64")

    def counts_on():
        before = lab.virtink.serial(namespace, "vm").count("\n")
        return eventually(lambda: lab.virtink.serial(namespace, "vm").count("\n") > before + 2)

    with closing(Pool(lab, namespace, real=True)) as pool:
        pool.add_vms("vm")
        counts_on()
        lab.virtink.fail(namespace, "vm", "send")
        assert pool.migrate("vm").ends("Succeeded")["attempts"] == 2
        counts_on()
        target = pool.vmm("vm").ends("Succeeded")["targetNodeName"]
        assert pool.at_rest("vm") == target
        counts_on()
        numbers = [int(line) for line in lab.virtink.serial(namespace, "vm").split("\n")[:-1]]
        assert numbers == list(range(1, len(numbers) + 1))


def test_virtinks_kind_mirrors_the_lock_and_has_no_finalizer(pool):
    pool.add_vms("vm")
    pool.hold("Running")
    request = pool.vmm("vm")
    status = request.reaches("Running")
    lock = pool.lock("vm")

    assert lock["uid"] == request.uid
    assert status == {
        "phase": "Running",
        "sourceNodeName": pool.nodes[0],
        "targetNodeName": lock["targetNodeName"],
    }
    assert "finalizers" not in request.obj["metadata"]
    pool.hold(None)
    request.ends("Succeeded")
    assert pool.at_rest("vm") == lock["targetNodeName"]


def test_the_same_vm_moves_twice(pool):
    pool.add_vms("vm")
    first = pool.vmm("vm").ends("Succeeded")
    request = pool.migrate("vm")
    second = request.ends("Succeeded")

    assert first["targetNodeName"] == second["sourceNodeName"] != second["targetNodeName"]
    assert (second["backend"], second["reason"]) == ("Virtink", "Migrated")
    assert holds(request.obj, "Ready")
    assert pool.at_rest("vm") == second["targetNodeName"]
    assert pool.guest("vm")["sends"] == 2


def test_of_migrations_that_race_one_wins_and_the_rest_are_told_why(pool):
    pool.add_vms("vm")
    pool.hold("Scheduled")
    racers = [pool.vmm("vm"), pool.migrate("vm"), pool.vmm("vm")]
    holder = eventually(lambda: pool.lock("vm"))["uid"]
    for loser in (one for one in racers if one.uid != holder):
        loser.ends("Failed")
        assert holder in loser.reports("VMBusy")
    pool.hold(None)

    next(one for one in racers if one.uid == holder).ends("Succeeded")
    assert pool.has_moved("vm")
    assert pool.guest("vm")["sends"] == 1


def test_each_refusal_has_a_reason_and_touches_nothing(pool):
    pool.add_vms("vm")
    pool.add_vms("pinned", **UNMIGRATABLE)
    pool.add_vms("off")
    pool.api.patch(VIRTINK_VM, pool.namespace, "off", {"spec": {"runPolicy": "Halted"}})
    eventually(lambda: pool.vm("off")["status"] == {"phase": "Succeeded"})
    refused = {
        "VMNotFound": pool.migrate("nobody"),
        "NotMigratable": pool.migrate("pinned"),
        "VMNotRunning": pool.migrate("off"),
        "TargetNotSupported": pool.migrate("vm", targetNode=pool.nodes[1]),
    }

    for reason, request in refused.items():
        assert request.ends("Failed")["reason"] == reason
        assert holds(request.obj, "Stalled")
    assert "container image" in refused["NotMigratable"].status["message"]
    assert not pool.has_moved("vm") and not pool.has_moved("pinned")
    with pytest.raises(ApiError, match="container image"):
        pool.vmm("pinned")


def test_a_claim_that_only_one_node_can_mount_is_named(pool):
    pool.add_claim("root", "ReadWriteOnce")
    pool.add_vms("vm", volumes=[{"name": "root", "dataVolume": {"volumeName": "root"}}])
    assert "claim root is not ReadWriteMany" in pool.migrate("vm").ends("Failed")["message"]
    assert not pool.has_moved("vm")


def test_a_target_that_is_placed_but_cannot_start_is_explained(pool):
    pool.add_vms("vm")
    for node in pool.nodes[1:]:
        pool.lab.kubelet.misbehave(node, "attach")
    (request := pool.migrate("vm")).says("Multi-Attach error")
    request.cancel()
    request.ends("Cancelled")
    assert not pool.has_moved("vm")


def test_an_unschedulable_target_is_explained_and_given_up(pool):
    pool.add_vms("ours", "theirs")
    pool.cordon(*pool.nodes[1:])
    theirs = pool.vmm("theirs", annotations={"wherry.dev/timeout-seconds": "2"})
    ours = pool.migrate("ours")

    ours.says("were unschedulable")
    ours.cancel()
    ours.ends("Cancelled")
    theirs.ends("Failed")
    assert "gave up after 2 s" in theirs.reports("TimedOut")
    assert not pool.has_moved("ours") and not pool.has_moved("theirs")


@pytest.mark.slow
def test_retries_are_bounded_and_virtinks_kind_has_none(pool):
    pool.add_vms("once", "always", "theirs")
    pool.lab.virtink.fail(pool.namespace, "once", "target")
    pool.lab.virtink.fail(pool.namespace, "always", "target", "send", "send")
    pool.lab.virtink.fail(pool.namespace, "theirs", "target")
    once, always = pool.migrate("once", retries=1), pool.migrate("always", retries=1)
    theirs = pool.vmm("theirs")

    assert once.ends("Succeeded")["attempts"] == 2
    status = always.ends("Failed")
    assert (status["attempts"], status["reason"]) == (2, "TransferFailed")
    assert "connection reset" in status["message"]
    theirs.ends("Failed")
    assert theirs.reports("TargetFailed")
    assert [pool.has_moved(name) for name in ("once", "always", "theirs")] == [True, False, False]


async def test_a_program_migrates_with_no_custom_resource(pool, temporal):
    pool.add_vms("vm")
    result = await temporal.execute_workflow(
        MIGRATE_VM.name,
        {"namespace": pool.namespace, "spec": {"vmName": "vm"}},
        id=f"migrate/{pool.namespace}",
        task_queue="wherry",
        result_type=MigrationResult,
    )

    assert (result.outcome, result.source_node) == ("Migrated", pool.nodes[0])
    assert await soon(lambda: pool.at_rest("vm")) == result.target_node
