"""A survey's totals, and what a plan has to map. Pure."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from starter.cli.survey.rows import Row
from wherry.contracts.sources import SurveyedDisk
from wherry.resources.objects import Object


def summarise(rows: list[Row]) -> Object:
    disks: defaultdict[str, list[SurveyedDisk]] = defaultdict(list)
    for disk in (disk for row in rows for disk in row.vm.disks):
        disks[disk.datastore or ""].append(disk)
    datastores = _counted(name for row in rows for name in row.datastores)
    return {
        "vms": len(rows),
        "running": sum(row.vm.running for row in rows),
        "blocked": sum(bool(row.blockers) for row in rows),
        "canGoWarm": sum(row.can_go_warm for row in rows),
        "moved": sum(row.moved is True for row in rows),
        "movedUnknown": sum(row.moved is None for row in rows),
        "cpus": sum(row.vm.cpus or 0 for row in rows),
        "memoryMib": sum(row.vm.memory_mib or 0 for row in rows),
        **_sizes([disk for some in disks.values() for disk in some]),
        "usedUnknown": sum(disk.used is None for some in disks.values() for disk in some),
        "networks": _counted(name for row in rows for name in row.vm.networks),
        "datastores": [one | _sizes(disks[one["name"]]) for one in datastores],
        "guestSystems": _counted(row.vm.guest_os for row in rows if row.vm.guest_os),
        "blockers": _counted(
            reason for row in rows for reason in {finding.reason for finding in row.blockers}
        ),
    }


def _counted(names: Iterable[str]) -> list[Object]:
    ordered = sorted(Counter(names).items(), key=lambda pair: (-pair[1], pair[0]))
    return [{"name": name, "vms": count} for name, count in ordered]


def _sizes(disks: list[SurveyedDisk]) -> Object:
    """A disk whose use is unknown counts as full."""
    used = sum(disk.capacity if disk.used is None else disk.used for disk in disks)
    return {"capacity": sum(disk.capacity for disk in disks), "used": used}
