"""Images that are really downloaded, and claims that are cloned from them."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import requests

from wherry_lab.api import ApiError, Resource, key_of
from wherry_lab.base import LabError, Object, dig, upstream_dir, wait_for
from wherry_lab.connections import direct_session
from wherry_lab.crds import ForeignCrd
from wherry_lab.downloads import Downloads
from wherry_lab.images import copy_sparse, image_to_raw
from wherry_lab.kinds import CRD, DATA_VOLUME, IMAGE, NAMESPACE, NETWORK, PVC, STORAGE_CLASS
from wherry_lab.objects import condition_list, holds, owned_by
from wherry_lab.part import Controller, Host, Part, control
from wherry_lab.parts.cdi import IMMEDIATE
from wherry_lab.parts.harvester.webhook import BACKEND_FIELDS, Webhook
from wherry_lab.parts.kubevirt import KubeVirt
from wherry_lab.parts.storage import DEFAULT_CLASS, Storage, quantity
from wherry_lab.releases import HARVESTER_RELEASES, NEWEST_HARVESTER

SETTING = Resource("harvesterhci.io/v1beta1", "Setting", "settings", namespaced=False)
LONGHORN_VOLUME = Resource("longhorn.io/v1beta2", "Volume", "volumes")

_IMAGE_CRD = ForeignCrd(
    IMAGE, "import/crds/harvesterhci.io_virtualmachineimages.yaml", status_subresource=False
)
_LONGHORN = "longhorn-system"
_RETRY_SECONDS = 0.3
_IMPORTING = {"Initialized": ("True", "Initialized", ""), "Imported": ("Unknown", "Importing", "")}
_IMPORTED = _IMPORTING | {"Imported": ("True", "Imported", "")}


class Harvester(Part):
    name = "harvester"
    stories = ("import", "warm", "guest", "plan")
    crds = (
        _IMAGE_CRD,
        ForeignCrd(SETTING, status_subresource=False),
        ForeignCrd(LONGHORN_VOLUME, status_subresource=False),
        ForeignCrd(
            NETWORK,
            "import/crds/k8s.cni.cncf.io_network-attachment-definitions.yaml",
            status_subresource=False,
        ),
    )

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._backing: dict[str, Path] = {}
        self._replicated: dict[str, float] = {}
        self._replica_seconds: dict[str, float] = {}
        self._webhook = Webhook(self.api, HARVESTER_RELEASES[NEWEST_HARVESTER])
        self._downloads = Downloads(self._webhook.release.silence_seconds)

    def start(self) -> None:
        # The stock class names no dataEngine.
        metadata = {"name": "harvester-longhorn", "annotations": {DEFAULT_CLASS: "true"}}
        longhorn = {"provisioner": "driver.longhorn.io", "parameters": {"migratable": "true"}}
        self.api.apply(STORAGE_CLASS, {"metadata": metadata} | longhorn)
        self.api.apply(STORAGE_CLASS, {"metadata": {"name": "longhorn-static"}} | longhorn)
        vlan = {"metadata": {"namespace": "default", "name": "vlan1"}, "spec": {"config": "{}"}}
        self.api.apply(NETWORK, vlan)
        self.host.part(Storage).provisioners.append(self._clone)
        self.host.part(Storage).attachers.append(self._attach)
        self.api.apply(NAMESPACE, {"metadata": {"name": _LONGHORN}})
        self._webhook.register(self.host)
        self.install(NEWEST_HARVESTER)
        Controller(self.api, self._reconcile).watch(IMAGE).watch(DATA_VOLUME)

    @control
    def install(self, release: str) -> None:
        """Be this release from now on."""
        before, new = self._webhook.release, HARVESTER_RELEASES[release]
        self._webhook.release, self._downloads.silence_seconds = new, new.silence_seconds
        self.host.part(KubeVirt).rules = new.kubevirt
        self.api.apply(SETTING, {"metadata": {"name": "server-version"}, "value": new.version})
        if new.has_backends != before.has_backends and upstream_dir():
            self._replace_crd(has_backends=new.has_backends)

    def _replace_crd(self, *, has_backends: bool) -> None:
        crd = _IMAGE_CRD.manifest()
        schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        for field in () if has_backends else BACKEND_FIELDS:
            del schema["properties"]["spec"]["properties"][field]
        self.api.patch(CRD, None, crd["metadata"]["name"], crd)
        spec = {"displayName": "probe", "sourceType": "upload"}
        probe = IMAGE.manifest({"metadata": {"name": "probe"}, "spec": spec})

        def is_served() -> bool:
            with suppress(ApiError):
                made = self.api.call("POST", IMAGE.path(_LONGHORN), probe, dryRun="All")
                return ("backend" in made["spec"]) == has_backends
            return False

        wait_for(is_served, "the image's CRD to be replaced")

    @control
    def slow_replicas(self, namespace: str, seconds: float) -> None:
        """How long the namespace's next images take to reach all replicas."""
        self._replica_seconds[namespace] = seconds

    @control
    def flip(self, namespace: str, downloads: int) -> None:
        """Flip one bit in each of the namespace's next downloads."""
        self._downloads.flips[namespace] = downloads

    @control
    def hold(self, namespace: str, held: bool = True) -> None:
        """Keep the namespace's downloads from starting."""
        self._downloads.hold(namespace, held)

    def reset(self) -> None:
        self._downloads.reset()
        if self._webhook.release != HARVESTER_RELEASES[NEWEST_HARVESTER]:
            self.install(NEWEST_HARVESTER)

    def _reconcile(self, namespace: str, name: str) -> None:
        self._downloads.await_release(namespace)
        image = self.api.get(IMAGE, namespace, name)
        raw = self.directory / f"{namespace}_{name}.raw"
        if image is None:
            raw.unlink(missing_ok=True)
        elif holds(image, "Imported") or holds(image, "RetryLimitExceeded"):
            return
        elif image["spec"].get("backend") == "cdi":
            self._delegate(image)
        else:
            self._fetch(image, raw)

    def _report(
        self,
        image: Object,
        conditions: dict[str, tuple[str, str, str]] | None = None,
        **status: Any,
    ) -> None:
        if conditions:
            status["conditions"] = condition_list(conditions)
        patch = {"metadata": {"uid": image["metadata"]["uid"]}, "status": status}
        self.api.patch(IMAGE, *key_of(image), patch)

    def _delegate(self, image: Object) -> None:
        """The cdi backend. Whatever goes wrong in the DataVolume, the image only says Importing."""
        (namespace, name), spec = key_of(image), image["spec"]
        volume = self.api.get(DATA_VOLUME, namespace, name)
        if volume is None:
            size, virtual_size = self._measure(spec["url"])
            self._report(image, _IMPORTING, size=size, virtualSize=virtual_size, progress=0)
            storage = {
                "storageClassName": spec["targetStorageClassName"],
                "resources": {"requests": {"storage": str(virtual_size)}},
            }
            metadata = {"namespace": namespace, "name": name, "annotations": {IMMEDIATE: "true"}}
            self.api.create(
                DATA_VOLUME,
                {
                    "metadata": metadata | {"ownerReferences": owned_by(image)},
                    "spec": {"source": {"http": {"url": spec["url"]}}, "storage": storage},
                },
            )
        elif volume["metadata"].get("ownerReferences") != owned_by(image):
            return
        elif dig(volume, "status", "phase") == "Succeeded":
            self._report(image, _IMPORTED, progress=100)

    def _fetch(self, image: Object, raw: Path) -> None:
        meta, spec = image["metadata"], image["spec"]
        report = partial(self._report, image)
        storage_class, file = f"lh-{meta['uid']}", raw.with_suffix(".download")
        report(_IMPORTING, storageClassName=storage_class, appliedUrl=spec["url"], progress=0)
        try:
            size = self._download(image, file, lambda percent: report(progress=percent))
            virtual_size = image_to_raw(file, raw)
        except (LabError, requests.RequestException) as error:
            failed = dig(image, "status", "failed", default=0) + 1
            exceeded = {"RetryLimitExceeded": ("True", "RetryLimitExceeded", str(error))}
            time.sleep(_RETRY_SECONDS)
            report(_IMPORTING | exceeded if failed > spec.get("retry", 3) else None, failed=failed)
            return
        finally:
            file.unlink(missing_ok=True)
        self._backing[storage_class] = raw
        delay = self._replica_seconds.get(meta["namespace"], self._webhook.release.replica_seconds)
        self._replicated[storage_class] = time.monotonic() + delay
        report(_IMPORTED, progress=100, size=size, virtualSize=virtual_size)

    def _download(self, image: Object, file: Path, progress: Callable[[int], None]) -> int:
        url, namespace = image["spec"]["url"], image["metadata"]["namespace"]
        self._head(url)
        digest = self._downloads.fetch(namespace, url, file, "sha512", progress)
        if (size := file.stat().st_size) % 512:
            raise LabError(f"the file's size {size} is not a multiple of 512")
        if image["spec"].get("checksum") not in (None, "", digest):
            raise LabError("the file's checksum differs from the expected one")
        return size

    def _clone(self, claim: Object, path: Path) -> bool:
        spec = claim["spec"]
        backing = self._backing.get(spec.get("storageClassName"))
        if not backing or (spec["accessModes"], spec["volumeMode"]) != (["ReadWriteMany"], "Block"):
            return False
        if quantity(spec["resources"]["requests"]["storage"]) < backing.stat().st_size:
            return False
        copy_sparse(backing, path)
        bound = {"spec": {"volumeName": f"pvc-{claim['metadata']['uid']}"}}
        self.api.patch(PVC, *key_of(claim), bound)
        return True

    def _attach(self, namespace: str, name: str) -> bool:
        """Longhorn attaches a volume only once every replica has a copy of its image."""
        claim = self.api.get(PVC, namespace, name)
        replicated = self._replicated.get(dig(claim, "spec", "storageClassName"))
        if replicated is None:
            return True
        left = replicated - time.monotonic()
        volume = {"namespace": _LONGHORN, "name": claim["spec"]["volumeName"]}
        state = "attaching" if left > 0 else "attached"
        self.api.apply(LONGHORN_VOLUME, {"metadata": volume, "status": {"state": state}})
        if left > 0:
            threading.Timer(left, self.host.part(KubeVirt).look_at_users, [namespace, name]).start()
        return left <= 0

    def _head(self, url: str) -> requests.Response:
        with direct_session() as session:
            answer = session.head(url, timeout=self._downloads.silence_seconds)
        if answer.status_code != 200:
            raise LabError(f"HEAD {url} answered {answer.status_code}")
        return answer

    def _measure(self, url: str) -> tuple[int, int]:
        """The file's size and the guest's. Anything but qcow2 is taken for raw."""
        size, seconds = (
            int(self._head(url).headers["Content-Length"]),
            self._downloads.silence_seconds,
        )
        with direct_session() as session:
            head = session.get(url, headers={"Range": "bytes=0-127"}, timeout=seconds).content
        return size, int.from_bytes(head[24:32]) if head.startswith(b"QFI\xfb") else size
