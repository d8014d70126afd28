"""What one plan costs for each of its VMs. The two benchmarks of plans share this."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from benchmarks.meters import ApiBytes, peak_memory, processor_seconds
from benchmarks.scale import PRODUCTION
from wherry_lab.base import LabError, Object
from wherry_lab.kinds import PLAN
from wherry_lab.lab import Lab

WAVE = 100


@dataclass(frozen=True)
class Cost:
    seconds: float
    worker_seconds: float
    api_bytes: float

    def against(self, smaller: "Cost") -> str:
        return (
            f"for each VM, {self.seconds / smaller.seconds:.2f} times the time, "
            f"{self.worker_seconds / smaller.worker_seconds:.2f} times the worker's processor time "
            f"and {self.api_bytes / smaller.api_bytes:.2f} times the API bytes"
        )


class Bench:
    def __init__(self, lab: Lab) -> None:
        self.lab, self._stalls = lab, lab.directory / "stalls"
        worker = lab.process("worker")
        command = [sys.executable, "-m", "benchmarks.timed_worker", str(self._stalls)]
        worker.define(command, worker.recipe[1])
        self._api = ApiBytes(lab)

    def create_plan(self, name: str, vms: list[str], **spec: object) -> None:
        """As `wherry plan from-csv` writes it: each VM is named, which makes the largest plan."""
        waves = [
            {"name": f"wave-{start // WAVE}", "vms": [{"name": vm} for vm in vms[start:][:WAVE]]}
            for start in range(0, len(vms), WAVE)
        ]
        mapping = [{"sourceNetwork": "VM Network", "destinationNetwork": "default/vlan1"}]
        spec |= {
            "sourceCluster": {"kind": "VmwareSource", "name": "lab"},
            "defaults": {"networkMapping": mapping},
            "waves": waves,
        }
        self.lab.api.create(
            PLAN, {"metadata": {"namespace": "default", "name": name}, "spec": spec}
        )

    def await_phase(self, name: str, *phases: str) -> Object:
        while True:
            status = self.lab.api.get(PLAN, "default", name).get("status", {})
            if status.get("phase") in phases:
                return status
            if any(
                c["type"] == "Stalled" and c["status"] == "True"
                for c in status.get("conditions", [])
            ):
                raise LabError(
                    f"the plan has stalled: {status['message']}: {status.get('problems')}"
                )
            time.sleep(1)

    def cost_of(self, count: int, run: Callable[[], object]) -> Cost:
        pid = self.lab.process("worker").pid
        self._stalls.write_text("")
        before = time.monotonic(), processor_seconds(pid), self._api.count
        run()
        after = time.monotonic(), processor_seconds(pid), self._api.count
        cost = Cost(*((end - start) / count for start, end in zip(before, after, strict=True)))
        stalls = [tuple(map(float, line.split())) for line in self._stalls.read_text().splitlines()]
        by_clock, by_work = map(max, zip((0, 0), *stalls, strict=True))
        print(
            f"{count} VMs: {cost.seconds * 1000:.0f} ms each, {cost.worker_seconds * 1000:.0f} ms "
            f"of the worker, and {cost.api_bytes / 1000:.0f} kB of API traffic\n"
            f"  the worker's peak: {peak_memory(pid) / 1e6:.0f} MB\n"
            f"  its loop's longest stall: {by_work * 1000:.0f} ms of its own work, "
            f"{by_clock * 1000:.0f} ms by the clock; "
            f"{sum(work > 0.1 for _, work in stalls)} had over 100 ms of its own work",
            flush=True,
        )
        return cost


@contextmanager
def bench() -> Iterator[Bench]:
    with Lab.temporary("import", settings=PRODUCTION) as lab:
        yield Bench(lab)
