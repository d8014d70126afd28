"""What each member of a VirtualMachineSet costs, and what idle objects of every kind cost."""

import asyncio
import time
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

from temporalio.client import Client

from benchmarks.meters import api_server_calls, metered, temporal_calls
from benchmarks.scale import PRODUCTION
from wherry_lab.lab import Lab
from wherry_lab.objects import holds
from wherry_lab.parts.proxmox.part import PROXMOX_SET

_EXAMPLES = Path(__file__).parents[1] / "examples"
_WARM_UP = 5


def _fill(lab: Lab, size: int) -> None:
    name = f"of-{size}"
    spec = {
        "replicas": size,
        "nodeName": "pve1",
        "connectionRef": {"name": "lab"},
        "template": {"name": "debian-13"},
    }
    lab.api.create(PROXMOX_SET, {"metadata": {"name": name}, "spec": spec})
    for obj in lab.api.follow(PROXMOX_SET):
        if obj["metadata"]["name"] == name and holds(obj, "Ready"):
            return


def _cost_of_a_member(lab: Lab, port: int, size: int) -> dict[str, float]:
    def meters() -> dict[str, float]:
        return {
            "ms": time.perf_counter() * 1000,
            "Temporal calls": temporal_calls(port).total(),
            "API server calls": api_server_calls(lab).total(),
            "Proxmox calls": sum(lab.proxmox.calls().values()),
        }

    before = meters()
    _fill(lab, size)
    cost = {unit: (value - before[unit]) / size for unit, value in meters().items()}
    guests = lab.state()["proxmox"]["guests"]
    running = Counter(guest["name"] for guest in guests if guest["status"] == "running")
    if any(running[f"of-{size}-{index}"] != 1 for index in range(size)):
        raise SystemExit(f"the set of {size} is Ready, but not each member has one running guest")
    figures = ", ".join(f"{value:.1f} {unit}" for unit, value in cost.items())
    print(f"each of {size} members: {figures}", flush=True)
    return cost


async def _runs_while_idle(lab: Lab, seconds: float) -> Counter[str]:
    client = await Client.connect(lab.env["TEMPORAL_ADDRESS"])
    # Until then a survey finds each status fresh, and writes to no member.
    await asyncio.sleep(seconds)
    since = datetime.now(UTC).isoformat()
    await asyncio.sleep(seconds)
    runs = client.list_workflows(f"StartTime > '{since}'")
    return Counter([run.workflow_type async for run in runs])


def main(small: int = 100, large: int = 1000, idle_seconds: float = 120) -> None:
    with Lab.temporary("proxmox", settings=PRODUCTION) as lab:
        port = metered(lab)
        _fill(lab, _WARM_UP)
        few, many = (_cost_of_a_member(lab, port, size) for size in (small, large))
        ratios = ", ".join(f"{many[unit] / few[unit]:.2f} in {unit}" for unit in few)
        print(f"a member of {large} against one of {small}: {ratios}", flush=True)

        files = [f"--filename={path}" for path in sorted(_EXAMPLES.glob("proxmox-*.yaml"))]
        lab.kubectl("apply", *files)
        lab.kubectl("wait", "--for=condition=Ready", "--timeout=120s", *files)
        runs = asyncio.run(_runs_while_idle(lab, idle_seconds))
    surveys = runs.pop("SurveyMachines", 0)
    print(
        f"idle for {idle_seconds} s: {surveys} survey runs, and {runs.total()} other runs {[*runs]}"
    )
