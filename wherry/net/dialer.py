"""Blocking connections to addresses that users supply: guarded, verified and interruptible."""

import hashlib
import socket
import ssl
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import urllib3

from wherry.errors import Permanent, Transient
from wherry.net.addresses import guarded_connection
from wherry.net.tls import tls_context
from wherry.net.wire import interrupt

_THUMBPRINT_ALGORITHMS = {40: "sha1", 64: "sha256", 128: "sha512"}


@dataclass(frozen=True)
class Dialer:
    context: ssl.SSLContext
    allow_loopback: bool
    ca_key: str | None = "ca.crt"
    """The key of the Secret in which a CA certificate would go, if there is a Secret."""
    thumbprint: str | None = None
    """Trust exactly the certificate with this digest."""
    timeout: float = 120

    @classmethod
    def for_command_line(cls) -> Self:
        # Whoever types the URL runs the program, so loopback gives them nothing new.
        return cls(tls_context(None), allow_loopback=True, ca_key=None)

    def dial(self, host: str, port: int, *, tls: bool = True) -> socket.socket:
        plain = guarded_connection(
            host, port, timeout=min(self.timeout, 20), allow_loopback=self.allow_loopback
        )
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connected = self.secure(plain, host) if tls else plain
        connected.settimeout(self.timeout)
        return connected

    def secure(self, plain: socket.socket, host: str) -> socket.socket:
        context = tls_context(None, insecure=True) if self.thumbprint else self.context
        try:
            secured = context.wrap_socket(plain, server_hostname=host)
        except ssl.SSLCertVerificationError as error:
            remedy = (
                f"put its CA in the Secret under {self.ca_key}, or set spec.insecureSkipTLSVerify"
                if self.ca_key
                else "set SSL_CERT_FILE to its CA's certificate"
            )
            raise Transient(
                "UntrustedCertificate",
                f"the certificate of {host} is not trusted ({error.verify_message}); {remedy}",
            ) from None
        except OSError as error:
            raise Transient("Unreachable", f"no TLS connection to {host}: {error}") from None
        if self.thumbprint:
            expected = self.thumbprint.replace(":", "").lower()
            algorithm = _THUMBPRINT_ALGORITHMS.get(len(expected), "sha1")
            if hashlib.new(algorithm, secured.getpeercert(True) or b"").hexdigest() != expected:
                secured.close()
                raise Permanent(
                    "UntrustedCertificate",
                    f"the certificate of {host} does not have the thumbprint {self.thumbprint}",
                )
        return secured


class DialedConnection(urllib3.connection.HTTPConnection):
    """The dialer does the TLS, so this one class serves both schemes."""

    def __init__(
        self, host: str, port: int | None, *, dialer: Dialer, tls: bool, **more: Any
    ) -> None:
        # So that the Host header names no port that its scheme implies.
        self.default_port = 443 if tls else 80  # type: ignore[misc]
        more.setdefault("timeout", dialer.timeout)
        super().__init__(host, port or self.default_port, **more)
        # Not `self.host`, which lacks the final dot that turns DNS's search domains off.
        self._dialer, self._tls, self._name = dialer, tls, host
        self._dialed: socket.socket | None = None

    def connect(self) -> None:
        self.sock = self._dialed = self._dialer.dial(self._name, self.port, tls=self._tls)

    def allow_silence(self, seconds: float | None) -> None:
        """Replace the dialer's timeout for the rest of the answer."""
        if self._dialed:
            # Already closed, if the answer had no body.
            with suppress(OSError):
                self._dialed.settimeout(seconds)
                # Probes keep a firewall from forgetting the connection, and find a dead peer.
                self._dialed.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                if sys.platform == "linux":
                    self._dialed.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)

    def interrupt(self) -> None:
        """Make a read in another thread return."""
        if self._dialed:
            interrupt(self._dialed)
