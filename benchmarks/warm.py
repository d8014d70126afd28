"""A warm import's downtime at two sizes, beside a cold import's. Needs 35 GB of room."""

import os
import random
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.meters import peak_memory, processor_seconds
from benchmarks.scale import PRODUCTION
from tests.support import waiting
from tests.support.imports import Import, Site, SourceVm
from tests.support.warm import RARELY, WarmImport, start_warm
from wherry.util.units import GIB, MIB
from wherry_lab.kinds import NAMESPACE, PVC, VM
from wherry_lab.lab import Lab

_RATE, _WRITES = 100e6, 5


class Figures(NamedTuple):
    downtime: float
    read_for_each_changed_byte: float
    worker_megabytes: float


def _disk(directory: Path, data: int) -> Path:
    """Its first half is noise, so that no byte is saved by leaving zeros out."""
    noise = random.Random(0).randbytes(16 * MIB)
    with (raw := directory / f"{data}.raw").open("wb") as file:
        for index in range(data // MIB):
            file.write(noise[index % (15 * MIB) :][:MIB])
        file.truncate(2 * data)
    os.sync()
    return raw


def _vm(site: Site, name: str, raw: Path, **traits: float) -> SourceVm:
    site.lab.vsphere.add_vm(name, disks=[{"file": raw}], **traits)
    return SourceVm(name, [raw])


def _downtime(one: Import) -> float:
    """Also compares the bytes, and frees the volume's room."""
    one.succeeds()
    when = {(who, what): at for who, what, _, at in one.lab.host.timeline(one.vm.name)}
    _discard(one)
    off = when[f"vsphere/{one.vm.name}", "shut down"]
    return when[f"kubevirt/{one.namespace}/{one.vm.name}", "on"] - off


def _discard(one: Import) -> None:
    for resource in (VM, PVC):
        for made in one.made(resource):
            one.api.delete(resource, one.namespace, made["metadata"]["name"])
    one.lab.vsphere.remove_vm(one.vm.name)


def _read_for_each_changed_byte(one: WarmImport) -> float:
    def at_rest() -> dict[str, int]:
        one.behave(writes=0)
        one.passes_again()
        source = one.source
        one.behave(writes=_WRITES)
        return source

    before = at_rest()
    one.passes_again(3)
    after = at_rest()
    read, changed = (after[name] - before[name] for name in ("nfcBytes", "changedBytes"))
    return read / changed


def _warm(site: Site, raw: Path, data: int) -> Figures:
    site.lab.kill("worker")
    vm = _vm(site, f"warm-{data // GIB}-gib", raw, rate=_RATE, writes=_WRITES)
    one = start_warm(site, vm, {"intervalSeconds": 5}).is_verified()
    ratio = _read_for_each_changed_byte(one)
    one.passes_again(1)
    estimate = one.warm["estimatedDowntimeSeconds"]
    downtime = _downtime(one.approve())
    figures = Figures(downtime, ratio, peak_memory(site.lab.process("worker").pid) / 1e6)
    shown = ", ".join(f"{name} {value:.2f}" for name, value in figures._asdict().items())
    print(f"warm, {data // GIB} GiB: {shown}, estimated downtime {estimate}", flush=True)
    return figures


def _first_copy(site: Site, raw: Path, data: int) -> None:
    one = start_warm(site, _vm(site, "unthrottled", raw), RARELY)

    def meters(share: float) -> list[float]:
        waiting.eventually(lambda: one.source["nfcBytes"] >= share * data, pause=0.25)
        pids = [site.lab.process("worker").pid, *site.lab.containers.pids(site.namespace)]
        return [one.source["nfcBytes"] / 1e6, time.monotonic(), *map(processor_seconds, pids)]

    early, late = meters(0.05), meters(0.95)
    read, seconds, worker, pod = (b - a for a, b in zip(early, late, strict=True))
    print(
        f"the first copy with no limit: {read / seconds:.0f} MB/s; for each core that it used, "
        f"the worker {read / worker:.0f} MB/s, the pod {read / pod:.0f} MB/s, "
        f"and both together {read / (worker + pod):.0f} MB/s",
        flush=True,
    )
    one.delete().is_gone()
    _discard(one)


def main() -> None:
    waiting.PATIENCE = 1800
    with Lab.temporary("warm", settings=PRODUCTION) as lab:
        lab.api.create(NAMESPACE, {"metadata": {"name": "bench"}})
        site = Site(lab, "bench", lab.directory).connect()
        small = _warm(site, _disk(lab.directory, GIB), GIB)
        large = _warm(site, raw := _disk(lab.directory, 10 * GIB), 10 * GIB)
        cold = _downtime(site.start(_vm(site, "cold", raw, rate=_RATE), reader="NFC"))
        print(
            f"cold, 10 GiB: downtime {cold:.2f}, {cold / large.downtime:.1f} times the warm one's"
        )
        ratios = (f"{n} {b / a:.2f}" for n, a, b in zip(Figures._fields, small, large, strict=True))
        print(f"10 GiB against 1: {', '.join(ratios)}", flush=True)
        _first_copy(site, raw, 10 * GIB)
