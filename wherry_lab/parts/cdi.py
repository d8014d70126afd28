"""CDI: DataVolumes that are really fetched and converted, by an importer that never gives up."""

import math
import os
import time
from collections import Counter
from pathlib import Path
from typing import Any

import requests

from wherry_lab.api import Resource, key_of
from wherry_lab.base import LabError, Object, dig
from wherry_lab.crds import ForeignCrd
from wherry_lab.downloads import Downloads
from wherry_lab.guest import MIB
from wherry_lab.images import image_to_raw
from wherry_lab.kinds import DATA_VOLUME, PVC, STORAGE_CLASS
from wherry_lab.objects import condition_list, owned_by
from wherry_lab.part import Controller, Host, Part, control
from wherry_lab.parts.storage import DEFAULT_CLASS, Storage, quantity

PROFILE = Resource("cdi.kubevirt.io/v1beta1", "StorageProfile", "storageprofiles", namespaced=False)

_BLOCK = {"accessModes": ["ReadWriteMany"], "volumeMode": "Block"}
_FILESYSTEM = {"accessModes": ["ReadWriteOnce"], "volumeMode": "Filesystem"}
# CDI knows the modes of well-known provisioners only.
_KNOWN = {
    "driver.longhorn.io": _BLOCK,
    "rbd.csi.ceph.com": _BLOCK,
    "kubevirt.io.hostpath-provisioner": _FILESYSTEM,
}
_CLASSES = {
    "ceph-block": ("rbd.csi.ceph.com", "Immediate"),
    "hostpath": ("kubevirt.io.hostpath-provisioner", "WaitForFirstConsumer"),
    "unheard-of": ("csi.example.com", "Immediate"),
}
IMMEDIATE = "cdi.kubevirt.io/storage.bind.immediate.requested"
_OVERHEAD = 0.06
_BACKOFF_SECONDS = 0.4


