"""Emptying a node."""

import pytest

from tests.support.migrations import UNMIGRATABLE
from tests.support.objects import holds
from tests.support.runs import on_run
from tests.support.waiting import eventually
from wherry.contracts.base import workflow_id
from wherry.contracts.migrations import EVACUATE_NODE, EvacuationResult
from wherry_lab.base import dig


def states(status):
    return {vm["id"].rpartition("/")[2]: vm["state"] for vm in status["vms"]}


def in_phase(pool, names, phase):
    return [name for name in names if dig(pool.lock(name), "phase") == phase]


def test_what_can_move_moves_and_the_rest_is_named_and_left_running(pool):
    pool.add_vms("web", "broken")
    pool.add_vms("pinned", **UNMIGRATABLE)
    pool.add_vms("elsewhere", node=pool.nodes[1])
    pool.add_kubevirt_vms("db")
    pool.lab.virtink.fail(pool.namespace, "broken", "target")
    request = pool.evacuate(retries=0)
    status = request.ends("Incomplete")

    assert states(status) == {
        "web": "Moved",
        "db": "Moved",
        "pinned": "Unmigratable",
        "broken": "Failed",
    }
    assert "pinned (NotMigratable)" in status["message"]
    assert "broken (TargetFailed)" in status["message"]
    assert status["progress"] == "2/4"
    assert holds(request.obj, "Stalled") and pool.is_cordoned(pool.nodes[0])
    assert [pool.has_moved(name) for name in ("web", "pinned", "broken")] == [True, False, False]
    assert pool.kubevirt_node("db") != pool.nodes[0]
    assert pool.guest("elsewhere")["sends"] == 0


def test_a_cancel_starts_no_more_moves_and_lifts_the_cordon(pool):
    pool.add_vms("a", "b", "c")
    pool.hold("Running", "a")
    pool.hold("Scheduling", "b")
    request = pool.evacuate()
    eventually(lambda: in_phase(pool, "a", "Running") and in_phase(pool, "b", "Scheduling"))
    assert pool.evacuate().ends("Failed")["message"].endswith(request.name)
    assert pool.is_cordoned(pool.nodes[0])

    request.cancel()
    eventually(lambda: not pool.is_cordoned(pool.nodes[0]))
    pool.hold(None, "a")
    assert states(request.ends("Cancelled")) == {"a": "Moved", "b": "Cancelled", "c": "Cancelled"}
    assert [pool.has_moved(name) for name in "abc"] == [True, False, False]


def test_deleting_it_keeps_a_cordon_that_was_there_before(pool):
    pool.add_vms("vm")
    pool.cordon(pool.nodes[0])
    pool.hold("Scheduling")
    request = pool.evacuate()
    eventually(lambda: pool.lock("vm"))
    request.delete()

    request.is_gone()
    assert pool.is_cordoned(pool.nodes[0])
    assert not pool.has_moved("vm")


def test_a_missing_node_is_named(pool):
    assert pool.evacuate("nowhere").ends("Failed")["message"] == "there is no node nowhere"


async def test_a_program_evacuates_while_another_migration_has_the_vm(pool, temporal):
    pool.add_vms("vm")
    pool.hold("Running")
    pool.vmm("vm").reaches("Running")
    run = await temporal.start_workflow(
        EVACUATE_NODE.name,
        {"spec": {"nodeName": pool.nodes[0]}},
        id=pool.namespace,
        task_queue="wherry",
        result_type=EvacuationResult,
    )
    eventually(lambda: pool.is_cordoned(pool.nodes[0]))
    pool.hold(None)

    assert (await run.result()).outcome == "Evacuated"
    assert pool.has_moved("vm") and pool.guest("vm")["sends"] == 1


@pytest.mark.long
@pytest.mark.slow
def test_thirty_vms_leave_two_nodes_within_the_limits_through_a_kill(pool):
    on = {node: [f"vm-{node[-1]}{index}" for index in range(15)] for node in pool.nodes[:2]}
    names = [name for some in on.values() for name in some]
    for node, some in on.items():
        pool.add_vms(*some, node=node)
    pool.cordon(*on)
    pool.hold("Running")
    requests = [pool.evacuate(node, maxParallel=5, maxParallelPerNode=3) for node in on]
    eventually(lambda: len(in_phase(pool, names, "Running")) == 5)
    requests[0].terminate()
    pool.lab.kill("worker")
    pool.hold(None)

    for request in requests:
        assert request.ends("Succeeded")["progress"] == "15/15"
    peaks = pool.lab.virtink.peaks(pool.namespace)
    assert (peaks.pop("total"), max(peaks.values())) == (5, 3)
    for name in names:
        assert pool.at_rest(name) == pool.nodes[2]
        assert pool.guest(name)["sends"] == 1


@pytest.mark.slow
def test_a_cancel_reaches_the_moves_of_a_terminated_run(pool):
    pool.add_vms("a", "b", "c")
    pool.hold("Scheduling")
    request = pool.evacuate()
    eventually(lambda: len(in_phase(pool, "abc", "Scheduling")) == 2)
    request.terminate()
    request.cancel()

    assert set(states(request.ends("Cancelled")).values()) == {"Cancelled"}
    assert not pool.is_cordoned(pool.nodes[0])
    assert not any(pool.has_moved(name) for name in "abc")


def test_long_names_give_ids_that_a_sql_database_can_keep(pool):
    pool.add_vms("vm")
    status = pool.evacuate(name=pool.namespace + "x" * 240).ends("Succeeded")
    assert pool.has_moved("vm")
    history = on_run(pool.lab, status["workflowId"], lambda run: run.fetch_history())
    started = [
        one.start_child_workflow_execution_initiated_event_attributes for one in history.events
    ]
    (child,) = filter(None, (one.workflow_id for one in started))
    assert len(child) == len(status["workflowId"]) == 255


def test_a_long_id_that_the_first_release_gave_a_run_is_kept():
    metadata = {"name": "x" * 250, "uid": "1"}
    obj = {"apiVersion": "wherry.dev/v1alpha1", "kind": "NodeEvacuation", "metadata": metadata}
    released = f"evacuate/{'x' * 250}/1"
    assert workflow_id("evacuate", obj | {"status": {"workflowId": released}}) == released
