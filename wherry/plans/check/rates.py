"""How fast imports go: as measured on those that have finished, or else as assumed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

from wherry.plans.moments import moments_of
from wherry.resources.imports import has_moved
from wherry.resources.models import Model
from wherry.resources.objects import Object, dig
from wherry.util.units import MIB

# A guess on the slow side, for one export lease.
_BYTES_PER_SECOND = 25_000_000
_FIXED_SECONDS = 60
_CONVERSION_SECONDS = 300
# The time of a lesser copy goes on opening the export, and says nothing of its speed.
_LEAST_SECONDS, _LEAST_BYTES = 5, 16 * MIB


class Figure(Model):
    value: float
    origin: Literal["measured", "assumed", "given"]
    imports: int = 0
    """How many it was measured on."""


class Rates(Model):
    bytes_per_second: Figure
    """Of one VM, from the source being off until its volumes are ready."""
    fixed_seconds: Figure
    """The rest of a cold import's downtime: the shutdown, and the start of the new VM."""
    conversion_seconds: Figure
    warm_seconds: Figure | None = None
    """The downtime of a warm import, without a conversion. None if that was never measured."""


@dataclass(frozen=True)
class _Copy:
    bytes: int
    seconds: float
    fixed_seconds: float
    was_limited: bool


def rates_of(imports: Iterable[Object], given: int | None = None) -> Rates:
    """`imports` are those of one source, in any state."""
    copies, warm, conversions = list[_Copy](), list[float](), list[float]()
    for obj in imports:
        if not has_moved(obj) or (downtime := _downtime(obj)) is None:
            continue
        if "warm" not in obj["spec"]:
            copies += filter(None, [_copy(obj)])
        elif not dig(obj, "spec", "warm", "fullComparison"):
            warm.append(max(0, downtime - _conversion(obj)))
        if dig(obj, "status", "conversion"):
            conversions.append(_conversion(obj))
    return Rates(
        bytes_per_second=Figure(value=given, origin="given") if given else _speed(copies),
        fixed_seconds=_median([copy.fixed_seconds for copy in copies]) or _assumed(_FIXED_SECONDS),
        conversion_seconds=_median(conversions) or _assumed(_CONVERSION_SECONDS),
        warm_seconds=_median(warm),
    )


def _speed(copies: list[_Copy]) -> Figure:
    telling = [
        copy for copy in copies if copy.bytes >= _LEAST_BYTES and copy.seconds >= _LEAST_SECONDS
    ]
    # A copy under a bandwidthLimit shows only that the source is at least that fast.
    telling = [copy for copy in telling if not copy.was_limited] or telling
    if not telling:
        return _assumed(_BYTES_PER_SECOND)
    speed = sum(copy.bytes for copy in telling) / sum(copy.seconds for copy in telling)
    return Figure(value=speed, origin="measured", imports=len(telling))


def _copy(obj: Object) -> _Copy | None:
    moments = moments_of(obj)
    if not (moments.off and moments.copied):
        return None
    seconds = max(0, (moments.copied - moments.off).total_seconds())
    return _Copy(
        bytes=dig(obj, "status", "bytesToCopy", default=0),
        seconds=seconds,
        fixed_seconds=max(0, (_downtime(obj) or 0) - seconds - _conversion(obj)),
        was_limited="bandwidthLimit" in obj["spec"],
    )


def _downtime(obj: Object) -> int | None:
    seconds: int | None = dig(obj, "status", "downtimeSeconds")
    return seconds


def _conversion(obj: Object) -> int:
    return int(dig(obj, "status", "conversion", "seconds", default=0))


def _median(values: Sequence[float]) -> Figure | None:
    return Figure(value=median(values), origin="measured", imports=len(values)) if values else None


def _assumed(value: float) -> Figure:
    return Figure(value=value, origin="assumed")