class Cdi(Part):
    name = "cdi"
    stories = ("import", "warm", "guest", "plan")
    crds = (
        ForeignCrd(
            DATA_VOLUME, "import/crds/cdi.kubevirt.io_datavolumes.yaml", short_names=("dv",)
        ),
        ForeignCrd(PROFILE, status_subresource=False),
    )

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._downloads = Downloads(silence_seconds=600)
        self._crashes: Counter[str] = Counter()

    def start(self) -> None:
        for name, (provisioner, binding) in _CLASSES.items():
            fields = {"provisioner": provisioner, "volumeBindingMode": binding}
            self.api.apply(STORAGE_CLASS, {"metadata": {"name": name}} | fields)
        self.host.part(Storage).provisioners.append(self._hand_over)
        self.host.admit("datavolume-validate.cdi.kubevirt.io", DATA_VOLUME, ["CREATE"], _objection)
        Controller(self.api, self._write_profile).watch(STORAGE_CLASS)
        Controller(self.api, self._reconcile).watch(DATA_VOLUME).watch(PVC)

    @control
    def crash(self, namespace: str, times: int) -> None:
        """Have the namespace's importers die that many times, each after its download."""
        self._crashes[namespace] = times

    @control
    def hold(self, namespace: str, held: bool = True) -> None:
        """Keep the namespace's importers from starting."""
        self._downloads.hold(namespace, held)

    def reset(self) -> None:
        self._crashes.clear()
        self._downloads.reset()

    def _write_profile(self, _: None, name: str) -> None:
        if found := self.api.get(STORAGE_CLASS, None, name):
            modes = _KNOWN.get(found["provisioner"])
            status = {"storageClass": name} | ({"claimPropertySets": [modes]} if modes else {})
            self.api.apply(PROFILE, {"metadata": {"name": name}, "spec": {}, "status": status})

    def _reconcile(self, namespace: str, name: str) -> None:
        self._downloads.await_release(namespace)
        volume = self.api.get(DATA_VOLUME, namespace, name)
        if not volume or dig(volume, "status", "phase") == "Succeeded":
            return
        claim = self.api.get(PVC, namespace, name)
        if claim is None:
            self._make_claim(volume)
        elif claim["metadata"].get("ownerReferences") != owned_by(volume):
            self._show(volume, None, Bound=("False", "ErrResourceExists", f"{name} already exists"))
        elif claim["status"].get("phase") == "Bound":
            self._filled(claim).unlink(missing_ok=True)
            done = {"Bound": ("True", "Bound", ""), "Ready": ("True", "", "")}
            self._show(
                volume, "Succeeded", Running=("False", "Completed", "Import Complete"), **done
            )
        elif self._awaits_consumer(volume, claim):
            self._show(volume, "WaitForFirstConsumer", Bound=("False", "Pending", "PVC Pending"))
        elif not self._filled(claim).exists():
            self._run_importer(volume, claim)

    def _make_claim(self, volume: Object) -> None:
        spec = dict(volume["spec"].get("pvc") or volume["spec"]["storage"])
        defaults = (
            one["metadata"]["name"]
            for one in self.api.list(STORAGE_CLASS)
            if dig(one, "metadata", "annotations", DEFAULT_CLASS) == "true"
        )
        name = spec["storageClassName"] = spec.get("storageClassName") or next(defaults, "")
        if "storage" in volume["spec"]:
            profile = self.api.get(PROFILE, None, name) if name else None
            spec = dig(profile, "status", "claimPropertySets", default=[{}])[0] | spec
            if "accessModes" not in spec:
                message = f"no accessMode specified in StorageProfile {name}"
                self._show(volume, None, Bound=("False", "ErrClaimNotValid", message))
                return
            if spec.get("volumeMode") != "Block":
                size = math.ceil(_requested(spec) * (1 + _OVERHEAD) / MIB) * MIB
                spec["resources"] = {"requests": {"storage": str(size)}}
        metadata = {key: volume["metadata"].get(key) for key in ("namespace", "name", "labels")}
        metadata["ownerReferences"] = owned_by(volume)
        self.api.create(PVC, {"metadata": metadata, "spec": spec})

    def _awaits_consumer(self, volume: Object, claim: Object) -> bool:
        found = self.api.get(STORAGE_CLASS, None, claim["spec"]["storageClassName"])
        late = dig(found, "volumeBindingMode") == "WaitForFirstConsumer"
        return late and IMMEDIATE not in volume["metadata"].get("annotations", {})

    def _run_importer(self, volume: Object, claim: Object) -> None:
        scratch = self._filled(claim).with_suffix(".scratch")
        raw = scratch.with_suffix(".partial")
        self._show(volume, "ImportInProgress", Running=("True", "Pod is running", ""))
        try:
            self._import(volume, claim, scratch, raw)
        except (LabError, requests.RequestException) as error:
            restarts = dig(volume, "status", "restartCount", default=0) + 1
            self._status(volume, restartCount=restarts)
            crashed = ("False", "Error", f"Unable to process data: {error}")
            self._show(volume, "ImportInProgress", Running=crashed)
            time.sleep(_BACKOFF_SECONDS * min(restarts, 5))
        else:
            raw.rename(self._filled(claim))
            self.host.part(Storage).controller.poke(key_of(claim))
        finally:
            scratch.unlink(missing_ok=True)
            raw.unlink(missing_ok=True)

    def _import(self, volume: Object, claim: Object, scratch: Path, raw: Path) -> None:
        http, namespace = volume["spec"]["source"]["http"], claim["metadata"]["namespace"]
        algorithm, _, expected = http.get("checksum", "sha256:").partition(":")
        digest = self._downloads.fetch(
            namespace,
            http["url"],
            scratch,
            algorithm,
            lambda percent: self._status(volume, progress=f"{percent:.2f}%"),
        )
        if self._crashes[namespace] > 0:
            self._crashes[namespace] -= 1
            raise LabError(f"unable to stream {http['url']} to scratch space: unexpected EOF")
        if expected not in ("", digest):
            raise LabError("checksum mismatch")
        usable = _requested(claim["spec"])
        if claim["spec"].get("volumeMode") != "Block":
            usable = int(usable / (1 + _OVERHEAD)) // MIB * MIB
        if (size := image_to_raw(scratch, raw)) > usable:
            raise LabError(f"virtual image size {size} is larger than available storage {usable}")
        # The guest gets all that was asked for, not only what the image had.
        os.truncate(raw, usable)

    def _filled(self, claim: Object) -> Path:
        return self.directory / f"{claim['metadata']['uid']}.raw"

    def _hand_over(self, claim: Object, path: Path) -> bool:
        if filled := self._filled(claim).exists():
            os.link(self._filled(claim), path)
        return filled

    def _show(self, volume: Object, phase: str | None, **conditions: tuple[str, str, str]) -> None:
        progress = "100.0%" if phase == "Succeeded" else "N/A"
        self._status(volume, phase=phase, progress=progress, conditions=condition_list(conditions))

    def _status(self, volume: Object, **status: Any) -> None:
        patch = {"metadata": {"uid": volume["metadata"]["uid"]}, "status": status}
        self.api.patch(DATA_VOLUME, *key_of(volume), patch, "status")


def _requested(spec: Object) -> int:
    return quantity(spec["resources"]["requests"]["storage"])


def _objection(new: Any, _: Any) -> str | None:
    spec = new["spec"]
    if ("pvc" in spec) == ("storage" in spec):
        return "exactly one of spec.pvc and spec.storage must be given"
    if not dig(spec, "source", "http", "url", default="").startswith(("http://", "https://")):
        return "spec.source Invalid source URL"
    if not dig(spec.get("pvc") or spec["storage"], "resources", "requests", "storage"):
        return "storage size is missing"
    return None
