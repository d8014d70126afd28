"""What 1,000 machines cost Temporal while all of them wait for a clone."""

import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.meters import metered, temporal_calls
from benchmarks.scale import PRODUCTION, new_machine
from wherry_lab.base import dig
from wherry_lab.lab import Lab
from wherry_lab.parts.proxmox.part import PROXMOX_VM

_MACHINES = 1000
# Three of the longest pauses between heartbeats.
_SECONDS = 66


def main() -> None:
    with Lab.temporary("proxmox", settings=PRODUCTION) as lab:
        port = metered(lab)
        lab.proxmox.misbehave(hold=["qmclone"])
        left = {f"waiting-{number}" for number in range(_MACHINES)}
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda name: new_machine(lab, name), left))
        for obj in lab.api.follow(PROXMOX_VM):
            if "creating" in dig(obj, "status", "message", default=""):
                left.discard(obj["metadata"]["name"])
            if not left:
                break
        time.sleep(_SECONDS)
        before = temporal_calls(port)
        time.sleep(_SECONDS)
        calls = temporal_calls(port) - before
    print(f"{_MACHINES} waiting machines: {calls.total() / _SECONDS:.1f} calls a second")
    print(
        "  " + ", ".join(f"{name} {count / _SECONDS:.1f}" for name, count in calls.most_common(4))
    )
