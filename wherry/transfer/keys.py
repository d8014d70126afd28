"""The two certificates of one import. Each side trusts the other's, and no authority."""

import ssl
import tempfile
from datetime import UTC, datetime
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import Field

from wherry.resources.models import Model

# They end with the import. Dates would only let a wrong clock stop one whose VM is off.
_NOT_BEFORE, _NOT_AFTER = datetime(2000, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)


class Identity(Model):
    certificate: str
    key: str = Field(repr=False)

    @classmethod
    def generate(cls, name: str) -> Self:
        key = ec.generate_private_key(ec.SECP256R1())
        subject = x509.Name.from_rfc4514_string(f"CN={name}")
        certificate = x509.CertificateBuilder(
            subject, subject, key.public_key(), x509.random_serial_number(), _NOT_BEFORE, _NOT_AFTER
        ).sign(key, hashes.SHA256())
        pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
        return cls(
            certificate=certificate.public_bytes(pem).decode(),
            key=key.private_bytes(pem, form, serialization.NoEncryption()).decode(),
        )


class Keys(Model):
    pod: Identity
    worker: Identity

    @classmethod
    def generate(cls) -> Self:
        return cls(pod=Identity.generate("transfer pod"), worker=Identity.generate("worker"))

    def pod_files(self) -> dict[str, str]:
        """Nothing in them lets anyone write to a volume."""
        own = {"tls.crt": self.pod.certificate, "tls.key": self.pod.key}
        return own | {"ca.crt": self.worker.certificate}

    def worker_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # The pod's address is not known in advance, and only one certificate is trusted.
        context.check_hostname = False
        context.load_verify_locations(cadata=self.pod.certificate)
        with tempfile.NamedTemporaryFile("w") as file:  # `ssl` reads a key only from a file.
            print(self.worker.certificate, self.worker.key, sep="", file=file, flush=True)
            context.load_cert_chain(file.name)
        return context
