"""Plans that really move 100 and 1,000 small VMs, each in a lab of its own."""

from benchmarks.plan_costs import Cost, bench
from wherry_lab.base import LabError
from wherry_lab.kinds import VMI


def measure(count: int) -> Cost:
    with bench() as on:
        vms = on.lab.vsphere.add_estate(count, plain=True)

        def run() -> None:
            on.create_plan("estate", vms, concurrency=8)
            on.await_phase("estate", "Succeeded")

        cost = on.cost_of(count, run)
        running = {one["metadata"]["name"] for one in on.lab.api.list(VMI, "default")}
        off = {
            vm["name"]
            for vm in on.lab.state()["vsphere"]["vms"]
            if vm["powerState"] == "poweredOff"
        }
        if unmoved := set(vms) - (running & off):
            raise LabError(f"{len(unmoved)} VMs have not moved")
        return cost


def main() -> None:
    small, large = measure(100), measure(1000)
    print(f"1000 against 100: {large.against(small)}")
