"""Makes the files beneath a container behave like a cluster's volumes. Python loads this first.

WHERRY_LAB_POD names the pod's folder. Its `volumes.json` has the faults, and the size of each
filesystem. Its `unflushed/` has what each write replaced, until that write is flushed.
"""

import ctypes
import errno
import itertools
import json
import os
import time
from pathlib import Path
from typing import Any

_POD = Path(os.environ["WHERRY_LAB_POD"])
_PAGE = 4096
_open, _pwrite, _fdatasync, _statvfs = os.open, os.pwrite, os.fdatasync, os.statvfs
_fallocate = ctypes.CDLL(None).fallocate
_paths: dict[int, str] = {}
_unflushed: dict[Path, int] = {}
_numbers = itertools.count()


def _config() -> Any:
    return json.loads((_POD / "volumes.json").read_text())


def _fail_if(fault: str, number: int) -> None:
    if fault in _config()["faults"]:
        raise OSError(number, os.strerror(number))


def _keep_old(descriptor: int, offset: int, length: int) -> Path:
    record = _POD / "unflushed" / f"{next(_numbers):012}"
    with Path(_paths[descriptor]).open("rb", buffering=0) as file:
        old = os.pread(file.fileno(), length, offset)
    record.write_bytes(f"{offset} {_paths[descriptor]}\n".encode() + old)
    return record


def open_(path: Any, flags: int, *more: Any, **options: Any) -> int:
    if is_volume := str(path).endswith((".raw", "disk.img")):
        _fail_if("no-access", errno.EACCES)
        if flags & os.O_DIRECT:
            _fail_if("no-direct-io", errno.EINVAL)
    descriptor = _open(path, flags, *more, **options)
    if is_volume:
        _paths[descriptor] = str(path)
    return descriptor


def pwrite(descriptor: int, data: Any, offset: int) -> int:
    _fail_if("full", errno.ENOSPC)
    record = _keep_old(descriptor, offset, len(data))
    written = _pwrite(descriptor, data, offset)
    if "corrupts" in _config()["faults"]:
        with Path(_paths[descriptor]).open("r+b", buffering=0) as file:
            _pwrite(file.fileno(), bytes([data[written // 2] ^ 1]), offset + written // 2)
    _unflushed[record] = descriptor
    return written


def fallocate(descriptor: int, mode: int, offset: Any, length: Any) -> int:
    faults = _config()["faults"]
    if "no-punch" in faults or "false-punch" in faults:
        return -("no-punch" in faults)
    record = _keep_old(descriptor, offset.value, min(length.value, _PAGE))
    failed = int(_fallocate(descriptor, mode, offset, length))
    _unflushed[record] = descriptor
    return failed


def fdatasync(descriptor: Any) -> None:
    covered = [record for record, owner in _unflushed.copy().items() if owner == descriptor]
    while "never-flushes" in _config()["faults"]:
        time.sleep(0.02)
    _fdatasync(descriptor)
    for record in covered:
        record.unlink(missing_ok=True)
        _unflushed.pop(record, None)


def statvfs(path: Any) -> os.statvfs_result:
    fields = list(real := _statvfs(path))
    used = sum(file.stat().st_blocks * 512 for file in Path(path).iterdir())
    fields[3] = fields[4] = max(0, _config()["filesystems"][str(path)] - used) // real.f_frsize
    return os.statvfs_result(fields)


os.open, os.pwrite, os.fdatasync, os.statvfs = open_, pwrite, fdatasync, statvfs  # type: ignore[assignment]
ctypes.CDLL.fallocate = staticmethod(fallocate)  # type: ignore[attr-defined]
