"""What a worker and a transfer pod say to each other: HTTP over mutual TLS.

    POST /v1/begin?attempt=N&used=V,...                 {"boot": ID, "sizes": [...]}
    POST /v1/write?volume=V&extents=EXTENTS&holes=...   {"digest": HEX}
    POST /v1/hash?volume=V&extents=EXTENTS              {"digests": [HEX, null, ...]}
    POST /v1/zero?volume=V&start=A&stop=B               {"reached": OFFSET}

EXTENTS is a list such as OFFSET:LENGTH,OFFSET:LENGTH. The hash of zeros is null.

Each request after `begin` also quotes `attempt` and `boot`. An answer means that the change has
been flushed, so a request without one is all that a dead pod can lose. A write's digest is that of
the bytes as they were read back. An error is {"reason": ..., "message": ...}.

A pod may outlive the release that made it, so a change here needs a new path.
"""

from collections.abc import Iterable

from xxhash import xxh3_128

from wherry.disks.extents import Extent
from wherry.util.units import MIB

PORT = 8443
LARGEST_WRITE = 8 * MIB
MOST_EXTENTS = 1024
"""So many fit in a request's line."""
MOST_HOLE_BYTES = 128 * MIB
"""In one `write` or `hash`. The pod may have to read them all before it answers."""

FENCED = "AttemptFenced"
RESTARTED = "TransferPodRestarted"

# It guards against accidents, not against forgery, and is ten times as fast as SHA-256.
new_digest = xxh3_128


def format_extents(extents: Iterable[Extent]) -> str:
    return ",".join(f"{offset}:{length}" for offset, length in extents)


def parse_extents(text: str) -> list[Extent]:
    return [Extent(*map(int, extent.split(":"))) for extent in text.split(",") if extent]
