"""Downloading one disk under an export lease of its own. Blocking."""

import dataclasses
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from pyVmomi import vim, vmodl

from wherry.contracts.sources import SourceDisk
from wherry.disks.errors import BadDisk
from wherry.disks.vmdk import decode_vmdk
from wherry.disks.writer import Digesting, DiskWriter
from wherry.errors import BadTransfer, Permanent, WherryError
from wherry.net.dialer import DialedConnection, Dialer
from wherry.net.download import fetch
from wherry.net.tls import thumbprint_of
from wherry.util.units import MIB
from wherry.util.waiting import Wait, Waiting, WaitTimedOut
from wherry.vendors.vsphere.session import Session, fault_text, translated

_INITIALISE_SECONDS = 600
# A host sends nothing for zeros, and perhaps no progress marker either. While the lease stands, a
# stream may be silent for as long as slow storage would take to read the whole disk.
_LEAST_SILENCE_SECONDS, _SLOWEST_READ = 600, 20 * MIB
_BUSY = (
    vim.fault.TaskInProgress,
    vim.fault.InvalidState,
    vim.fault.MethodDisabled,
    vim.fault.FileLocked,
)
_LEASE_IS_OVER = (
    vim.fault.InvalidState,
    vim.fault.NotAuthenticated,
    vim.fault.Timedout,
    vmodl.fault.ManagedObjectNotFound,
)
_ADDRESS = re.compile(r"(.*\D)(\d+):(\d+)")


class LeaseRefused(Exception):
    """The VM is busy, perhaps with another of our leases."""

    def __init__(self, otherwise: WherryError) -> None:
        self.otherwise = otherwise
        """What it means if none of ours is the cause."""


def export_disk(
    session: Session,
    vm: Any,
    disks: Sequence[SourceDisk],
    index: int,
    writer: DiskWriter,
    esxi_host: str | None,
) -> str | None:
    """`vm` may be a snapshot.

    Returns the digest of the stream, if the lease's manifest gave one to check it against.
    """
    disk, streams = disks[index], list[DialedConnection]()

    def interrupt() -> None:
        for connection in streams:
            connection.interrupt()

    writer.on_stop(interrupt)
    with export_lease(session, vm, writer, interrupt) as lease:
        device = _offered([url for url in lease.info.deviceUrl if url.disk], disks, disk)
        algorithm = _ask_for_sha256(lease, device.key)
        with fetch(*_route(session, device, esxi_host)) as response:
            streams.append(response.connection)
            writer.pause(0)
            if response.status != 200:
                raise BadTransfer("StreamCut", f"the ESXi host answered {response.status}")
            response.connection.allow_silence(
                _LEAST_SILENCE_SECONDS + disk.capacity / _SLOWEST_READ
            )
            stream = Digesting(writer.paced(response.read_promptly), algorithm)
            try:
                decode_vmdk(stream, writer)
            except BadDisk as error:
                # The stream is made on the fly, so the next one may well be whole.
                raise BadTransfer(error.reason, error.message) from None
        # vSphere may round a disk's capacity up to whole MiB, but never down.
        if not 0 <= writer.size - disk.capacity < MIB:
            raise BadTransfer("CorruptDisk", f"got {writer.size} bytes, not {disk.capacity}")
        return _verify(lease, device.key, stream, algorithm)


@contextmanager
def export_lease(
    session: Session, vm: Any, writer: DiskWriter, on_loss: Callable[[], object] = lambda: None
) -> Iterator[Any]:
    try:
        lease = vm.ExportSnapshot() if isinstance(vm, vim.vm.Snapshot) else vm.ExportVm()
    except vmodl.MethodFault as fault:
        raise _refusal(session, fault) or fault from None
    ended = threading.Event()
    try:
        _await_ready(session, lease, writer)
        interval = min(lease.info.leaseTimeout / 4, 15)

        def keep_alive() -> None:
            while not ended.wait(interval):
                with suppress(WherryError), translated(session.host):
                    try:
                        lease.HttpNfcLeaseProgress(writer.percent)
                    except _LEASE_IS_OVER:
                        on_loss()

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


