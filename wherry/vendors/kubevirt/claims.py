"""The plain claim that suits a disk, with or without CDI."""

import math
from contextlib import suppress

from wherry.errors import Permanent
from wherry.kube.client import Kube
from wherry.kube.errors import NotServed
from wherry.resources.external import STORAGE_CLASS, STORAGE_PROFILE
from wherry.resources.imports import VolumeOptions
from wherry.resources.objects import Object, dig
from wherry.util.units import MIB, round_up
from wherry.vendors.kubevirt.cdi import default_class

# CDI's default share for a filesystem's own use. On a small volume, a journal takes more than that.
_OVERHEAD, _JOURNAL = 0.06, 64 * MIB


async def claim_spec(kube: Kube, options: VolumeOptions, capacity: int) -> Object:
    storage_class = await _storage_class(kube, options.storage_class)
    offered = await _modes(kube, storage_class)
    suitable = (one for one in offered if options.volume_mode in (None, one["volumeMode"]))
    # Every provisioner can do this pair.
    modes = next(suitable, {"accessModes": ["ReadWriteOnce"], "volumeMode": "Filesystem"})
    volume_mode, size = options.volume_mode or modes["volumeMode"], round_up(capacity, MIB)
    if volume_mode == "Filesystem":
        size = round_up(math.ceil(size * (1 + _OVERHEAD)) + _JOURNAL, MIB)
    return {
        "storageClassName": storage_class["metadata"]["name"],
        "accessModes": [options.access_mode] if options.access_mode else modes["accessModes"],
        "volumeMode": volume_mode,
        "resources": {"requests": {"storage": f"{size // MIB}Mi"}},
    }


async def _storage_class(kube: Kube, name: str | None) -> Object:
    found = await (kube.get(STORAGE_CLASS, None, name) if name else default_class(kube))
    if found:
        return found
    if name:
        message = f"StorageClass {name} does not exist; name another, or none for the default"
        raise Permanent("StorageClassNotFound", message)
    raise Permanent("NoStorageClass", "no StorageClass is the default; set storageClass")


async def _modes(kube: Kube, storage_class: Object) -> list[Object]:
    """The pairs of modes that the class is known to offer, the best first."""
    if storage_class["provisioner"] == "driver.longhorn.io":
        # Any other shared volume of Longhorn's is an NFS export, which cannot be a device.
        is_migratable = dig(storage_class, "parameters", "migratable") == "true"
        access = "ReadWriteMany" if is_migratable else "ReadWriteOnce"
        return [{"accessModes": [access], "volumeMode": "Block"}]
    profile = None
    with suppress(NotServed):
        profile = await kube.get(STORAGE_PROFILE, None, storage_class["metadata"]["name"])
    return list(dig(profile, "status", "claimPropertySets", default=[]))
