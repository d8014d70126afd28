"""From a ticket to a connection on which the host's NFC service listens. Blocking."""

import dataclasses
import socket

from wherry.errors import Permanent, Transient
from wherry.net.dialer import Dialer
from wherry.net.wire import Wire
from wherry.vendors.vsphere.nfc.ticket import Ticket

# A host that has stopped answering never ends a read by itself.
_SILENCE_SECONDS = 60
_LONGEST_LINE = 1024


def connect(dialer: Dialer, ticket: Ticket) -> Wire:
    """Talks to the host's authd, which then hands the connection over."""
    dialer = dataclasses.replace(dialer, thumbprint=ticket.thumbprint, timeout=_SILENCE_SECONDS)
    peer = f"the NFC service at {ticket.host}:{ticket.port}"
    connected = dialer.dial(ticket.host, ticket.port, tls=False)
    try:
        abilities = _expect(connected, "220", peer)
        if "NFCSSL supported" not in abilities:
            raise Permanent("NotSupported", f"{peer} would send the disks in clear text")
        connected = dialer.secure(connected, ticket.host)
        thumbprint = "THUMBPRINT_SHA2" if "SHA256 supported" in abilities else "THUMBPRINT"
        for command, code in (
            (f"SESSION {ticket.session_id}", None),
            ("BANNER ", "220"),
            (f"{thumbprint} PlainText", "200"),
            (f"PROXY {ticket.service.removesuffix('ssl')}ssl", "200"),
        ):
            connected.sendall(f"{command}\r\n".encode())
            if code:
                _expect(connected, code, peer)
        # The service begins a TLS session of its own. It would choke on the close alert of this.
        connected = socket.socket(fileno=connected.detach())
        connected.settimeout(_SILENCE_SECONDS)
        return Wire(dialer.secure(connected, ticket.host), peer)
    except BaseException as error:
        connected.close()
        if isinstance(error, OSError):
            raise Transient("ConnectionLost", f"lost {peer}: {error}") from None
        raise


def _expect(connected: socket.socket, code: str, peer: str) -> str:
    """Byte by byte, since what follows a line may belong to a TLS handshake."""
    line = b""
    while not line.endswith(b"\n") and len(line) < _LONGEST_LINE:
        if not (byte := connected.recv(1)):
            raise ConnectionResetError("it hung up")
        line += byte
    text = line.decode(errors="replace").strip()
    if not text.startswith(code):
        raise Transient("NfcRefused", f"{peer} answered {text[:200]!r}")
    return text
