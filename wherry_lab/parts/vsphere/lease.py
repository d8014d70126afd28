"""Export leases, and the streams that they allow."""

import hashlib
import secrets
import time
from collections.abc import Iterator
from typing import Any

from pyVmomi import vim

from wherry_lab.base import LOOPBACK
from wherry_lab.images import GRAIN, vmdk_stream
from wherry_lab.parts.vsphere.behaviour import Streams
from wherry_lab.parts.vsphere.content import Content
from wherry_lab.parts.vsphere.devices import Disk
from wherry_lab.parts.vsphere.inventory import EsxiHost
from wherry_lab.parts.vsphere.layers import Layer
from wherry_lab.parts.vsphere.soap import Managed
from wherry_lab.web import HangUp

_INITIALISE_SECONDS = 0.05
_CHUNK = 256 * 1024


class Lease(Managed):
    vim_type, prefix = vim.HttpNfcLease, "lease"

    def __init__(
        self,
        vm: Managed,
        host: EsxiHost,
        layers: dict[Disk, Layer],
        streams: Streams,
        login: Any,
        fault: Any,
        of_snapshot: bool,
    ) -> None:
        super().__init__(vm.objects, f"lease-{secrets.token_hex(12)}")
        self._vm, self._host, self._disks, self._streams = vm, host, list(layers), streams
        self._layers = list(layers.values())
        self._contents = [layer.content() for layer in self._layers]
        self.streaming: list[Layer] = []
        self.login, self.of_snapshot = login, of_snapshot
        self._born = self._renewed = time.monotonic()
        self._ended: str | None = None
        self._fault = fault
        self._algorithms: dict[str, str] = {}
        self._manifest: list[Any] = []

    @property
    def state(self) -> str:
        now = time.monotonic()
        expired = now - self._renewed > self._streams.lease_seconds
        if not self._ended and (expired or not self.login.valid):
            self._ended = "error"
        begun = "error" if self._fault else "ready"
        return self._ended or (begun if now - self._born > _INITIALISE_SECONDS else "initializing")

    @property
    def is_open(self) -> bool:
        return not self._fault and self.state in ("initializing", "ready")

    @property
    def error(self) -> Any:
        fault = self._fault or vim.fault.Timedout(msg="The lease ended")
        return fault if self.state == "error" else None

    @property
    def info(self) -> Any:
        if self.state != "ready":
            return None
        named = self._streams.names_host
        base = f"https://{f'{LOOPBACK}:{self._host.port}' if named else '*'}/nfc/{self.moid}"

        def url(key: str, name: str, **more: Any) -> Any:
            trust = {"sslThumbprint": self._host.thumbprint if named else ""}
            if named and self.login.version.startswith("9"):
                trust = {"sslThumbprint": "", "sslCertificate": self._host.certificate}
            return vim.HttpNfcLease.DeviceUrl(
                key=key, importKey=key, url=f"{base}/{name}", **trust, **more
            )

        # The order of a lease says nothing about the order of the disks.
        urls = [url(self._key(i), f"disk-{i}.vmdk", disk=True) for i in range(len(self._disks))]
        nvram = url(f"/{self._vm.moid}/nvram", "vm.nvram", disk=False, fileSize=8684)
        return vim.HttpNfcLease.Info(
            lease=self.ref,
            entity=self._vm.ref,
            deviceUrl=[nvram, *reversed(urls)],
            totalDiskCapacityInKB=sum(content.capacity for content in self._contents) // 1024,
            leaseTimeout=self._streams.lease_seconds,
        )

    def HttpNfcLeaseProgress(self, _: object, percent: int) -> None:
        self._require_ready()
        self._renewed = time.monotonic()

    def HttpNfcLeaseSetManifestChecksumType(self, _: object, types: list[Any]) -> None:
        self._algorithms |= {pair.key: pair.value for pair in types}

    def HttpNfcLeaseGetManifest(self, _: object) -> list[Any]:
        self._require_ready()
        return self._manifest

    def HttpNfcLeaseComplete(self, _: object) -> None:
        self._require_ready()
        self._ended = "done"

    def HttpNfcLeaseAbort(self, _: object, fault: object) -> None:
        if not self.is_open:
            raise vim.fault.InvalidState(msg="The lease has ended")
        self._ended = "error"

    def break_off(self) -> None:
        """Its VM is gone, and with it the files that it streams."""
        self._ended = self._ended or "error"

    def stream(self, index: int) -> Iterator[bytes]:
        self._streams.downloads[index] += 1
        self.streaming.append(self._layers[index])
        try:
            yield from self._stream(index)
        finally:
            self.streaming.remove(self._layers[index])

    def _stream(self, index: int) -> Iterator[bytes]:
        streams, content = self._streams, self._contents[index]
        algorithm = self._algorithms.get(self._key(index), "sha1")
        digest, sent, started = hashlib.new(algorithm), 0, time.monotonic()
        as_given = content.image.is_vmdk and content.is_image
        for chunk in _file(content) if as_given else _encoded(content):
            if chunk is None:
                self._halfway(index)
                continue
            if self.state != "ready":
                raise HangUp
            digest.update(chunk)
            # In the header's padding, where the format has no check of its own.
            flip = not sent and _spend(streams.flip, index)
            sent += len(chunk)
            if streams.rate:
                time.sleep(max(0, started + sent / streams.rate - time.monotonic()))
            yield chunk[:500] + bytes([chunk[500] ^ 1]) + chunk[501:] if flip else chunk
        self._manifest.append(
            vim.HttpNfcLease.ManifestEntry(
                key=self._key(index),
                sha1=digest.hexdigest() if algorithm == "sha1" else "",
                checksum=digest.hexdigest(),
                checksumType=algorithm,
                size=sent,
                disk=True,
                capacity=self._contents[index].capacity,
            )
        )

    def _halfway(self, index: int) -> None:
        while index in self._streams.hold and self.state == "ready":
            self._streams.held.add(index)
            time.sleep(0.02)
        self._streams.held.discard(index)
        if silence := self._streams.silence:
            self._streams.silent += 1
            time.sleep(silence)
        if _spend(self._streams.cut, index):
            raise HangUp

    def _key(self, index: int) -> str:
        disk = self._disks[index]
        number = disk.bus
        if self._streams.key_numbers == "class":
            buses = {one.bus for one in self._disks if one.controller == disk.controller}
            number = sorted(buses).index(disk.bus)
        return f"/{self._vm.moid}/{disk.controller_class}{number}:{disk.unit}"

    def _require_ready(self) -> None:
        if self.state != "ready":
            raise vim.fault.InvalidState(msg=f"The lease is {self.state}")


def _file(content: Content) -> Iterator[bytes | None]:
    """The caller's own VMDK, with None at the point halfway."""
    path = content.image.path
    half = path.stat().st_size // 2
    with path.open("rb") as file:
        while chunk := file.read(min(_CHUNK, half - file.tell())):
            yield chunk
        yield None
        while chunk := file.read(_CHUNK):
            yield chunk


def _encoded(content: Content) -> Iterator[bytes | None]:
    """Made as it is read. None comes after half of the grains, or else after the last of them."""
    half, begun = sum(end - start for start, end in content.allocated()) // 2, 0

    def grains() -> Iterator[tuple[int, bytes]]:
        nonlocal begun
        for grain in content.grains():
            begun += GRAIN
            yield grain
        begun = half + 1

    stream = vmdk_stream(content.capacity, grains())
    for chunk in stream:
        if begun > half:
            yield None
            yield chunk
            yield from stream
        else:
            yield chunk


def _spend(faults: list[int], index: int) -> bool:
    if found := index in faults:
        faults.remove(index)
    return found
