from contextlib import closing

from tests.crash.programs import Run, terminate
from tests.crash.scenarios import scenario
from tests.support.machines import ProxmoxMachine
from tests.support.migrations import Pool, Requests
from tests.support.waiting import eventually
from wherry.contracts.migrations import MIGRATE_VM
from wherry.resources.migrations import is_finished
from wherry_lab.base import dig
from wherry_lab.parts.virtink.kinds import EVACUATION, LIVE_MIGRATION, VMM


def pool_of(stage):
    return closing(Pool(stage.lab, stage.tag))


def ask(stage, requests, resource, **spec):
    return requests.request(resource, spec, name=stage.tag)


def succeeded(request, *, may_stop, stopped=("Cancelled",)):
    eventually(lambda: is_finished(request.obj))
    phase = request.status["phase"]
    assert phase == "Succeeded" or (may_stop and phase in stopped), request.status
    request.ends(phase)
    return phase == "Succeeded"


@scenario
def a_virtink_migration(stage):
    with pool_of(stage) as pool:
        pool.add_vms("vm")
        request = ask(stage, pool, VMM, vmName="vm")
        moved = succeeded(request, may_stop=stage.may_be_cancelled, stopped=("Failed",))
        assert pool.has_moved("vm") == moved
        assert pool.guest("vm")["sends"] == int(moved)


@scenario
def a_kubevirt_migration(stage):
    with pool_of(stage) as pool:
        pool.add_kubevirt_vms("vm")
        request = ask(stage, pool, LIVE_MIGRATION, vmName="vm", targetNode=pool.nodes[2])
        moved = succeeded(request, may_stop=stage.may_be_cancelled)
        assert pool.kubevirt_node("vm") == pool.nodes[2 if moved else 0]


@scenario
def a_proxmox_migration(stage):
    machine = ProxmoxMachine(stage.lab).ready()
    system = Requests(stage.lab, "wherry-system")
    request = ask(stage, system, LIVE_MIGRATION, vmName=machine.name, targetNode="pve3")
    moved = succeeded(request, may_stop=stage.may_be_cancelled)
    guest = machine.guest
    assert (guest["node"], guest["status"]) == ("pve3" if moved else "pve1", "running")
    assert guest["history"].count("migrate") == int(moved)
    assert "lock" not in guest["config"]
    machine.delete().is_gone()


@scenario
def a_lock_whose_run_is_gone(stage):
    with pool_of(stage) as pool:
        pool.add_vms("vm")
        pool.hold("Scheduling")
        run = Run(stage, MIGRATE_VM, {"namespace": stage.tag, "spec": {"vmName": "vm"}})
        eventually(lambda: pool.lock("vm") or run.is_over())
        terminate(stage.lab, run.id)
        assert not pool.has_moved("vm")


def evacuate(stage, pool):
    # The limit counts the moves of all evacuations, and other scenarios hold theirs.
    return ask(stage, pool, EVACUATION, nodeName=pool.nodes[0], maxParallel=50)


def judge_evacuation(stage, pool, request, names):
    # A move that is cancelled on its own leaves the evacuation incomplete.
    stopped = ("Cancelled", "Incomplete")
    emptied = succeeded(request, may_stop=stage.may_be_cancelled, stopped=stopped)
    status = request.status
    assert pool.is_cordoned(pool.nodes[0]) == (status["phase"] != "Cancelled")
    states = {vm["id"].rpartition("/")[2]: vm["state"] for vm in status.get("vms") or []}
    for name in names:
        moved = pool.has_moved(name)
        assert moved or not (emptied or states.get(name) == "Moved"), status
        assert pool.guest(name)["sends"] == int(moved)


@scenario
def an_evacuation(stage):
    with pool_of(stage) as pool:
        pool.add_vms("a", "b")
        judge_evacuation(stage, pool, evacuate(stage, pool), "ab")


@scenario
def an_evacuation_that_inherits_a_move(stage):
    with pool_of(stage) as pool:
        pool.add_vms("vm")
        pool.hold("Running")
        request = evacuate(stage, pool)
        eventually(lambda: dig(pool.lock("vm"), "phase") == "Running" or is_finished(request.obj))
        terminate(stage.lab, request.workflow_id)
        pool.hold(None)
        judge_evacuation(stage, pool, request, ["vm"])
