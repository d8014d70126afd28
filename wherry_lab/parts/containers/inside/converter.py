"""Stands in for the conversion pod's program, where a real conversion would take minutes.

It adds 1 to two bytes of each disk, one after the other. So a volume shows whether it was converted
by half, or twice. WHERRY_LAB_POD names the pod's folder, whose `volumes.json` says how to behave.
"""

import argparse
import json
import os
import shutil
import sys
import time
from pathlib import Path
from typing import Any


def marked_offsets(size: int) -> tuple[int, int]:
    return 1024, size - 1


def _config() -> Any:
    return json.loads((Path(os.environ["WHERRY_LAB_POD"]) / "volumes.json").read_text())


def _say(**line: object) -> None:
    print(json.dumps(line), flush=True)


def _mark(disks: list[Path], which: int) -> None:
    for disk in disks:
        with disk.open("r+b", buffering=0) as file:
            file.seek(offset := marked_offsets(disk.stat().st_size)[which])
            old = file.read(1)[0]
            file.seek(offset)
            file.write(bytes([(old + 1) % 256]))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--request", type=Path)
    parser.add_argument("--copy-from", type=Path, action="append", default=[])
    parser.add_argument("disks", nargs="*", type=Path)
    given, _ = parser.parse_known_args()
    request, behaviour = json.loads(given.request.read_text()), _config()["converter"]
    for original, disk in zip(given.copy_from, given.disks, strict=False):
        shutil.copyfile(original, disk)
    report = {"guest_os": "Lab OS", "is_uefi": request["is_uefi"], "changes": ["marked it"]}
    report |= behaviour.get("report", {})
    if given.disks and report["changes"]:
        _mark(given.disks, 0)
        _say(progress="halfway")
        print("libguestfs: warning: a line that is no answer", file=sys.stderr)
        while (behaviour := _config()["converter"]).get("holds"):
            time.sleep(0.05)
        if refusal := behaviour.get("refusal"):
            _say(refusal=refusal)
            sys.exit(1)
        _mark(given.disks, 1)
    _say(report=report)


if __name__ == "__main__":
    main()
