"""The ways to move disks from the simulated vSphere into volumes, which are files here.

Each runs in a process of its own, and prints its times, scratch bytes and extra memory.
"""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tests.support.transfer_pod import LocalPod
from wherry.contracts.sources import SourceAddress, SourceVm
from wherry.disks.writer import DiskWriter
from wherry.imports.source import SourceContext
from wherry.imports.spool import Spool
from wherry.kube.locks import LockOwner
from wherry.kube.secrets import Credentials
from wherry.net.download import fetch
from wherry.resources.imports import ImportSpec
from wherry.settings import Settings
from wherry.transfer.writer import VolumeEraser, VolumeWriter
from wherry.util.threads import in_thread
from wherry.util.units import MIB
from wherry.vendors.harvester import images
from wherry.vendors.kubevirt import cdi
from wherry.vendors.vsphere import inventory, lease
from wherry.vendors.vsphere.session import Session
from wherry.vendors.vsphere.source import VsphereSource
from worker.disk_server import serving_disks

_ZEROS = bytes(MIB)
_KEY = "0" * 16
_CHECKSUMS = {
    "harvester": images.CHECKSUM_ALGORITHM,
    "cdi": cdi.CHECKSUM_ALGORITHM,
}


class _NoNotes:
    async def read_notes(self) -> dict[str, str]:
        return {}

    async def write_note(self, name: str, value: str | None) -> None:
        """Nothing resumes a benchmark."""


def _fetch(url: str, volume: Path) -> None:
    """As little as a destination can do: it keeps zeros out, syncs, and takes no checksum."""
    parts, buffer, position = urlsplit(url), bytearray(MIB), 0
    with (
        socket.create_connection((parts.hostname, parts.port)) as connection,
        connection.makefile("rb") as answer,
        volume.open("wb", buffering=0) as file,
    ):
        connection.sendall(f"GET {parts.path} HTTP/1.0\r\n\r\n".encode())
        assert b" 200 " in answer.readline()
        while answer.readline().strip():
            pass
        while count := answer.readinto(buffer):
            if not _ZEROS.startswith(data := memoryview(buffer)[:count]):
                os.pwrite(file.fileno(), data, position)
            position += count
        file.truncate(position)
        os.fsync(file.fileno())


async def _direct(
    context: SourceContext, vm: SourceVm, spec: ImportSpec, spool: Spool, pod: LocalPod
) -> None:
    """The product's own adapter, writer and pod: lease, decode, verify, flush, read back."""
    client = pod.reconnecting()

    async def one(index: int) -> None:
        await in_thread(VolumeEraser(client, index).erase)
        scratch = spool.new_scratch_directory()
        writer = VolumeWriter(scratch, client, index, None, lambda _: None, 10)
        digest = await VsphereSource(context).export(vm, index, spec, writer, _NoNotes())
        assert digest, "the manifest was not checked"

    await asyncio.gather(*map(one, range(len(vm.disks))))


async def _image(
    context: SourceContext, vm: SourceVm, spec: ImportSpec, spool: Spool, algorithm: str
) -> tuple[list[str], float]:
    """The product's own adapter and spool: lease, decode, verify, fsync, checksum."""
    received = []

    async def one(index: int) -> str:
        slot, source = spool.slot(_KEY, "", index), VsphereSource(context)
        writer = DiskWriter(slot.directory)
        digest = await source.export(vm, index, spec, writer, _NoNotes())
        assert digest, "the manifest was not checked"
        received.append(time.perf_counter())
        checksum = await in_thread(lambda: writer.seal("qcow2", algorithm))
        return slot.url_path(slot.seal("qcow2", checksum, digest))

    return await asyncio.gather(*map(one, range(len(vm.disks)))), max(received)


def _upstream(
    session: Session, vm: SourceVm, spool: Spool, peak: list[int]
) -> tuple[list[str], float]:
    """One lease, each disk in turn, then qemu-img. No checksum and no fsync."""
    files, paths = [spool.root / f"{index}.vmdk" for index in range(len(vm.disks))], []
    found = inventory.find_vm(session, "DC0", "", vm.name)
    with lease.export_lease(session, found, DiskWriter(spool.root)) as held:
        for file, device in zip(files, [d for d in held.info.deviceUrl if d.disk], strict=True):
            with (
                fetch(session.dialer, device.url.replace("*", session.netloc)) as body,
                file.open("wb") as out,
            ):
                shutil.copyfileobj(body, out, MIB)
    received = time.perf_counter()
    for index, file in enumerate(files):
        slot = spool.slot(_KEY, "", index)
        slot.directory.mkdir()
        (slot.directory / "map").touch()
        subprocess.run(
            ["qemu-img", "convert", "-f", "vmdk", "-O", "raw", file, slot.directory / "data"],
            check=True,
        )
        peak.append(_stored(spool.root))
        file.unlink()
        paths.append(slot.url_path(slot.seal("raw", "", None)))
    return paths, received


def _stored(directory: Path) -> int:
    return sum(path.stat().st_blocks * 512 for path in directory.rglob("*"))


def _memory(field: str, pid: int | str = "self") -> int:
    # Not getrusage: its peak includes that of the process that started this one.
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


async def _measure(method: str, name: str, manifests: str, scratch: str) -> dict[str, Any]:
    secret, source = json.loads(manifests)
    settings, spool = Settings(allow_loopback_urls=True, disk_port=0), Spool(Path(scratch, "spool"))
    address = SourceAddress.of(source | {"kind": "VmwareSource"})
    context = SourceContext(address, Credentials("", secret["stringData"]), settings)
    spec = ImportSpec(
        source_cluster={"kind": "VmwareSource", "name": "lab"}, virtual_machine_name=name
    )
    adapter = VsphereSource(context)
    vm = await adapter.describe(spec)
    spool.reserve(_KEY, LockOwner(workflow_id="benchmark"), 0)
    volumes = [Path(scratch, f"{index}.img") for index in range(len(vm.disks))]
    # As thin devices. For a file, the pod would want room for the whole disk.
    described = [
        ("Block", disk.capacity, path) for disk, path in zip(vm.disks, volumes, strict=True)
    ]
    for _, capacity, path in described:
        path.touch()
        os.truncate(path, capacity)
    async with serving_disks(spool, settings) as base:
        with LocalPod(Path(scratch), *described) as pod:
            idle, peak, paths, started = _memory("VmRSS"), [], [], time.perf_counter()
            if method == "upstream":
                paths, received = await adapter._call(
                    lambda session: _upstream(session, vm, spool, peak)
                )
            elif method == "direct":
                await _direct(context, vm, spec, spool, pod)
                received = time.perf_counter()
            else:
                paths, received = await _image(context, vm, spec, spool, _CHECKSUMS[method])
            ready = time.perf_counter()
            urls = (base + path for path in paths)
            await asyncio.gather(*map(partial(asyncio.to_thread, _fetch), urls, volumes))
            served, pod_memory = time.perf_counter(), _memory("VmHWM", pod.process.pid)
    return {
        "seconds": served - started,
        "stages": [received - started, ready - received, served - ready],
        "scratch": max([*peak, _stored(spool.root)]),
        "memory": _memory("VmHWM") - idle,
        "pod memory": pod_memory,
        "volumes": list(map(str, volumes)),
    }


if __name__ == "__main__":
    print(json.dumps(asyncio.run(_measure(*sys.argv[1:]))))
