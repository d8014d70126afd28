"""What Prism Central has before any VM is made."""

import uuid

from wherry_lab.base import Object


def ext_id(name: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, name))


def _cluster(name: str, function: str) -> Object:
    return {"extId": ext_id(name), "name": name, "config": {"clusterFunction": [function]}}


def _subnet(name: str, cluster: str | None) -> Object:
    home = {"clusterReference": ext_id(cluster)} if cluster else {}
    return {"extId": ext_id(f"{cluster}/{name}"), "name": name} | home


def _gpu(slot: int, used: bool) -> Object:
    config = {
        "type": "PASSTHROUGH_COMPUTE",
        "deviceId": 7864,
        "deviceName": "Tesla T4",
        "vendorName": "NVIDIA",
        "isInUse": used,
        "assignable": 1,
        "mode": "USED_FOR_PASSTHROUGH" if used else "UNUSED",
    }
    return {"extId": ext_id(f"gpu{slot}"), "physicalGpuConfig": config}


CLUSTERS = [_cluster("Unnamed", "PRISM_CENTRAL"), _cluster("pe1", "AOS"), _cluster("Rack 2", "AOS")]
SUBNETS = [_subnet("machines", "pe1"), _subnet("machines", "Rack 2"), _subnet("overlay", None)]
IMAGES = [
    {"extId": ext_id(key), "name": key.rstrip("+"), "type": "DISK_IMAGE"}
    for key in ("rhcos", "Bob's tools", "twin", "twin+")
]
CATEGORIES = [
    {"extId": ext_id(f"{key}={value}"), "key": key, "value": value}
    for key, value in (("kubernetes-io-cluster-lab", "owned"), ("app", "web"), ("app", "db"))
]
PROJECTS = [
    {"metadata": {"uuid": ext_id(name)}, "spec": {"name": name}} for name in ("ops", "ops2")
]

LISTS: dict[str, list[Object]] = {
    "clustermgmt/v4.0/config/clusters": CLUSTERS,
    "networking/v4.0/config/subnets": SUBNETS,
    "vmm/v4.0/content/images": IMAGES,
    "prism/v4.0/config/categories": CATEGORIES,
} | {
    f"clustermgmt/v4.0/config/clusters/{cluster['extId']}/{kind}-gpu-profiles": (
        [_gpu(0, True), _gpu(1, False)] if (cluster["name"], kind) == ("pe1", "physical") else []
    )
    for cluster in CLUSTERS
    for kind in ("physical", "virtual")
}
