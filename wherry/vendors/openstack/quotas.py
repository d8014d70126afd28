"""Whether Cinder and Glance will take an export's temporary objects. Blocking."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from wherry.contracts.sources import SourceDisk
from wherry.resources.findings import Finding
from wherry.resources.objects import dig
from wherry.util.units import MIB, TIB, ceil_div, human_size
from wherry.vendors.openstack.cloud import Cloud

# Glance's default image_size_cap. No API tells whether a cloud has changed it.
_LARGEST_IMAGE = TIB
_REMEDY = "raise the quota, or free some of it"


def cinder_findings(cloud: Cloud, volumes: list[Any]) -> Iterator[Finding]:
    """Each volume is exported through a snapshot and a second volume."""
    if not volumes:
        return
    needs: Counter[str] = Counter()
    for volume in volumes:
        for suffix in ("", f"_{volume.volume_type}"):
            needs.update(
                {
                    f"snapshots{suffix}": 1,
                    f"volumes{suffix}": 1,
                    f"gigabytes{suffix}": 2 * volume.size,
                }
            )
    needs["per_volume_gigabytes"] = max(volume.size for volume in volumes)
    project = cloud.session.get_project_id()
    answer = cloud.cinder.get(f"/os-quota-sets/{project}", params={"usage": "true"})
    # A cloud's policy may keep them from a member.
    quotas = answer.json()["quota_set"] if answer.ok else {}
    for name, needed in needs.items():
        limit, used = dig(quotas, name, "limit", default=-1), dig(quotas, name, "in_use", default=0)
        if 0 <= limit < used + needed:
            yield Finding.error("QuotaExceeded", _shortfall(name, needed, limit - used), _REMEDY)


def glance_findings(cloud: Cloud, disks: list[SourceDisk]) -> Iterator[Finding]:
    """Each disk becomes an image, whose size is known only to be at most the disk's."""
    for disk in disks:
        if disk.capacity > _LARGEST_IMAGE:
            message = (
                f"disk {disk.name} has {human_size(disk.capacity)}, "
                f"and by default Glance takes no image over {human_size(_LARGEST_IMAGE)}"
            )
            yield Finding.warning("ImageTooLarge", message, "check Glance's image_size_cap")
    # Empty unless Glance uses Keystone's limits, and absent before Yoga.
    answer = cloud.glance.get("/info/usage")
    quotas = answer.json()["usage"] if answer.ok else {}
    mebibytes = ceil_div(sum(disk.capacity for disk in disks), MIB)
    for name, needed in (("image_count_total", len(disks)), ("image_size_total", mebibytes)):
        limit, used = dig(quotas, name, "limit", default=-1), dig(quotas, name, "usage", default=0)
        if 0 <= limit < used + needed:
            sure = name == "image_count_total" or used >= limit
            make = Finding.error if sure else Finding.warning
            yield make("QuotaExceeded", _shortfall(name, needed, limit - used), _REMEDY)


def _shortfall(name: str, needed: int, left: int) -> str:
    return (
        f"the export needs up to {needed} of the project's quota {name}, and {max(0, left)} remain"
    )
