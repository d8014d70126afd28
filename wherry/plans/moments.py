"""When an import reached each of its stages. Pure."""

from dataclasses import dataclass
from datetime import datetime

from wherry.resources.conditions import find_condition
from wherry.resources.imports import has_moved
from wherry.resources.objects import Object, dig


@dataclass(frozen=True)
class Moments:
    started: datetime | None = None
    shut_down: datetime | None = None
    """When the source was asked to, or was found off."""
    off: datetime | None = None
    copied: datetime | None = None
    """When the last volume was ready."""
    ended: datetime | None = None
    rolled_back: datetime | None = None


def moments_of(obj: Object | None) -> Moments:
    """An import of the first release has no times of its own, but its conditions have some."""
    if obj is None or obj["spec"].get("dryRun"):
        return Moments()
    status = obj.get("status") or {}
    stages = status.get("importConditions") or []
    for disk in status.get("diskImportStatus") or []:
        stages = [*stages, *(disk.get("diskConditions") or [])]

    def last(*types: str) -> str | None:
        times = (one.get("lastTransitionTime") for one in stages if one["type"] in types)
        return max(filter(None, times), default=None)

    end = find_condition(obj, "Ready" if has_moved(obj) else "Stalled")
    has_ended = end.get("status") == "True"
    return Moments(
        started=_time(status.get("startTime")),
        shut_down=_time(status.get("shutdownTime") or last("VMShutdownGuest", "VMPoweringOff")),
        off=_time(last("VMPoweredOff")),
        copied=_time(last("VMExported", "VirtualMachineImageReady")),
        ended=_time(status.get("completionTime") or (has_ended and end.get("lastTransitionTime"))),
        rolled_back=_time(dig(status, "rollbackTime")),
    )


def _time(text: object) -> datetime | None:
    return datetime.fromisoformat(text) if isinstance(text, str) else None
