"""Cancels, deletions, crashes and kills, in every phase. Each test runs all phases at once."""

import os
import signal
from contextlib import contextmanager

import pytest

from tests.support.migrations import PHASES, TOO_LATE
from tests.support.objects import events
from tests.support.waiting import eventually, soon
from wherry.contracts.migrations import MIGRATE_VM
from wherry_lab.kinds import POD
from wherry_lab.parts.virtink.daemon import EXITING
from wherry_lab.parts.virtink.kinds import VIRTINK_VM


def parked(pool, *asks, phases=PHASES):
    """For each way to ask and each phase, a VM whose migration waits in that phase."""
    cases = [(f"{ask.__name__}-{phase.lower()}", phase, ask) for ask in asks for phase in phases]
    pool.add_vms(*(name for name, _, _ in cases))
    for name, phase, _ in cases:
        pool.hold(phase, name)
    started = [(name, phase, ask(name)) for name, phase, ask in cases]
    for _, phase, request in started:
        request.reaches(phase)
    return started


def let_go(pool, started):
    for name, _, _ in started:
        pool.hold(None, name)


def progress(request):
    return request.run(lambda run: run.query("progress"))


def recreate(pool, name):
    pool.api.delete(VIRTINK_VM, pool.namespace, name)
    eventually(lambda: pool.vm(name) is None)
    pool.add_vms(name)


def reasons(pool, name):
    return {event["reason"] for event in events(pool.lab, pool.namespace, name)}


@contextmanager
def stopped(lab, name):
    """SIGSTOP, which is much cheaper than a restart."""
    pid = lab.process(name).pid
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def arrived_unnoticed(pool, ask):
    """The guest runs on the target, and its source pod is not Succeeded yet."""
    pool.hold(EXITING)
    (request := ask("vm")).reaches("Running")
    eventually(lambda: pool.guest("vm")["nodes"] == [pool.lock("vm")["targetNodeName"]])
    return request


def fail_and_exit(pool):
    pool.lab.virtink.restart_daemon(pool.namespace, "vm")
    eventually(lambda: pool.lock("vm")["phase"] == "Failed")
    pool.hold(None)
    source = POD, pool.namespace, pool.vm("vm")["status"]["vmPodName"]
    eventually(lambda: pool.api.get(*source)["status"]["phase"] == "Succeeded")


def test_a_cancel_stops_a_move_only_while_that_is_safe(pool):
    started = parked(pool, pool.migrate)
    for _, _, request in started:
        request.cancel()
    for name, phase, request in started:
        if phase in TOO_LATE:
            request.reports("Stopping")
            assert pool.lock(name)["phase"] == phase
        else:
            assert request.ends("Cancelled")["message"].endswith(f"runs on {pool.nodes[0]}")
    let_go(pool, started)

    for name, phase, request in started:
        if phase in TOO_LATE:
            assert "too late" in request.ends("Succeeded")["message"]
        assert pool.has_moved(name) == (phase in TOO_LATE)
        assert pool.guest(name)["sends"] == (phase in TOO_LATE)


@pytest.mark.parametrize("ask", ["vmm", pytest.param("migrate", marks=pytest.mark.slow)])
def test_deleting_the_request_leaks_no_lock_and_loses_no_guest(pool, ask):
    started = parked(pool, getattr(pool, ask))
    for _, _, request in started:
        request.delete()
    for name, phase, request in started:
        if phase not in TOO_LATE:
            assert not pool.has_moved(name)
            continue
        eventually(lambda request=request: progress(request)["reason"] == "Stopping")
        assert pool.lock(name)["phase"] == phase
    let_go(pool, started)

    for name, phase, request in started:
        assert pool.has_moved(name) == (phase in TOO_LATE)
        request.is_gone()


def test_a_deadline_never_releases_a_guest_that_was_sent(pool):
    [(name, _, request)] = started = parked(pool, pool.migrate, phases=["Sent"])
    # The run that resumes this one reads the new deadline, which has passed.
    request.edit(timeoutSeconds=1)
    request.terminate()

    assert "Sent" in request.reports("Overdue")
    assert pool.lock(name)["phase"] == "Sent"
    let_go(pool, started)
    request.ends("Succeeded")
    assert pool.has_moved(name)


def test_a_vm_that_crashes_is_not_migrated_again(pool):
    started = parked(pool, pool.vmm, pool.migrate, phases=["Scheduling", "Running"])
    for name, _, _ in started:
        pool.lab.virtink.crash(pool.namespace, name)
    for _, _, request in started:
        request.ends("Failed")
        assert request.reports("VMStopped")
    let_go(pool, started)

    for name, _, _ in started:
        assert pool.at_rest(name, restarted=True) == pool.nodes[0]


