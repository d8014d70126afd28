"""VirtualMachineSnapshotPolicies."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.crash.programs import with_temporal
from tests.support.kubemox import Policy, Snapshot
from tests.support.machines import ProxmoxMachine, remove, unique
from tests.support.waiting import eventually
from wherry.resources.proxmox_snapshots import is_taken


def labelled(lab, group, **labels):
    return ProxmoxMachine(lab, metadata={"labels": {"group": group, **labels}})


def test_a_policy_keeps_its_newest_snapshots_and_prunes_no_others(lab):
    group = unique("group")
    chosen, spared = labelled(lab, group), labelled(lab, group, tier="test")
    by_hand = Snapshot(chosen.ready(), snapshotName="by-hand", deletionPolicy="Delete").ready()
    but_not_tests = [{"key": "tier", "operator": "NotIn", "values": ["test"]}]
    selector = {"matchLabels": {"group": group}, "matchExpressions": but_not_tests}
    policy = Policy(lab, selector, keep=1).ready()
    spared.ready()

    policy.tick()
    (first,) = set(chosen.guest["snapshots"]) - {"by-hand"}
    assert policy.tick().items() >= {"taken": 1, "failed": 0, "pruned": 1}.items()
    eventually(lambda: len(policy.snapshots()) == 1)
    (second,) = set(chosen.guest["snapshots"]) - {"by-hand"}
    assert second > first and spared.guest["snapshots"] == {}

    remove(policy)
    assert not policy.is_scheduled()
    assert set(chosen.guest["snapshots"]) == {"by-hand", second} and by_hand.obj
    remove(chosen, spared)


@pytest.mark.slow
def test_a_machine_whose_snapshot_fails_loses_none_and_holds_up_no_other(lab):
    group = unique("group")
    broken, sound = (labelled(lab, group).ready() for _ in range(2))
    policy = Policy(lab, {"matchLabels": {"group": group}}, keep=2).ready()
    for _ in range(2):
        policy.tick()
    had = set(broken.guest["snapshots"])
    lab.proxmox.tamper(broken.guest["vmid"], config={"scsi5": "local:1"})
    for _ in range(2):
        assert policy.tick().items() >= {"taken": 1, "failed": 1}.items()
    assert "not available" in policy.reports("SnapshotFailed")
    eventually(lambda: len(policy.snapshots()) == 5)
    assert len(had) == 2 and set(broken.guest["snapshots"]) == had
    assert len(sound.guest["snapshots"]) == 2 and not had & set(sound.guest["snapshots"])
    remove(policy, broken, sound)


@pytest.mark.slow
def test_a_snapshot_that_someone_has_deleted_does_not_count_as_kept(lab):
    machine = labelled(lab, group := unique("group")).ready()
    policy = Policy(lab, {"matchLabels": {"group": group}}, keep=2).ready()
    policy.tick()
    first = machine.guest["snapshots"]
    policy.tick()
    lab.proxmox.tamper(machine.guest["vmid"], snapshots=first)
    policy.tick()
    eventually(lambda: len(policy.snapshots()) == 2)
    assert len(now := set(machine.guest["snapshots"])) == 2 and now > set(first)
    remove(policy, machine)


@pytest.mark.slow
def test_an_outage_before_pruning_costs_no_snapshot(lab):
    group = unique("group")
    machine, late = (labelled(lab, group).ready() for _ in range(2))
    policy = Policy(lab, {"matchLabels": {"group": group}}, keep=1).ready()
    policy.tick()
    lab.proxmox.tamper(machine.guest["vmid"], node="pve2")
    lab.proxmox.tamper(late.guest["vmid"], config={"lock": "backup"})
    with ThreadPoolExecutor() as pool:
        run = pool.submit(policy.tick)
        eventually(lambda: sum(map(is_taken, policy.snapshots())) == 3)
        lab.proxmox.misbehave(down_nodes=["pve2"])
        lab.proxmox.tamper(late.guest["vmid"], config={"lock": None})
        assert run.result().items() >= {"taken": 2, "pruned": 1}.items()
    assert machine.name in policy.reports("PruningPutOff")
    lab.proxmox.misbehave(down_nodes=[])
    eventually(lambda: len(policy.snapshots()) == 3)
    assert [len(one.guest["snapshots"]) for one in (machine, late)] == [2, 1]
    remove(policy, machine, late)


@pytest.mark.slow
def test_the_schedule_runs_by_itself_and_comes_back_if_temporal_loses_it(lab, namespace):
    machine = labelled(lab, group := unique("group")).ready()
    policy = Policy(lab, selector := {"matchLabels": {"group": group}}).ready()
    outsider = Policy(lab, selector, namespace=namespace).ready()
    assert outsider.tick()["taken"] == 0 and outsider.reports("NamespaceNotAllowed")
    assert machine.guest["snapshots"] == {}

    with_temporal(lab, lambda client: client.get_schedule_handle(policy.schedule_id).delete())
    eventually(policy.is_scheduled)
    policy.edit(snapshotSchedule="@every 2s")
    eventually(lambda: len(machine.guest["snapshots"]) >= 2)
    remove(policy, outsider, machine)


def test_a_bad_schedule_shows_in_status(lab):
    policy = Policy(lab, {"matchLabels": {"group": "none"}}, snapshotSchedule="61 * * * *")
    assert "snapshotSchedule" in policy.stalls("InvalidSpec")
    assert not policy.is_scheduled()
    assert policy.edit(snapshotSchedule="CRON_TZ=Europe/Berlin @daily").ready().is_scheduled()
    remove(policy)
