"""A host's port 902: the daemon that checks a ticket, and then hands over to NFC."""

import hashlib
import logging
import socket
import ssl
import threading
import time
from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

from wherry_lab.base import LOOPBACK
from wherry_lab.part import background
from wherry_lab.parts.vsphere.behaviour import Nfc
from wherry_lab.parts.vsphere.machine import Machine
from wherry_lab.parts.vsphere.nfc.session import Budget, Session
from wherry_lab.parts.vsphere.nfc.wire import Wire
from wherry_lab.pki import Identity
from wherry_lab.web import HangUp

log = logging.getLogger(__name__)

_GREETING = (
    "220 VMware Authentication Daemon Version 1.10: SSL Required, ServerDaemonProtocol:SOAP, "
    "MKSDisplayProtocol:VNC , VMXARGS supported, NFCSSL supported/t"
)
_TLS = {"1.2": ssl.TLSVersion.TLSv1_2, "1.3": ssl.TLSVersion.TLSv1_3}


@dataclass(frozen=True)
class Ticket:
    vm: Machine
    service: str
    expires: float


class NfcServer:
    def __init__(self, identity: Identity, lock: threading.RLock) -> None:
        self._identity, self._lock = identity, lock
        self.tickets: dict[str, Ticket] = {}
        self.budget = Budget()
        self._ports: dict[tuple[bool, str], int] = {}

    def port_for(self, behaviour: Nfc) -> int:
        """The greeting comes before the ticket names a VM, so each kind of host has its port."""
        if behaviour.nfc_fault == "closed":
            return int(self._closed.getsockname()[1])
        kind = (behaviour.nfc_version > 2, behaviour.nfc_tls)
        if kind not in self._ports:
            listener = socket.create_server((LOOPBACK, 0), backlog=512)
            self._ports[kind] = listener.getsockname()[1]
            background(self._accept, listener, *kind)
        return self._ports[kind]

    @cached_property
    def _closed(self) -> socket.socket:
        """Bound, so that no other program gets the port, but not listening."""
        closed = socket.socket()
        closed.bind((LOOPBACK, 0))
        return closed

    def _accept(self, listener: socket.socket, sha256: bool, tls: str) -> None:
        context = self._identity.server_context()
        context.maximum_version = _TLS[tls]
        while True:
            background(self._serve, listener.accept()[0], context, sha256)

    def _serve(self, tcp: socket.socket, context: ssl.SSLContext, sha256: bool) -> None:
        wire, vm = Wire(tcp), None
        try:
            greeting = _GREETING + (", SHA256 supported" if sha256 else "")
            wire.send_line(greeting)
            wire.start_tls(context)
            ticket = self._authenticate(wire, greeting, sha256)
            encrypted = _proxy(wire, ticket.service)
            with self._lock:
                vm = ticket.vm
                vm.nfc.connections.add(wire)
                vm.nfc.in_clear += not encrypted
            wire.drop_tls()
            if encrypted:
                wire.start_tls(context)
            Session(wire, vm, self.budget).run()
        except (HangUp, OSError) as error:
            log.debug("an NFC connection ended: %r", error)
        finally:
            with self._lock:
                if vm:
                    vm.nfc.connections.discard(wire)
            wire.drop_tls()
            tcp.close()

    def _authenticate(self, wire: Wire, greeting: str, sha256: bool) -> Ticket:
        command, _, session = wire.line().partition(" ")
        if command != "SESSION":
            _refuse(wire, "530 Please login with USER and PASS.")
        ticket = self.tickets.pop(session, None)
        # SESSION has no reply, even when the ticket is bad.
        banner = wire.line()
        if not ticket or time.monotonic() > ticket.expires:
            _refuse(wire, "530 Login incorrect.")
        if banner != "BANNER ":
            _refuse(wire, "500 Unknown command")
        wire.send_line(greeting)
        digests = {"THUMBPRINT PlainText": "sha1"}
        if sha256:
            digests["THUMBPRINT_SHA2 PlainText"] = "sha256"
        if not (digest := digests.get(wire.line())):
            _refuse(wire, "500 Unknown command")
        certificate = ssl.PEM_cert_to_DER_cert(self._identity.cert.read_text())
        wire.send_line(f"200 {hashlib.new(digest, certificate).digest().hex(':').upper()}")
        return ticket


def _proxy(wire: Wire, service: str) -> bool:
    """Whether the client asked for the service with encryption."""
    asked = wire.line()
    if asked not in (f"PROXY {service}", f"PROXY {service}ssl"):
        _refuse(wire, "550 The ticket is not for that service")
    wire.send_line(f"200 Connect {asked.removeprefix('PROXY ')}")
    return asked.endswith("ssl")


def _refuse(wire: Wire, line: str) -> NoReturn:
    wire.send_line(line)
    raise HangUp
