"""The roster's ConfigMaps, on the real API server."""

import pytest

from wherry.kube.errors import Conflict
from wherry.plans.roster import Roster, RosterEntry
from wherry.plans.store import PlanStore
from wherry.resources.kind import ObjectRef
from wherry_lab.kinds import CONFIG_MAP, PLAN


@pytest.fixture
def plan(lab, namespace):
    """Cancelled, so that no worker writes a roster."""
    spec = {
        "sourceCluster": {"kind": "VmwareSource", "name": "none"},
        "waves": [{"name": "w", "patterns": ["*"]}],
        "cancelled": True,
    }
    metadata = {"namespace": namespace, "name": "large"}
    return ObjectRef.of(lab.api.create(PLAN, {"metadata": metadata, "spec": spec}))


def roster_of(count):
    entries = [RosterEntry(name=f"vm-{index}", wave="w") for index in range(count)]
    return Roster(selection="any", waves={"w": False}, entries=entries)


def stored(lab, plan):
    found = lab.api.list(CONFIG_MAP, plan.namespace, labelSelector="wherry.dev/plan")
    return {one["metadata"]["name"]: one["data"] for one in found}


async def test_beginning_a_vm_of_ten_thousand_rewrites_one_page(lab, kube, plan):
    writer, reader = PlanStore(kube, plan), PlanStore(kube, plan)
    await writer.save(roster := roster_of(10_000))
    assert await reader.roster() == roster
    before = stored(lab, plan)

    await writer.save(begun := roster.changing({("", "vm-5000"): {"begun": True}}))
    after = stored(lab, plan)
    assert (len(after), len(after.keys() - before.keys())) == (101, 1)
    with pytest.raises(Conflict):
        await reader.save(roster.changing({("", "vm-1"): {"begun": True}}))
    assert await reader.roster() == begun


async def test_a_roster_that_lacks_a_page_is_lost_as_a_whole(lab, kube, plan):
    await PlanStore(kube, plan).save(roster_of(101))
    page = next(name for name, data in stored(lab, plan).items() if "entries.json" in data)
    lab.api.delete(CONFIG_MAP, plan.namespace, page)
    store = PlanStore(kube, plan)
    assert await store.roster() == Roster()
    await store.save(roster_of(101))
    assert await PlanStore(kube, plan).roster() == roster_of(101)