def _await_ready(session: Session, lease: Any, writer: DiskWriter) -> None:
    def initialised() -> Any:
        state = lease.state
        return Waiting("the lease") if state == vim.HttpNfcLease.State.initializing else state

    wait = Wait(first_interval=0.02, interval=1, timeout=_INITIALISE_SECONDS)
    try:
        state = wait.until_blocking(initialised, writer.pause)
    except WaitTimedOut:
        raise BadTransfer("LeaseFailed", "the export lease never became ready") from None
    if state != vim.HttpNfcLease.State.ready:
        fault = lease.error
        failed = BadTransfer(
            "LeaseFailed", f"the export lease failed: {fault_text(fault) if fault else state}"
        )
        raise (fault and _refusal(session, fault)) or failed


def _refusal(session: Session, fault: Any) -> LeaseRefused | Permanent | None:
    """A fault means the same whether the call raises it or the lease ends with it."""
    try:
        with translated(session.host):
            raise fault
    except WherryError as error:
        if isinstance(fault, _BUSY) and not isinstance(fault, vim.fault.InvalidPowerState):
            return LeaseRefused(error)
        return error if isinstance(error, Permanent) else None


def _offered(urls: Sequence[Any], disks: Sequence[SourceDisk], disk: SourceDisk) -> Any:
    """A key ends in the controller's class and a number, and the unit.

    That number is the bus in every sample seen, but may count the controllers of one class. Then
    an equal key could name another disk, so the two lists are paired in order.
    """
    by_address = {url.key.rpartition("/")[2]: url for url in urls}
    ours, theirs = _ranked([disk.id for disk in disks]), _ranked(list(by_address))
    pairs = (
        {address: theirs[rank] for rank, address in ours.items()}
        if ours.keys() == theirs.keys()
        else {}
    )
    if (url := by_address.get(pairs.get(disk.id, disk.id))) is None:
        keys = ", ".join(url.key for url in urls)
        raise Permanent("DiskNotOffered", f"vSphere offers {keys}, but not {disk.id}")
    return url


def _ranked(addresses: list[str]) -> dict[tuple[str, int, str], str]:
    """Each by its class, the rank of its controller within that class, and its unit."""
    parsed = [found for found in map(_ADDRESS.fullmatch, addresses) if found]
    controllers = {(found[1], int(found[2])) for found in parsed}

    def rank(kind: str, number: int) -> int:
        return sum(other == kind and bus < number for other, bus in controllers)

    return {(found[1], rank(found[1], int(found[2])), found[3]): found[0] for found in parsed}


def _ask_for_sha256(lease: Any, key: str) -> str:
    try:
        lease.HttpNfcLeaseSetManifestChecksumType([vim.KeyValue(key=key, value="sha256")])
    except (vmodl.fault.MethodNotFound, vmodl.fault.NotSupported, vmodl.fault.InvalidRequest):
        return "sha1"  # All that vSphere before 6.7 has.
    return "sha256"


def _route(
    session: Session, device: Any, esxi_host: str | None
) -> tuple[Dialer, str, dict[str, str]]:
    """`*` stands for the server we logged in to, and only that gets our cookie. For an ESXi host
    the URL is its own ticket, and the lease tells which certificate to trust."""
    parts, dialer = urlsplit(device.url), session.dialer
    if parts.hostname == "*" and not esxi_host:
        return dialer, parts._replace(netloc=session.netloc).geturl(), {"Cookie": session.cookie}
    if thumbprint := thumbprint_of(device.sslThumbprint, device.sslCertificate):
        dialer = dataclasses.replace(dialer, thumbprint=thumbprint)
    return dialer, parts._replace(netloc=esxi_host or parts.netloc).geturl(), {}


def _verify(lease: Any, key: str, stream: Digesting, algorithm: str) -> str | None:
    entry = next((entry for entry in lease.HttpNfcLeaseGetManifest() if entry.key == key), None)
    if entry is None:
        return None
    expected = entry.checksum if entry.checksumType == algorithm else None
    expected = expected or (entry.sha1 if algorithm == "sha1" else None)
    if entry.size != stream.count or (expected and expected.lower() != stream.hexdigest()):
        raise BadTransfer("ChecksumMismatch", "the bytes received differ from the lease's manifest")
    return f"{algorithm}:{stream.hexdigest()}" if expected else None
