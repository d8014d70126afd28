"""Certificates for servers on loopback."""

import ipaddress
import ssl
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from wherry_lab.base import LOOPBACK

API_SERVICE, NAME_FOR_PODS = "10.96.0.1", "lab.wherry.test"
"""How the pods of a real node address the API server, and all other servers of the lab."""

_PEM = serialization.Encoding.PEM


@dataclass(frozen=True)
class Identity:
    cert: Path
    key: Path

    @classmethod
    def at(cls, directory: Path, name: str) -> "Identity":
        return cls(directory / f"{name}.crt", directory / f"{name}.key")

    def issue(self, issuer: "Identity | None") -> "Identity":
        """Write a server certificate, or with no issuer an authority's."""
        key = ec.generate_private_key(ec.SECP256R1())
        subject = x509.Name.from_rfc4514_string(f"CN=wherry lab {self.cert.stem}")
        signer = (
            serialization.load_pem_private_key(issuer.key.read_bytes(), None) if issuer else key
        )
        assert isinstance(signer, ec.EllipticCurvePrivateKey)
        addresses = [x509.IPAddress(ipaddress.ip_address(one)) for one in (LOOPBACK, API_SERVICE)]
        hosts = [*addresses, x509.DNSName("localhost"), x509.DNSName(NAME_FOR_PODS)]
        signs = issuer is None
        usage = x509.KeyUsage(True, False, False, False, False, signs, signs, False, False)
        cert = (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(issuer._load().subject if issuer else subject)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(datetime.now(UTC) - timedelta(days=1))
            .not_valid_after(datetime.now(UTC) + timedelta(days=365))
            .add_extension(x509.BasicConstraints(ca=signs, path_length=None), critical=True)
            .add_extension(usage, critical=True)
            .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .add_extension(
                x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False
            )
            .sign(signer, hashes.SHA256())
        )
        self.cert.parent.mkdir(exist_ok=True)
        self.cert.write_bytes(cert.public_bytes(_PEM))
        form = serialization.PrivateFormat.TraditionalOpenSSL
        self.key.write_bytes(key.private_bytes(_PEM, form, serialization.NoEncryption()))
        return self

    @property
    def thumbprint(self) -> str:
        return self._load().fingerprint(hashes.SHA1()).hex(":").upper()

    def server_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.cert, self.key)
        return context

    def _load(self) -> x509.Certificate:
        return x509.load_pem_x509_certificate(self.cert.read_bytes())
