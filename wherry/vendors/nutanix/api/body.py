"""The request that creates a Machine's VM."""

import base64
import itertools
import json
from contextlib import suppress
from urllib.parse import quote

from wherry.errors import Transient
from wherry.resources.models import parse
from wherry.resources.objects import Object
from wherry.resources.openshift import Category, DataDisk, Identifier, NutanixConfig
from wherry.vendors.nutanix.api.catalog import Catalog, invalid

_LONGEST_NAME = 80
_LONGEST_USER_DATA = 128_000


def _typed(name: str, **fields: object) -> Object:
    return {"$objectType": f"vmm.v4.ahv.config.{name}", **fields}


async def vm_body(
    catalog: Catalog, config: NutanixConfig, platform: Object, name: str, cluster_label: str | None
) -> Object:
    if len(name) > _LONGEST_NAME:
        raise invalid(f"a VM's name has at most {_LONGEST_NAME} characters")
    where, subnets = _placement(config, platform)
    cluster = await catalog.cluster(where)
    body: Object = {
        "name": name,
        "cluster": {"extId": cluster},
        "numSockets": config.vcpu_sockets,
        "numCoresPerSocket": config.vcpus_per_socket,
        "memorySizeBytes": config.memory_size,
        "hardwareClockTimezone": "UTC",
        "nics": [
            {"networkInfo": {"subnet": {"extId": await catalog.subnet(subnet, cluster)}}}
            for subnet in subnets
        ],
        "categories": await _categories(catalog, config, cluster_label),
        "gpus": await catalog.gpus(config.gpus, cluster),
        "project": config.project and {"extId": await catalog.project(config.project)},
    }
    body |= await _drives(catalog, config) | _boot(config.boot_type)
    return {key: value for key, value in body.items() if value}


def _placement(config: NutanixConfig, platform: Object) -> tuple[Identifier, list[Identifier]]:
    if not config.failure_domain:
        assert config.cluster
        return config.cluster, config.subnets
    name = config.failure_domain.name
    if not platform:
        message = f"failure domain {name} needs the Infrastructure named cluster; create it"
        raise Transient("ConnectionNotFound", message)
    for domain in platform.get("failureDomains") or []:
        if domain["name"] == name:
            cluster, *subnets = (
                parse(Identifier, reference, f"failure domain {name}")
                for reference in (domain["cluster"], *domain["subnets"])
            )
            return cluster, subnets
    raise invalid(f"Infrastructure cluster has no failure domain {name}")


async def _categories(catalog: Catalog, config: NutanixConfig, label: str | None) -> list[Object]:
    ids = []
    for category in config.categories:
        ids.append(await catalog.category(category))
        if ids[-1] is None:
            raise invalid(f"Prism Central has no category {category.key}={category.value}")
    if label:  # The installer tears a cluster down by this one, where it has made it.
        owned = Category.model_construct(key=f"kubernetes-io-cluster-{label}", value="owned")
        ids.append(await catalog.category(owned))
    return [{"extId": reference} for reference in dict.fromkeys(ids) if reference]


async def _drives(catalog: Catalog, config: NutanixConfig) -> Object:
    system = DataDisk(disk_size=config.system_disk_size, data_source=config.image)
    drives: Object = {"disks": [], "cdRoms": []}
    asked = [disk.device_properties for disk in config.data_disks]
    fixed = [(backend.bus, backend.device_index) for backend in asked if backend.device_index]
    if len(set(fixed)) < len(fixed):
        raise invalid("two dataDisks have the same adapterType and deviceIndex")
    used = set(fixed)
    for disk in (system, *config.data_disks):
        device, storage = disk.device_properties, disk.storage_config
        # Index 0 is also what an unset one reads as, so it means the first that is free.
        free = (n for n in itertools.count() if (device.bus, n) not in used)
        index = device.device_index or next(free)
        used.add((device.bus, index))
        backing = _typed("VmDisk", diskSizeBytes=disk.disk_size)
        if disk.data_source:
            image = _typed("ImageReference", imageExtId=await catalog.image(disk.data_source))
            backing["dataSource"] = {"reference": image}
        if storage.storage_container:
            backing["storageContainer"] = {"extId": str(storage.storage_container)}
        if storage.disk_mode == "Flash":
            backing["storageConfig"] = {"isFlashModeEnabled": True}
        drive = {"diskAddress": {"busType": device.bus, "index": index}, "backingInfo": backing}
        drives["cdRoms" if device.device_type == "CDRom" else "disks"].append(drive)
    return drives


def _boot(boot_type: str) -> Object:
    if boot_type == "Legacy":
        return {"bootConfig": _typed("LegacyBoot", bootOrder=["CDROM", "DISK", "NETWORK"])}
    if boot_type == "SecureBoot":
        return {"bootConfig": _typed("UefiBoot", isSecureBootEnabled=True), "machineType": "Q35"}
    return {"bootConfig": _typed("UefiBoot")} if boot_type else {}


def customization(user_data: str, hostname: str | None) -> Object:
    """Ignition is told `hostname`, and keeps all its other fields. Anything else goes as it is."""
    with suppress(ValueError, AttributeError, TypeError):
        ignition = json.loads(user_data)
        if hostname and "ignition" in ignition:
            storage = ignition["storage"] = ignition.get("storage") or {}
            files = [f for f in storage.get("files") or [] if f.get("path") != "/etc/hostname"]
            file = {"path": "/etc/hostname", "mode": 0o644, "overwrite": True}
            storage["files"] = [*files, file | {"contents": {"source": f"data:,{quote(hostname)}"}}]
            user_data = json.dumps(ignition)
    encoded = base64.b64encode(user_data.encode()).decode()
    if len(encoded) > _LONGEST_USER_DATA:
        raise invalid(f"the user data is longer than {_LONGEST_USER_DATA} characters in base64")
    script = _typed("Userdata", value=encoded)
    return {"config": _typed("CloudInit", datasourceType="CONFIG_DRIVE_V2", cloudInitScript=script)}
