"""Downloading one disk under an export lease of its own. Blocking."""

import dataclasses
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from pyVmomi import vim, vmodl

from wherry.contracts.sources import SourceDisk
from wherry.disks.errors import BadDisk, BadTransfer
from wherry.disks.transfer import Digesting, Transfer
from wherry.disks.vmdk import decode_vmdk
from wherry.download import Dialer, fetch
from wherry.errors import Permanent, Transient, WherryError
from wherry.hypervisors.vsphere.session import Session, fault_text, translated
from wherry.units import MIB

_INITIALISE_SECONDS = 600


def export_disk(
    session: Session, vm: Any, disk: SourceDisk, transfer: Transfer, esxi_host: str | None
) -> str | None:
    """Returns the digest of the stream, if the lease's manifest gave one to check it against."""
    with export_lease(session, vm, transfer) as lease:
        offered = [url for url in lease.info.deviceUrl if url.disk]
        device = next((url for url in offered if url.key.rpartition("/")[2] == disk.id), None)
        if device is None:
            keys = ", ".join(url.key for url in offered)
            raise Permanent("DiskNotOffered", f"vSphere offers {keys}, but not {disk.id}")
        algorithm = _ask_for_sha256(lease, device.key)
        url, dialer = _route(session, device, esxi_host)
        with fetch(dialer, url, {"Cookie": session.cookie}) as response:
            transfer.on_stop(response.connection.interrupt)
            if response.status != 200:
                raise BadTransfer("StreamCut", f"the ESXi host answered {response.status}")
            stream = Digesting(response.read, algorithm)
            try:
                decode_vmdk(stream, transfer)
            except BadDisk as error:
                # The stream is made on the fly, so the next one may well be whole.
                raise BadTransfer(error.reason, error.message) from None
        # vSphere may round a disk's capacity up to whole MiB, but never down.
        if not 0 <= transfer.size - disk.capacity < MIB:
            raise BadTransfer("CorruptDisk", f"got {transfer.size} bytes, not {disk.capacity}")
        return _verify(lease, device.key, stream, algorithm)


@contextmanager
def export_lease(session: Session, vm: Any, transfer: Transfer) -> Iterator[Any]:
    lease = vm.ExportVm()
    ended = threading.Event()
    try:
        _await_ready(lease, transfer)
        interval = min(lease.info.leaseTimeout / 4, 15)

        def keep_alive() -> None:
            while not ended.wait(interval):
                with suppress(WherryError), translated(session.host):
                    lease.HttpNfcLeaseProgress(transfer.percent)

        threading.Thread(target=keep_alive, daemon=True).start()
        yield lease
        # The disk is verified by now. If this fails, the logout ends the lease.
        with suppress(WherryError), translated(session.host):
            lease.HttpNfcLeaseComplete()
    except BaseException:
        with suppress(WherryError), translated(session.host):
            lease.HttpNfcLeaseAbort()
        raise
    finally:
        ended.set()


def _await_ready(lease: Any, transfer: Transfer) -> None:
    waited, pause = 0.0, 0.02
    while (state := lease.state) == vim.HttpNfcLease.State.initializing:
        if waited > _INITIALISE_SECONDS:
            raise Transient("LeaseFailed", "the export lease never became ready")
        transfer.pause(pause)
        waited, pause = waited + pause, min(1.0, pause * 1.5)
    if state != vim.HttpNfcLease.State.ready:
        cause = fault_text(lease.error) if lease.error else state
        raise BadTransfer("LeaseFailed", f"the export lease failed: {cause}")


def _ask_for_sha256(lease: Any, key: str) -> str:
    try:
        lease.HttpNfcLeaseSetManifestChecksumType([vim.KeyValue(key=key, value="sha256")])
    except (vmodl.fault.MethodNotFound, vmodl.fault.NotSupported, vmodl.fault.InvalidRequest):
        return "sha1"  # All that vSphere before 6.7 has.
    return "sha256"


def _route(session: Session, device: Any, esxi_host: str | None) -> tuple[str, Dialer]:
    """`*` stands for the server we logged in to; an ESXi host is known by its thumbprint."""
    parts, dialer = urlsplit(device.url), session.dialer
    if parts.hostname == "*" and not esxi_host:
        return parts._replace(netloc=session.netloc).geturl(), dialer
    if device.sslThumbprint:
        dialer = dataclasses.replace(dialer, thumbprint=device.sslThumbprint)
    return parts._replace(netloc=esxi_host or parts.netloc).geturl(), dialer


def _verify(lease: Any, key: str, stream: Digesting, algorithm: str) -> str | None:
    entry = next((one for one in lease.HttpNfcLeaseGetManifest() if one.key == key), None)
    if entry is None:
        return None
    expected = entry.checksum if entry.checksumType == algorithm else None
    expected = expected or (entry.sha1 if algorithm == "sha1" else None)
    if entry.size != stream.count or (expected and expected.lower() != stream.hexdigest()):
        raise BadTransfer("ChecksumMismatch", "the bytes received differ from the lease's manifest")
    return f"{algorithm}:{stream.hexdigest()}" if expected else None
