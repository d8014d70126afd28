"""Plans of 1,000 and 10,000 VMs, through selection, storage, status and every decision.

The worker, Temporal and the API server are real. No VM moves: once the plan's run has begun, the
starter is stopped, and each import is given the status that a real import has just had.
"""

import threading

from benchmarks.plan_costs import WAVE, Bench, Cost, bench
from wherry_lab.base import LabError, Object, wait_for
from wherry_lab.kinds import IMPORT, PLAN

_APPROVAL = {"spec": {"gate": {"approved": True}}}


def _real_statuses(on: Bench) -> dict[bool, Object]:
    """By whether the import is a dry run."""
    api, statuses = on.lab.api, {}
    vms = on.lab.vsphere.add_estate(1, plain=True, prefix="real-")
    on.create_plan("real", vms, gate={"requireApproval": True})
    for is_dry_run, phase in ((True, "AtGate"), (False, "Succeeded")):
        on.await_phase("real", phase)
        (one,) = api.list(IMPORT, "default")
        statuses[is_dry_run] = one["status"] | {"plan": one["status"].get("plan")}
        api.patch(PLAN, "default", "real", _APPROVAL)
    return statuses


def _answer_imports(on: Bench, statuses: dict[bool, Object], moved: list[str], count: int) -> None:
    answered = set()
    for obj in on.lab.api.follow(IMPORT):
        meta, is_dry_run = obj["metadata"], bool(obj["spec"].get("dryRun"))
        if meta["labels"]["wherry.dev/plan"] == "real" or (meta["uid"], is_dry_run) in answered:
            continue
        answered.add((meta["uid"], is_dry_run))
        moved += [obj["spec"]["virtualMachineName"]] * (not is_dry_run)
        status = statuses[is_dry_run] | {"observedGeneration": meta["generation"]}
        on.lab.api.patch(IMPORT, "default", meta["name"], {"status": status}, "status")
        if len(moved) == count:
            return


def measure(count: int) -> Cost:
    with bench() as on:
        api, statuses, moved = on.lab.api, _real_statuses(on), list[str]()
        vms = on.lab.vsphere.add_estate(count, plain=True)
        threading.Thread(
            target=_answer_imports, args=[on, statuses, moved, count], daemon=True
        ).start()

        def run() -> None:
            on.create_plan("estate", vms, concurrency=WAVE, gate={"requireApproval": True})
            wait_for(lambda: api.get(PLAN, "default", "estate").get("status"), "the plan's run")
            on.lab.process("starter").kill()
            on.await_phase("estate", "AtGate")
            api.patch(PLAN, "default", "estate", _APPROVAL)
            on.await_phase("estate", "Succeeded")

        cost = on.cost_of(count, run)
        if moved != vms:
            raise LabError("the plan did not begin each VM once, in order")
        return cost


def main() -> None:
    small, large = measure(1000), measure(10_000)
    print(f"10000 against 1000: {large.against(small)}")
