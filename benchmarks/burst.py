"""What each import costs when 200 are applied at once, against when 20 are."""

import statistics
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from benchmarks.meters import api_server_calls, metered, temporal_calls
from benchmarks.scale import PRODUCTION
from wherry_lab.guest import MIB, make_disk
from wherry_lab.kinds import IMPORT, NAMESPACE, SECRET, VMWARE_SOURCE
from wherry_lab.lab import Lab
from wherry_lab.objects import holds


class Cost(NamedTuple):
    seconds: float
    temporal_calls: float
    api_server_calls: float
    p95_downtime: float


def _counters(lab: Lab, port: int) -> tuple[Counter[str], Counter[str]]:
    return temporal_calls(port), api_server_calls(lab)


def _burst(lab: Lab, port: int, tag: str, count: int) -> Cost:
    lab.api.create(NAMESPACE, {"metadata": {"name": tag}})
    for resource, manifest in zip((SECRET, VMWARE_SOURCE), lab.vsphere.manifests(tag), strict=True):
        lab.api.apply(resource, manifest)
    names, disk = [f"{tag}-{n}" for n in range(count)], make_disk(lab.directory / tag, MIB, 4096)
    for name in names:
        lab.vsphere.add_vm(name, disks=[{"file": disk}])

    def apply(name: str) -> None:
        spec = {
            "virtualMachineName": name,
            "sourceCluster": {"kind": "VmwareSource", "name": "lab"},
        }
        lab.api.create(IMPORT, {"metadata": {"namespace": tag, "name": name}, "spec": spec})

    before, started, left = _counters(lab, port), time.perf_counter(), set(names)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(apply, names))
    for obj in lab.api.follow(IMPORT):
        assert not holds(obj, "Stalled"), obj["status"]["message"]
        if holds(obj, "Ready") and not obj["metadata"].get("finalizers"):
            left.discard(obj["metadata"]["name"])
        if not left:
            break
    seconds = time.perf_counter() - started
    temporal, api = (new - old for new, old in zip(_counters(lab, port), before, strict=True))
    when = {(subject, what): moment for subject, what, _, moment in lab.host.timeline(tag)}
    stops = [when[f"vsphere/{name}", "asked to shut down"] for name in names]
    downtimes = [
        when[f"kubevirt/{tag}/{name}", "on"] - stop for name, stop in zip(names, stops, strict=True)
    ]
    p95 = statistics.quantiles(downtimes, n=20, method="inclusive")[-1]
    cost = Cost(seconds / count, temporal.total() / count, api.total() / count, p95)
    print(f"{count} imports: " + ", ".join(f"{k} {v:.2f}" for k, v in cost._asdict().items()))
    for calls in (temporal, api):
        print("  " + ", ".join(f"{k} {v / count:.1f}" for k, v in calls.most_common(6)), flush=True)
    return cost


def main() -> None:
    with Lab.temporary("import", settings=PRODUCTION) as lab:
        port = metered(lab)
        _burst(lab, port, "warm-up", 4)
        few, many = _burst(lab, port, "few", 20), _burst(lab, port, "many", 200)
    ratios = (f"{name} {b / a:.2f}" for name, a, b in zip(Cost._fields, few, many, strict=True))
    print(f"200 against 20: {', '.join(ratios)}")
