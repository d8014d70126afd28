"""Sizes as people and Kubernetes write them."""

import re
from decimal import Decimal

KIB, MIB, GIB, TIB = (1 << shift for shift in (10, 20, 30, 40))


def human_size(size: float) -> str:
    for unit, scale in (("TiB", TIB), ("GiB", GIB), ("MiB", MIB), ("KiB", KIB)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} B"


def quantity(text: object) -> Decimal:
    """A Kubernetes quantity, such as 16Gi or 500m."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?(?:[eE]\d\d?)?)(?:([KMGTPE])i|([numkMGTPE]))?", str(text))
    if not found:
        raise ValueError("must be a quantity, such as 16Gi")
    if found[2]:
        return Decimal(found[1]) * (1 << 10 * " KMGTPE".index(found[2]))
    return Decimal(found[1]).scaleb(3 * ("num kMGTPE".index(found[3] or " ") - 3))


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple
