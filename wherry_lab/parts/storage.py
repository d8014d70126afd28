"""The cluster's storage: one raw file for each bound claim. A new device is full of noise."""

import re
import shutil
from collections.abc import Callable
from pathlib import Path

from wherry_lab.api import key_of
from wherry_lab.base import Object, dig
from wherry_lab.images import fill_with_noise
from wherry_lab.kinds import PV, PVC, STORAGE_CLASS
from wherry_lab.part import Controller, Host, Part

DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_STATIC = "kubernetes.io/no-provisioner"
_SUFFIXES = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "T": 10**12} | {
    f"{letter}i": 1024**power for power, letter in enumerate("KMGT", 1)
}


def quantity(text: str) -> int:
    found = re.fullmatch(r"([\d.]+)(\w*)", str(text))
    assert found, text
    return int(float(found[1]) * _SUFFIXES[found[2]])


class Storage(Part):
    name = "storage"
    stories = ("import", "warm", "guest", "plan", "migrate")

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._volumes: dict[str, Path] = {}
        self._uids: dict[str, str] = {}
        self.provisioners: list[Callable[[Object, Path], bool]] = []
        """Each is offered a new claim and its file, and says whether it has filled that."""
        self.attachers: list[Callable[[str, str], bool]] = []
        """Each is told of a claim that a VM needs, and says whether that may have it yet."""
        self.holders: list[Callable[[str, str], str | None]] = []
        """Each is asked of a claim, and names the pod that has it attached, if any."""
        self.controller = Controller(self.api, self._reconcile)

    def start(self) -> None:
        self.controller.watch(PVC)

    def volume(self, namespace: str, claim: str) -> Path | None:
        return self._volumes.get(f"{namespace}/{claim}")

    def state(self) -> Object:
        return {"volumes": {claim: str(path) for claim, path in self._volumes.copy().items()}}

    def _reconcile(self, namespace: str, name: str) -> None:
        claim, key = self.api.get(PVC, namespace, name), f"{namespace}/{name}"
        uid = dig(claim, "metadata", "uid")
        if self._uids.get(key, uid) != uid:
            self._delete(self._uids.pop(key))
            del self._volumes[key]
        if not claim or (key in self._volumes and claim["status"].get("phase") == "Bound"):
            return
        if claim["status"].get("phase") == "Bound":
            # By the real controller, to a volume of a real node.
            volume = self.api.get(PV, None, claim["spec"].get("volumeName") or "none")
            if path := dig(volume, "spec", "local", "path"):
                self._uids[key], self._volumes[key] = uid, Path(path)
        elif path := self._volumes.get(key) or self._provision(claim):
            self._uids[key], self._volumes[key] = uid, path
            status = {"phase": "Bound", "capacity": claim["spec"]["resources"]["requests"]}
            self.api.patch(PVC, namespace, name, {"status": status}, "status")

    def _provision(self, claim: Object) -> Path | None:
        path = self.directory / f"{claim['metadata']['uid']}.raw"
        if any(provision(claim, path) for provision in self.provisioners):
            return path
        if not self._wants_blank_volume(claim):
            return None
        size = quantity(claim["spec"]["resources"]["requests"]["storage"])
        if claim["spec"]["volumeMode"] == "Block":
            fill_with_noise(path, size)
        else:
            (path := path.with_suffix("") / "disk.img").parent.mkdir(exist_ok=True)
        self._bind(claim)
        return path

    def _wants_blank_volume(self, claim: Object) -> bool:
        name = claim["spec"].get("storageClassName")
        found = name and self.api.get(STORAGE_CLASS, None, name)
        # An owner, such as a DataVolume, has its own way to fill it.
        if not found or found["provisioner"] == _STATIC or "ownerReferences" in claim["metadata"]:
            return False
        has_consumer = dig(claim, "metadata", "annotations", _SELECTED_NODE)
        return bool(has_consumer or found["volumeBindingMode"] == "Immediate")

    def _bind(self, claim: Object) -> None:
        """As the scheduler must see it before it places a pod."""
        meta, name = claim["metadata"], f"pvc-{claim['metadata']['uid']}"
        spec = {
            key: claim["spec"][key] for key in ("accessModes", "storageClassName", "volumeMode")
        }
        spec |= {
            "capacity": claim["spec"]["resources"]["requests"],
            "claimRef": {key: meta[key] for key in ("namespace", "name", "uid")},
            "csi": {"driver": "lab.wherry.dev", "volumeHandle": name},
        }
        self.api.apply(PV, {"metadata": {"name": name}, "spec": spec})
        bound = {"uid": meta["uid"], "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
        self.api.patch(PVC, *key_of(claim), {"metadata": bound, "spec": {"volumeName": name}})

    def _delete(self, uid: str) -> None:
        (self.directory / f"{uid}.raw").unlink(missing_ok=True)
        shutil.rmtree(self.directory / uid, ignore_errors=True)
        if self.api.patch(PV, None, f"pvc-{uid}", {"metadata": {"finalizers": None}}):
            self.api.delete(PV, None, f"pvc-{uid}")