def test_a_guest_that_arrived_just_before_the_daemon_reported_failure_is_kept(pool):
    pool.add_claim("data", "ReadWriteMany")
    data = {"name": "data", "persistentVolumeClaim": {"claimName": "data", "hotpluggable": True}}
    pool.add_vms("vm", volumes=[data])
    request = arrived_unnoticed(pool, pool.vmm)
    # No worker, so the source pod ends before the wait for that can, whatever the load.
    with stopped(pool.lab, "worker"):
        fail_and_exit(pool)

    request.ends("Succeeded")
    assert pool.has_moved("vm")
    assert "LeftMounted" in reasons(pool, "vm")


def test_a_transfer_that_a_daemons_restart_breaks_off_is_made_again(pool):
    [(name, _, request)] = started = parked(pool, pool.migrate, phases=["Running"])
    pool.lab.virtink.restart_daemon(pool.namespace, name)
    let_go(pool, started)

    assert request.ends("Succeeded")["attempts"] == 2
    assert pool.has_moved(name)


def test_the_lab_does_lose_a_guest_whose_lock_is_released_early(pool):
    [(name, _, request)] = parked(pool, pool.vmm, phases=["Sent"])
    pool.api.patch(VIRTINK_VM, pool.namespace, name, {"status": {"migration": None}}, "status")

    request.ends("Failed")
    assert pool.at_rest(name, restarted=True)


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["worker", "run"])
def test_a_move_outlives_its_worker_and_its_run_in_every_phase(pool, victim):
    started = parked(pool, pool.vmm, pool.migrate)
    if victim == "worker":
        pool.lab.kill("worker")
    else:
        for _, _, request in started:
            request.terminate()
    let_go(pool, started)

    for name, _, request in started:
        assert request.ends("Succeeded")["sourceNodeName"] == pool.nodes[0]
        assert pool.has_moved(name)
        assert pool.guest(name)["sends"] == 1


@pytest.mark.slow
def test_a_vm_replaced_while_no_run_was_open_is_left_alone(pool):
    crashed = parked(pool, pool.vmm, pool.migrate, phases=["Pending"])
    recreated = parked(pool, pool.vmm, pool.migrate, phases=["Running"])
    pool.lab.process("starter").kill()
    for _, _, request in crashed + recreated:
        request.terminate()
    for name, _, _ in crashed:
        pool.lab.virtink.crash(pool.namespace, name)
        pool.at_rest(name, restarted=True)
    for name, _, _ in recreated:
        recreate(pool, name)
    let_go(pool, crashed + recreated)
    pool.lab.start("starter")

    for name, phase, request in crashed + recreated:
        request.ends("Failed")
        assert pool.at_rest(name, restarted=phase == "Pending") == pool.nodes[0]


def test_a_vm_recreated_in_flight_is_left_alone(pool):
    [(name, _, request)] = parked(pool, pool.migrate, phases=["Running"])
    recreate(pool, name)

    assert request.ends("Failed")["reason"] == "VMDeleted"
    assert not pool.has_moved(name)


@pytest.mark.slow
def test_a_lock_whose_request_and_run_are_both_gone_is_swept(pool):
    started = parked(pool, pool.vmm)
    pool.lab.process("starter").kill()
    for _, _, request in started:
        request.terminate()
        request.delete()
    pool.lab.start("starter")
    for name, phase, _ in started:
        if phase in TOO_LATE:
            eventually(lambda name=name: "OrphanedMigration" in reasons(pool, name))
            assert pool.lock(name)["phase"] == phase
        else:
            assert not pool.has_moved(name)
    let_go(pool, started)

    for name, phase, _ in started:
        assert pool.has_moved(name) == (phase in TOO_LATE)


@pytest.mark.slow
async def test_the_lock_of_a_programs_terminated_run_is_swept(pool, temporal):
    pool.add_vms("vm")
    pool.hold("Scheduling")
    given = {"namespace": pool.namespace, "spec": {"vmName": "vm"}}
    run = await temporal.start_workflow(
        MIGRATE_VM.name, given, id=pool.namespace, task_queue="wherry"
    )
    await soon(lambda: pool.lock("vm"))
    await run.terminate()

    assert await soon(lambda: pool.at_rest("vm")) == pool.nodes[0]


def test_a_guest_that_arrives_after_a_terminated_run_wrote_failed_is_kept(pool):
    pool.add_vms("vm")
    request = arrived_unnoticed(pool, pool.migrate)
    # Killed, not stopped: the old run's step would otherwise complete the move.
    pool.lab.process("worker").kill()
    try:
        fail_and_exit(pool)
        # What the run writes just before it releases the lock.
        request.patch("status", status={"phase": "Failed"})
        request.terminate()
    finally:
        pool.lab.start("worker")

    eventually(lambda: not request.obj["metadata"].get("finalizers"))
    assert pool.lock("vm") is None
    request.ends("Succeeded")
    assert pool.has_moved("vm")
