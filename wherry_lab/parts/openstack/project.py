"""One OpenStack project with an ordinary member, and the servers that the lab puts in it."""

import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from wherry_lab.base import LabError, Object, wait_for
from wherry_lab.parts.openstack.config import REGION

NETWORKS = {"private": "192.0.2.0/24", "storage": "198.51.100.0/24"}


def connect(login: Object) -> Any:
    import openstack

    return openstack.connect(
        **login,
        region_name=REGION,
        interface="internal",
        load_yaml_config=False,
        load_envvars=False,
    )


def _reach(status: str, read: Callable[[], Any]) -> None:
    def check() -> bool:
        found = read()
        if found.status.lower() == "error":
            raise LabError(f"OpenStack could not make {found.name}; see its logs in the lab")
        return bool(found.status == status)

    wait_for(check, f"OpenStack to report {status}", 300)


class Project:
    def __init__(self, admin: Any, admin_login: Object, name: str) -> None:
        self._admin, identity = admin, admin.identity
        self.password = secrets.token_hex(12)
        self.id = identity.create_project(name=name, domain_id="default").id
        self.user = identity.create_user(name=name, password=self.password, domain_id="default")
        identity.assign_project_role_to_user(self.id, self.user, identity.find_role("member"))
        own = {"username": name, "project_name": name, "password": self.password}
        self.cloud = connect(admin_login | own)
        self.servers: dict[str, str] = {}
        self._networks: dict[str, str] = {}
        self._seeded: set[str] = set()

    def add_server(
        self,
        name: str,
        disks: list[str],
        boot: str = "volume",
        networks: tuple[str, ...] = ("private",),
        properties: Object | None = None,
        flavor: Object | None = None,
        keep_image: bool = True,
        **more: Any,
    ) -> str:
        """`disks` are raw files, each of which begins a disk of 1 GiB. `properties` are the boot
        image's, and `boot` is volume or image.
        """
        compute = self.cloud.compute
        images = [self._image(Path(disks[0]), properties or {})]
        images += [self._image(Path(disk), {}) for disk in disks[1:]]
        first = int(boot == "image")
        with ThreadPoolExecutor() as pool:
            volumes = list(pool.map(self._volume, images[first:]))
        mappings = [{"uuid": volume, "source_type": "volume"} for volume in volumes]
        mappings = [one | {"destination_type": "volume"} for one in mappings]
        if boot == "image":
            mappings.insert(0, {"uuid": images[0], "source_type": "image"})
            mappings[0]["destination_type"], more["image_id"] = "local", images[0]
        server = compute.create_server(
            name=name,
            flavor_id=self._flavor(**flavor or {}),
            networks=[{"uuid": self._network(network)} for network in networks] or "none",
            block_device_mapping=[
                one | {"boot_index": -1 if index else 0} for index, one in enumerate(mappings)
            ],
            **more,
        )
        _reach("ACTIVE", lambda: compute.get_server(server.id))
        if not keep_image:
            self.cloud.image.delete_image(images[0])
        self.servers[name] = server.id
        return str(server.id)

    def act(self, name: str, action: str, status: str) -> None:
        compute, server = self.cloud.compute, self.servers[name]
        getattr(compute, f"{action}_server")(server)
        _reach(status, lambda: compute.get_server(server))

    def leftovers(self) -> list[Object]:
        """The images, volumes and snapshots that the lab did not make."""
        storage = self.cloud.block_storage
        kinds = {
            "image": self.cloud.image.images(owner=self.id),
            "volume": storage.volumes(),
            "snapshot": storage.snapshots(),
        }
        return [
            {"kind": kind, "id": one.id, "name": one.name, "size": one.size}
            for kind, found in kinds.items()
            for one in found
            if one.id not in self._seeded
        ]

    def _flavor(self, extra_specs: Object | None = None, **size: int) -> str:
        compute = self._admin.compute
        flavor = compute.create_flavor(
            name=f"lab-{secrets.token_hex(3)}", **{"vcpus": 2, "ram": 512, "disk": 1} | size
        )
        if extra_specs:
            compute.create_flavor_extra_specs(flavor, extra_specs)
        return str(flavor.id)

    def _network(self, name: str) -> str:
        if name not in self._networks:
            neutron = self.cloud.network
            made = self._networks[name] = neutron.create_network(name=name).id
            neutron.create_subnet(
                network_id=made, ip_version=4, cidr=NETWORKS[name], is_dhcp_enabled=False
            )
        return self._networks[name]

    def _image(self, raw: Path, properties: Object) -> str:
        glance = self.cloud.image
        described = {"name": raw.stem, "disk_format": "raw", "container_format": "bare"}
        image = glance.post("/images", json=described | properties, raise_exc=True).json()["id"]
        self._seeded.add(image)
        binary = {"Content-Type": "application/octet-stream"}
        with raw.open("rb") as file:
            glance.put(f"/images/{image}/file", data=file, headers=binary, raise_exc=True)
        return str(image)

    def _volume(self, image: str) -> str:
        storage = self.cloud.block_storage
        volume = storage.create_volume(size=1, image_id=image, name=f"from-{image}").id
        self._seeded.add(volume)
        _reach("available", lambda: storage.get_volume(volume))
        return str(volume)
