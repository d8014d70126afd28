"""Latency, and the cost of many Proxmox machines while they are made and while they idle."""

import asyncio
import statistics
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from benchmarks import noop
from benchmarks.meters import peak_memory
from wherry.temporal.converter import DATA_CONVERTER
from wherry_lab.base import wait_for
from wherry_lab.guest import MIB, make_disk
from wherry_lab.kinds import IMPORT
from wherry_lab.lab import Lab
from wherry_lab.parts.proxmox.part import PROXMOX_VM

_SAMPLES = 20
_IDLE_SECONDS = 60
# Production's, in place of the lab's shorter ones.
PRODUCTION = {
    "WHERRY_HEARTBEAT_SECONDS": "30",
    "WHERRY_LISTING_LAG_SECONDS": "15",
    "WHERRY_WAITING_HEARTBEAT_SECONDS": "22",
    "WHERRY_POLL_SECONDS": "2",
    "WHERRY_RESYNC_SECONDS": "30",
    "WHERRY_SWEEP_SECONDS": "300",
    "WHERRY_WORKER_LOST_SECONDS": "300",
}
_RUNS = "WorkflowType = 'ReconcileMachine'"


def new_machine(lab: Lab, name: str) -> str:
    spec = {
        "name": name,
        "nodeName": "pve1",
        "connectionRef": {"name": "lab"},
        "template": {"name": "debian-13"},
    }
    uid = lab.api.create(PROXMOX_VM, {"metadata": {"name": name}, "spec": spec})["metadata"]["uid"]
    return f"machine/{name}/{uid}"


async def _count(client: Client, query: str = "") -> int:
    return (await client.count_workflows(query)).count


async def _until_closed(client: Client, runs: list[str]) -> None:
    for run in runs:
        while True:
            try:
                await client.get_workflow_handle(run).result()
                break
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise
                await asyncio.sleep(0.05)


def _p95(samples: list[float]) -> str:
    return f"p95 {statistics.quantiles(samples, n=20, method='inclusive')[-1] * 1000:.0f} ms"


async def _start_latency(lab: Lab, client: Client) -> list[bool]:
    """Returns the shape of a machine's run: for each step, whether it was a local one."""
    samples = []
    for index in range(_SAMPLES):
        before = time.time()
        run = client.get_workflow_handle(new_machine(lab, f"single-{index}"))
        await _until_closed(client, [run.id])
        samples.append((await run.describe()).start_time.timestamp() - before)
    print(f"object created to workflow started: {_p95(samples)}")
    kinds = ("activity_task_scheduled_event_attributes", "marker_recorded_event_attributes")
    events = (await run.fetch_history()).events
    return [event.HasField(kinds[1]) for event in events if event.WhichOneof("attributes") in kinds]


async def _wake_latency(lab: Lab, client: Client) -> None:
    """From KubeVirt's marking a VM ready to the end of the step that waited for that."""
    disk, samples = make_disk(lab.directory / "small.raw", MIB, 4096), []
    for name in (f"wake-{index}" for index in range(_SAMPLES)):
        lab.vsphere.add_vm(name, disks=[{"file": disk}], running=False)
        lab.kubevirt.misbehave("default", "never-ready")
        spec = {
            "virtualMachineName": name,
            "sourceCluster": {"kind": "VmwareSource", "name": "lab"},
        }
        made = lab.api.create(
            IMPORT, {"metadata": {"namespace": "default", "name": name}, "spec": spec}
        )
        wait_for(lambda name=name: "Starting" in str(lab.api.get(IMPORT, "default", name)), name)
        before = time.time()
        lab.kubevirt.misbehave("default")
        run = client.get_workflow_handle(f"import/default/{name}/{made['metadata']['uid']}")
        await run.result()
        events = (await run.fetch_history()).events
        scheduled = [
            e.event_time.ToNanoseconds() / 1e9
            for e in events
            if e.HasField("activity_task_scheduled_event_attributes")
        ]
        samples.append(min(moment for moment in scheduled if moment > before) - before)
    print(f"watched change to next step: {_p95(samples)}")


async def _batch(lab: Lab, client: Client, count: int, shape: list[bool]) -> float:
    started = time.perf_counter()
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda index: new_machine(lab, f"of-{count}-{index}"), range(count)))
    await _until_closed(client, runs)
    each = (time.perf_counter() - started) / count
    floor = await noop.seconds_for(client, count, shape) / count
    names = Counter(guest["name"] for guest in lab.state()["proxmox"]["guests"])
    made = [copies for name, copies in names.items() if name.startswith(f"of-{count}-")]
    peak = peak_memory(lab.process("worker").pid)
    print(
        f"{count} machines: {each * 1000:.0f} ms each, {each / floor:.2f} times the no-op's "
        f"{floor * 1000:.0f} ms; {len(made)} made, {sum(made) - len(made)} duplicates; "
        f"worker's peak {peak / 1e6:.0f} MB",
        flush=True,
    )
    return each


async def _idle(lab: Lab, client: Client) -> None:
    # Until then a survey finds each status fresh, and has less to do than it will later.
    await asyncio.sleep(_IDLE_SECONDS)
    runs, calls = await _count(client), sum(lab.proxmox.calls().values())
    await asyncio.sleep(_IDLE_SECONDS)
    runs, calls = await _count(client) - runs, sum(lab.proxmox.calls().values()) - calls
    print(
        f"  idle for {_IDLE_SECONDS} s: {runs} workflow starts, {calls} Proxmox calls", flush=True
    )


async def _measure(lab: Lab) -> None:
    client = await Client.connect(lab.env["TEMPORAL_ADDRESS"], data_converter=DATA_CONVERTER)
    shape = await _start_latency(lab, client)
    print(f"a machine's run has {len(shape)} steps, {sum(shape)} of them local")
    await _wake_latency(lab, client)
    times = []
    for count in (100, 1000):
        times.append(await _batch(lab, client, count, shape))
        await _idle(lab, client)
    print(f"time per machine is {times[1] / times[0]:.2f} times as high at 1000 as at 100")
    lifecycles = f"{_RUNS} OR WorkflowType = 'ImportVirtualMachine'"
    before = await _count(client, lifecycles)
    lab.kill("starter")
    # The watcher's queue is first in, first out, so it has been through all the others by then.
    await _until_closed(client, [new_machine(lab, "last")])
    await asyncio.sleep(float(PRODUCTION["WHERRY_RESYNC_SECONDS"]))
    again = await _count(client, lifecycles) - before - 1
    print(f"a restarted starter began {again} of {before} finished lifecycles again")


def main() -> None:
    with Lab.temporary("import", "proxmox", settings=PRODUCTION) as lab:
        asyncio.run(_measure(lab))
