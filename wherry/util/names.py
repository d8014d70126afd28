"""Names that are valid in Kubernetes and the same every time they are derived."""

import hashlib
import re
import unicodedata

DNS_LABEL = r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"
DNS_NAME = r"^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$"


def digest(*parts: str, length: int = 12) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:length]


def suffixed(stem: str, suffix: str) -> str:
    """Join the two with a hyphen, shortening the stem to fit a DNS label."""
    return f"{stem[: 62 - len(suffix)].rstrip('-')}-{suffix}"


def dns_label(text: str) -> str:
    """Lower-case `text`; if that is no DNS label, make one that no other text maps to."""
    if re.fullmatch(DNS_LABEL, text.lower()):
        return text.lower()
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    stem = re.sub(r"[^a-z0-9]+", "-", plain.lower()).strip("-")
    return suffixed(stem or "vm", digest(text, length=6))
