"""Opening a disk for reads at any offset, by NFC or by the operator's NBD command. Blocking."""

import dataclasses
import hashlib
import ssl
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from wherry.disks.random_access import RandomAccessDisk
from wherry.imports.readers.nbd_command import served_disk
from wherry.imports.source import SourceContext
from wherry.net.addresses import parse_url
from wherry.net.wire import Wire
from wherry.resources.imports import ImportSpec
from wherry.vendors.vsphere import hardware
from wherry.vendors.vsphere.nfc.connection import connect
from wherry.vendors.vsphere.nfc.disk import NfcDisk
from wherry.vendors.vsphere.nfc.ticket import new_ticket
from wherry.vendors.vsphere.session import Session, translated


class Reading:
    """Lets a cancel end another thread's read, which a silent host would hold for a minute."""

    def __init__(self, stop: Callable[[], object] = lambda: None) -> None:
        self._stop, self._is_interrupted = stop, False
        self._disk: RandomAccessDisk | None = None

    def of(self, disk: RandomAccessDisk) -> RandomAccessDisk:
        self._disk = disk
        if self._is_interrupted:
            disk.interrupt()
        return disk

    def interrupt(self) -> None:
        self._is_interrupted = True
        self._stop()
        if self._disk:
            self._disk.interrupt()


@dataclass(frozen=True)
class Readers:
    context: SourceContext
    spec: ImportSpec
    session: Session
    vm: Any

    @contextmanager
    def open(self, device: Any, snapshot: Any = None) -> Iterator[RandomAccessDisk]:
        """`device` is a VirtualDisk of the snapshot or, without one, of a VM that is off."""
        path = device.backing.fileName
        if self.spec.disk_reader == "NFC":
            with closing(NfcDisk(self.connect_to_nfc, path)) as disk:
                yield disk
            return
        facts = {
            "server": self.session.host,
            "port": str(self.session.port),
            "thumbprint": self._thumbprint(),
            "user": self.context.credentials.require("username"),
            "vm": self.vm._moId,
            "snapshot": snapshot._moId if snapshot else "",
            "file": path,
        }
        command = self.context.settings.nbd_command
        password = self.context.credentials.require("password")
        with served_disk(command, facts, password, hardware.capacity(device)) as served:
            yield served

    def connect_to_nfc(self) -> Wire:
        with translated(self.session.netloc):
            ticket = new_ticket(self.session, self.vm)
        if override := self.spec.overrides.esxi_host:
            # Its port is that of HTTPS.
            host = parse_url(f"https://{override}", "overrides.esxiHost", ("https",)).hostname
            ticket = dataclasses.replace(ticket, host=host or "")
        return connect(self.session.dialer, ticket)

    def _thumbprint(self) -> str:
        """VDDK trusts nothing else. This one has passed the source's own check of certificates."""
        with self.session.dialer.dial(self.session.host, self.session.port) as connected:
            assert isinstance(connected, ssl.SSLSocket)
            return hashlib.sha1(connected.getpeercert(True) or b"").digest().hex(":").upper()
