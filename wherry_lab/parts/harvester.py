"""Harvester with Longhorn: images that are really downloaded, claims cloned from them, and the
rules of its webhook."""

import re
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import requests

from wherry_lab.api import key_of
from wherry_lab.base import LabError, Object, dig
from wherry_lab.connections import direct_session
from wherry_lab.crds import ForeignCrd
from wherry_lab.downloads import Downloads
from wherry_lab.images import copy_sparse, image_to_raw
from wherry_lab.kinds import DATA_VOLUME, IMAGE, NETWORK, PVC, STORAGE_CLASS, VM
from wherry_lab.objects import condition_list, holds, owned_by
from wherry_lab.part import Controller, Host, Part, control
from wherry_lab.parts.cdi import IMMEDIATE
from wherry_lab.parts.storage import DEFAULT_CLASS, Storage, quantity

_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", re.ASCII)
_SILENCE_SECONDS = 30
_RETRY_SECONDS = 0.3
_IMPORTING = {"Initialized": ("True", "Initialized", ""), "Imported": ("Unknown", "Importing", "")}
_IMPORTED = _IMPORTING | {"Imported": ("True", "Imported", "")}


class Harvester(Part):
    name = "harvester"
    stories = ("import", "plan")
    crds = (
        ForeignCrd(
            IMAGE, "import/crds/harvesterhci.io_virtualmachineimages.yaml", status_subresource=False
        ),
        ForeignCrd(
            NETWORK,
            "import/crds/k8s.cni.cncf.io_network-attachment-definitions.yaml",
            status_subresource=False,
        ),
    )

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._backing: dict[str, Path] = {}
        self._downloads = Downloads(_SILENCE_SECONDS)

    def start(self) -> None:
        # The stock class names no dataEngine.
        metadata = {"name": "harvester-longhorn", "annotations": {DEFAULT_CLASS: "true"}}
        self.api.apply(STORAGE_CLASS, {"metadata": metadata, "provisioner": "driver.longhorn.io"})
        vlan = {"metadata": {"namespace": "default", "name": "vlan1"}, "spec": {"config": "{}"}}
        self.api.apply(NETWORK, vlan)
        self.host.part(Storage).provisioners.append(self._clone)
        operations = ["CREATE", "UPDATE", "DELETE"]
        self.host.admit("images.harvesterhci.io", IMAGE, operations, self._image_objection)
        self.host.admit("vms.harvesterhci.io", VM, ["CREATE"], self._vm_objection)
        Controller(self.api, self._reconcile).watch(IMAGE).watch(DATA_VOLUME)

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
            size, virtual_size = _measure(spec["url"])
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
        report(_IMPORTED, progress=100, size=size, virtualSize=virtual_size)

    def _download(self, image: Object, file: Path, progress: Callable[[int], None]) -> int:
        url, namespace = image["spec"]["url"], image["metadata"]["namespace"]
        _head(url)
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
        return True

    def _image_objection(self, new: Any, old: Any) -> str | None:
        if new is None:
            storage_class = dig(old, "status", "storageClassName", default="")
            for claim in self.api.list(PVC, old["metadata"]["namespace"]):
                if claim["spec"].get("storageClassName") == storage_class:
                    return f"the image is used by volume {claim['metadata']['name']}"
            return None
        spec, name = new["spec"], new["spec"].get("displayName", "")
        if old:
            changed = [
                key for key in ("displayName", "url") if spec.get(key) != old["spec"].get(key)
            ]
            return f"{changed[0]} cannot be modified" if changed else None
        if not _LABEL_VALUE.fullmatch(name):
            return "displayName is not a valid label value"
        noted = dig(new, "metadata", "annotations", "harvesterhci.io/storageClassName")
        if noted != spec.get("targetStorageClassName"):
            return "the storageClassName annotation must equal targetStorageClassName"
        for other in self.api.list(IMAGE, new["metadata"]["namespace"]):
            if other["spec"]["displayName"] == name and key_of(other) != key_of(new):
                return "an image with the same display name exists"
        return None

    def _vm_objection(self, new: Any, _: Any) -> str | None:
        namespace, spec = new["metadata"]["namespace"], new["spec"]["template"]["spec"]
        guest = dig(spec, "domain", "memory", "guest")
        if not (guest or dig(spec, "domain", "resources", "limits", "memory")):
            return "either memory.guest or resources.limits.memory must be set"
        imported = dig(new, "metadata", "labels", "migration.harvesterhci.io/imported") == "true"
        for volume in [] if imported else spec.get("volumes", []):
            claim = dig(volume, "persistentVolumeClaim", "claimName")
            if claim and self.api.get(IMAGE, namespace, claim):
                return f"PVC {claim} is a golden image"
        for other in self.api.list(VM) if _macs(new) else []:
            if key_of(other) != key_of(new) and (taken := _macs(new) & _macs(other)):
                return f"duplicate MAC address {min(taken)}"
        return None


def _head(url: str) -> requests.Response:
    with direct_session() as session:
        answer = session.head(url, timeout=_SILENCE_SECONDS)
    if answer.status_code != 200:
        raise LabError(f"HEAD {url} answered {answer.status_code}")
    return answer


def _measure(url: str) -> tuple[int, int]:
    """The file's size and the guest's. Anything but qcow2 is taken for raw."""
    size = int(_head(url).headers["Content-Length"])
    with direct_session() as session:
        head = session.get(url, headers={"Range": "bytes=0-127"}, timeout=_SILENCE_SECONDS).content
    return size, int.from_bytes(head[24:32]) if head.startswith(b"QFI\xfb") else size


def _macs(vm: Object) -> set[str]:
    cards = dig(vm, "spec", "template", "spec", "domain", "devices", "interfaces", default=[])
    return {card["macAddress"] for card in cards if "macAddress" in card}
