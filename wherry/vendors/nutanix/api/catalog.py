"""Resolving a Machine's references. Only an answer that lacks something makes one invalid."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from wherry.errors import Permanent
from wherry.resources.objects import Object, dig
from wherry.resources.openshift import Category, Gpu, Identifier
from wherry.vendors.nutanix.api.session import ImageNotFound, NoSuchPath, Session, odata

CLUSTERS = "clustermgmt/v4.0/config/clusters"
VMS_WITH_PROJECTS = "vmm/v4.2/ahv/config/vms"
_IMAGES = "vmm/v4.0/content/images"
_CACHE_SECONDS = 30


def invalid(message: str) -> Permanent:
    return Permanent("InvalidConfiguration", message)


def _is_prism_central(cluster: Object) -> bool:
    return "PRISM_CENTRAL" in dig(cluster, "config", "clusterFunction", default=[])


def _only(what: str, wanted: object, rows: list[Object]) -> Object:
    if not rows:
        raise invalid(f"Prism Central has no {what} {wanted}")
    if len(rows) > 1:
        raise invalid(f"{len(rows)} of Prism Central's {what}s are named {wanted}; give a uuid")
    return rows[0]


class Catalog:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def _find(
        self,
        what: str,
        path: str,
        wanted: Identifier,
        fits: Callable[[Object], bool] = lambda _: True,
        scope: str = "",
    ) -> str:
        field = "extId" if wanted.type == "uuid" else "name"

        async def ask() -> str:
            rows = await self._session.all(path, f"{field} eq {odata(str(wanted))}")
            exact = [row for row in rows if row.get(field) == str(wanted) and fits(row)]
            return str(_only(what, f"{wanted}{scope}", exact)["extId"])

        return await self._session.cache.get((what, wanted, scope), _CACHE_SECONDS, ask)

    async def cluster(self, wanted: Identifier) -> str:
        return await self._find("cluster", CLUSTERS, wanted, lambda c: not _is_prism_central(c))

    async def image(self, wanted: Identifier) -> str:
        if wanted.type != "uuid":
            return await self._find("image", _IMAGES, wanted)
        # Unlike clusters and subnets, images cannot be filtered by their id.
        fetch = partial(self._session.call, "GET", f"{_IMAGES}/{wanted}")
        try:
            await self._session.cache.get(("image", wanted), _CACHE_SECONDS, fetch)
        except ImageNotFound:
            raise invalid(f"Prism Central has no image {wanted}") from None
        return str(wanted)

    async def subnet(self, wanted: Identifier, cluster: str) -> str:
        def fits(subnet: Object) -> bool:
            homes = {subnet.get("clusterReference"), *(subnet.get("clusterReferenceList") or [])}
            return cluster in homes or not any(homes)  # An overlay belongs to no cluster.

        path = "networking/v4.0/config/subnets"
        return await self._find("subnet", path, wanted, fits, f" on cluster {cluster}")

    async def category(self, wanted: Category) -> str | None:
        where = f"key eq {odata(wanted.key)} and value eq {odata(wanted.value)}"
        rows = await self._session.cache.get(
            wanted, _CACHE_SECONDS, lambda: self._session.all("prism/v4.0/config/categories", where)
        )
        if not rows:
            self._session.cache.forget(wanted)
        return str(rows[0]["extId"]) if rows else None

    async def project(self, wanted: Identifier) -> str:
        try:
            await self._session.call("GET", VMS_WITH_PROJECTS, params={"$limit": 1})
        except NoSuchPath:
            message = "project needs the v4.2 API, which Prism Central offers from 7.5; remove it"
            raise invalid(message) from None
        if wanted.uuid and wanted.type == "uuid":
            return str(wanted.uuid)
        # Only v3 knows projects. Its filters are patterns, so list all and compare.
        rows: list[Object] = []
        while True:
            query = {"kind": "project", "offset": len(rows), "length": 100}
            page = (await self._session.call("POST", "nutanix/v3/projects/list", json=query)).body
            rows += page.get("entities") or []
            if not page.get("entities") or len(rows) >= page["metadata"]["total_matches"]:
                break
        exact = [row for row in rows if dig(row, "spec", "name") == wanted.name]
        return str(_only("project", wanted, exact)["metadata"]["uuid"])

    async def gpus(self, wanted: list[Gpu], cluster: str) -> list[Object]:
        """Each request takes a device of its own."""
        devices = [
            profile[f"{kind}GpuConfig"]
            for kind in (("physical", "virtual") if wanted else ())
            for profile in await self._session.all(f"{CLUSTERS}/{cluster}/{kind}-gpu-profiles")
        ]
        taken: Counter[int] = Counter()
        chosen = []
        for gpu in wanted:
            field, value = (
                ("deviceName", gpu.name) if gpu.type == "Name" else ("deviceId", gpu.device_id)
            )
            alike = [index for index, device in enumerate(devices) if device.get(field) == value]
            if not alike:
                raise invalid(f"cluster {cluster} has no GPU {value}")
            free = next((i for i in alike if taken[i] < _room(devices[i])), None)
            if free is None:
                raise Permanent("NoFreeGpu", f"cluster {cluster} has too few unused GPUs {value}")
            taken[free] += 1
            device = devices[free]
            vendor = device["vendorName"].upper().removeprefix("K")
            chosen.append(
                {"mode": device["type"], "deviceId": device["deviceId"], "vendor": vendor}
            )
        return chosen

    async def names(self, cluster: str) -> tuple[str, str]:
        """Those of Prism Central and of the cluster."""
        rows = await self._session.cache.get(
            ("clusters", cluster), 600, lambda: self._session.all(CLUSTERS)
        )
        central = next((row["name"] for row in rows if _is_prism_central(row)), "")
        return central, next((row["name"] for row in rows if row["extId"] == cluster), "")


def _room(device: Object) -> int:
    return 0 if device.get("isInUse") else int(device.get("assignable", 1))
