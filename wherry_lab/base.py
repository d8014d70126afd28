"""Small things that the whole lab uses."""

import os
import random
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
Object = dict[str, Any]

LOOPBACK = "127.0.0.1"
LAB_IMAGE = "wherry:lab"
"""The image that stands for this source tree."""
CONVERSION_IMAGE = "wherry-conversion:lab"
"""It stands for this source tree too, with this machine's own Python and virt-v2v."""
PACKAGES_IMAGE = "guest-packages:lab"

# A port looks free until its server has started, to this lab and to any other that is starting.
# So each is reserved by a name in Linux's abstract namespace, for as long as this process lives.
_reservations: list[socket.socket] = []


class LabError(Exception):
    """Its message is the one line that the user sees."""


def free_port() -> int:
    # Below the kernel's ephemeral range, so no client takes it while its server restarts.
    while True:
        port = random.SystemRandom().randrange(10000, 32000)
        reservation = socket.socket(socket.AF_UNIX)
        with socket.socket() as probe:
            try:
                reservation.bind(f"\0wherry-lab-port-{port}")
                probe.bind((LOOPBACK, port))
            except OSError:
                reservation.close()
                continue
        _reservations.append(reservation)
        return port


def wait_for(check: Callable[[], T | None], what: str, seconds: float = 90) -> T:
    deadline, pause = time.monotonic() + seconds, 0.02
    while not (result := check()):
        if time.monotonic() > deadline:
            raise LabError(f"gave up after {seconds:.0f} s of waiting for {what}")
        time.sleep(pause)
        pause = min(0.2, pause * 1.5)
    return result


def cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "wherry"


def upstream_dir() -> Path | None:
    """The folder of real CRDs, schemas and samples, if there is one."""
    named = os.environ.get("WHERRY_UPSTREAM_DIR")
    return Path(named) if named else None


def dig(obj: Any, *path: str, default: Any = None) -> Any:
    for name in path:
        obj = obj.get(name) if isinstance(obj, dict) else None
    return default if obj is None else obj
