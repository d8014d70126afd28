"""Names that are valid in Kubernetes and the same every time they are derived."""

import difflib
import hashlib
import heapq
import re
import unicodedata
from collections.abc import Iterable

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


def did_you_mean(given: str, candidates: Iterable[str]) -> str:
    """A clause that offers the candidate most like `given`, or "" if none is near."""
    wanted = given.casefold()
    names = {name.casefold(): name for name in candidates if name != given}
    pairs = {wanted[index : index + 2] for index in range(len(wanted) - 1)}

    def likeness(name: str) -> tuple[int, int]:
        return sum(pair in name for pair in pairs), -abs(len(name) - len(wanted))

    # difflib needs most of a second for 10,000 similar names, so it gets only the likeliest.
    likely = [wanted] if wanted in names else heapq.nlargest(50, names, key=likeness)
    near = difflib.get_close_matches(wanted, likely, n=1, cutoff=0.7)
    near = near or [name for name in likely if len(wanted) > 2 and wanted in name]
    return f"did you mean {names[near[0]]!r}?" if near else ""
