"""A VHD's footer. A dynamic VHD begins with a copy of it; a fixed one is raw data before it."""

import struct
from dataclasses import dataclass

from wherry.disks.sparse import SECTOR

MAGIC = b"conectix"
FIXED, DIFFERENCING = 2, 4

_FOOTER = struct.Struct(">48xQ4xI")


@dataclass(frozen=True)
class Footer:
    size: int
    disk_type: int

    @classmethod
    def parse(cls, sector: bytes) -> "Footer | None":
        if len(sector) < SECTOR or not sector.startswith(MAGIC):
            return None
        return cls(*_FOOTER.unpack_from(sector))


def ends_fixed_vhd(tail: bytes, length: int) -> bool:
    """Whether a file of this length, which ends in `tail`, is a fixed VHD."""
    return Footer.parse(tail[-SECTOR:]) == Footer(length - SECTOR, FIXED)
