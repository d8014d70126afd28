"""Which certificates to trust."""

import hashlib
import ssl

from wherry.errors import Transient


def tls_context(ca_pem: str | None, *, insecure: bool = False) -> ssl.SSLContext:
    """Trust `ca_pem` alone if it is given, else the system's authorities."""
    try:
        context = ssl.create_default_context(cadata=None if insecure else ca_pem or None)
    except (ssl.SSLError, TypeError, ValueError):
        raise Transient("BadSecret", "the Secret's CA certificate is not valid PEM") from None
    # People paste the server's own certificate as often as its authority's.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if ca_pem:
        # Python 3.13 turns this on. A Proxmox CA from before 2026 has no keyUsage, and fails it.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def thumbprint_of(thumbprint: str | None, certificate_pem: str | None) -> str | None:
    """For a server that names a certificate in either way, as vSphere 9 does."""
    if thumbprint or not certificate_pem:
        return thumbprint or None
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate_pem.strip())).hexdigest()
