"""What Nutanix's v4.0 schemas allow, as far as the lab serves it. A test holds the two together."""

from typing import Any

from wherry_lab.base import Object

VMS, IMAGES = "vmm/v4.0/ahv/config/vms", "vmm/v4.0/content/images"
CLUSTERS = "clustermgmt/v4.0/config/clusters"

FILTERS = {
    VMS: {"name", "extId", "cluster/extId", "powerState"},
    IMAGES: {"name", "description", "sizeBytes", "type"},
    CLUSTERS: {"name", "extId"},
    "networking/v4.0/config/subnets": {"name", "extId"},
    "prism/v4.0/config/categories": {"key", "value"},
}
SELECTS = {
    VMS: {
        "extId", "name", "description", "cluster/extId", "powerState", "nics", "numSockets",
        "numCoresPerSocket", "memorySizeBytes",
    },
}  # fmt: skip

_ADMINS = {"Super Admin", "Prism Admin"}
_READERS = {*_ADMINS, "Prism Viewer"}
_VM_ADMINS = {*_ADMINS, "Virtual Machine Admin"}
ROLES = {
    f"GET {VMS}": _READERS | _VM_ADMINS,
    f"GET {VMS}/{{id}}": _READERS | _VM_ADMINS,
    f"POST {VMS}": _VM_ADMINS,
    f"POST {VMS}/{{id}}/$actions/power-on": _VM_ADMINS,
    f"DELETE {VMS}/{{id}}": _VM_ADMINS,
    f"GET {IMAGES}": _READERS,
    f"GET {IMAGES}/{{id}}": _READERS,
    f"GET {CLUSTERS}": _READERS | _VM_ADMINS,
    f"GET {CLUSTERS}/{{id}}/physical-gpu-profiles": _READERS,
    f"GET {CLUSTERS}/{{id}}/virtual-gpu-profiles": _READERS,
}
"""Of the four built-in roles that the lab has, those that may make each call."""


def _fields(*plain: str, **nested: Object) -> Object:
    return dict.fromkeys(plain, {}) | nested  # noqa: RUF024


_REFERENCE = _fields("extId")
_DRIVE = _fields(
    diskAddress=_fields("busType", "index"),
    backingInfo=_fields(
        "diskSizeBytes",
        dataSource=_fields(reference=_fields("imageExtId")),
        storageContainer=_REFERENCE,
        storageConfig=_fields("isFlashModeEnabled"),
    ),
)
VM_FIELDS = _fields(
    *("name", "description", "numSockets", "numCoresPerSocket", "memorySizeBytes"),
    *("hardwareClockTimezone", "machineType"),
    cluster=_REFERENCE,
    categories=_REFERENCE,
    nics=_fields(networkInfo=_fields(subnet=_REFERENCE)),
    gpus=_fields("mode", "deviceId", "vendor"),
    disks=_DRIVE,
    cdRoms=_DRIVE,
    bootConfig=_fields("bootOrder", "isSecureBootEnabled"),
    guestCustomization=_fields(config=_fields("datasourceType", cloudInitScript=_fields("value"))),
)
SINCE_V4_2 = _fields(project=_REFERENCE)


def unknown_fields(value: Any, known: Object) -> list[str]:
    if isinstance(value, list):
        return [path for item in value for path in unknown_fields(item, known)]
    given = value.keys() - {"$objectType"} if isinstance(value, dict) else set()
    return sorted(given - known.keys()) + [
        f"{name}/{path}"
        for name in given & known.keys()
        for path in unknown_fields(value[name], known[name])
    ]
