"""The rules of Harvester's admission webhook."""

import re
from typing import Any

from wherry_lab.api import Api, key_of
from wherry_lab.base import Object, dig
from wherry_lab.kinds import IMAGE, PVC, RESOURCE_QUOTA, STORAGE_CLASS, VM
from wherry_lab.part import Host, Index, background
from wherry_lab.parts.storage import DEFAULT_CLASS, quantity
from wherry_lab.releases import Release

BACKEND_FIELDS = ("backend", "targetStorageClassName")

_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", re.ASCII)
_CLASS_NOTE = "harvesterhci.io/storageClassName"
_RESERVED_CLASSES = ("longhorn-static", "vmstate-persistence")
_GOLDEN = "harvesterhci.io/goldenImage"
# The default of the setting overcommit-config.
_CPU_OVERCOMMIT, _MEMORY_OVERCOMMIT = 16, 1.5


class Webhook:
    def __init__(self, api: Api, release: Release) -> None:
        self._api, self.release = api, release
        self._images = Index(api, IMAGE, lambda image: [_display_name(image)])
        self._vms = Index(api, VM, _macs)

    def register(self, host: Host) -> None:
        background(self._images.follow)
        background(self._vms.follow)
        host.mutate("images.harvesterhci.io", IMAGE, self._mutate_image)
        host.mutate("vms.harvesterhci.io", VM, self._mutate_vm)
        host.mutate("claims.harvesterhci.io", PVC, self._mutate_claim)
        changes = ["CREATE", "UPDATE", "DELETE"]
        host.admit("images.harvesterhci.io", IMAGE, changes, self._image_objection)
        host.admit("vms.harvesterhci.io", VM, ["CREATE", "UPDATE"], self._vm_objection)
        host.admit("claims.harvesterhci.io", PVC, ["CREATE", "DELETE"], self._claim_objection)

    def _mutate_image(self, image: Object) -> None:
        if not self.release.has_backends:
            return
        notes, spec = image["metadata"].setdefault("annotations", {}), image["spec"]
        if name := notes.get(_CLASS_NOTE) or spec.get("targetStorageClassName") or self._default():
            notes.setdefault(_CLASS_NOTE, name)
            spec.setdefault("targetStorageClassName", name)

    def _default(self) -> str | None:
        classes = (one["metadata"] for one in self._api.list(STORAGE_CLASS))
        marked = (one for one in classes if dig(one, "annotations", DEFAULT_CLASS) == "true")
        return next((one["name"] for one in marked), None)

    def _mutate_vm(self, vm: Object) -> None:
        domain = vm["spec"]["template"]["spec"]["domain"]
        limits = dig(domain, "resources", "limits", default={})
        if "memory" in limits and self.release.one_socket:
            domain.setdefault("cpu", {})["maxSockets"] = 1
        if {"cpu", "memory"} <= limits.keys():
            domain["resources"]["requests"] = {
                "cpu": f"{1000 * quantity(limits['cpu']) // _CPU_OVERCOMMIT}m",
                "memory": f"{int(quantity(limits['memory']) / _MEMORY_OVERCOMMIT) >> 20}Mi",
            }

    def _mutate_claim(self, claim: Object) -> None:
        image = self.release.has_backends and self._api.get(IMAGE, *key_of(claim))
        if image and (self.release.all_images_golden or image["spec"].get("backend") == "cdi"):
            claim["metadata"].setdefault("annotations", {})[_GOLDEN] = "true"

    def _claim_objection(self, new: Any, old: Any) -> str | None:
        if new:
            name = new["spec"].get("storageClassName")
            return f"the storage class {name} is reserved" if name in _RESERVED_CLASSES else None
        if dig(old, "metadata", "annotations", _GOLDEN) and self._api.get(IMAGE, *key_of(old)):
            return "the claim is a golden image, and its image still exists"
        return None

    def _image_objection(self, new: Any, old: Any) -> str | None:
        if new is None:
            storage_class = dig(old, "status", "storageClassName", default="")
            for claim in self._api.list(PVC, old["metadata"]["namespace"]):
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
        if not self.release.has_backends:
            # The real CRD refuses them sooner. The lab's own accepts anything.
            if unknown := spec.keys() & BACKEND_FIELDS:
                return f'unknown field "spec.{min(unknown)}"'
        elif dig(new, "metadata", "annotations", _CLASS_NOTE) != spec.get("targetStorageClassName"):
            return "the storageClassName annotation must equal targetStorageClassName"
        for other in self._images.find(_display_name(new)):
            if key_of(other) != key_of(new):
                return "an image with the same display name exists"
        return None

    def _vm_objection(self, new: Any, old: Any) -> str | None:
        namespace, spec = new["metadata"]["namespace"], new["spec"]["template"]["spec"]
        if old:
            starts = old["spec"].get("runStrategy") == "Halted" != new["spec"].get("runStrategy")
            return self._quota_objection(namespace, spec["domain"]) if starts else None
        guest = dig(spec, "domain", "memory", "guest")
        if not (guest or dig(spec, "domain", "resources", "limits", "memory")):
            return "either memory.guest or resources.limits.memory must be set"
        imported = dig(new, "metadata", "labels", "migration.harvesterhci.io/imported") == "true"
        for volume in (
            [] if imported and not self.release.all_images_golden else spec.get("volumes", [])
        ):
            name = dig(volume, "persistentVolumeClaim", "claimName")
            if name and dig(
                self._api.get(PVC, namespace, name), "metadata", "annotations", _GOLDEN
            ):
                return f"PVC {name} is a golden image"
        for mac in sorted(_macs(new)):
            if any(key_of(other) != key_of(new) for other in self._vms.find(mac)):
                return f"duplicate MAC address {mac}"
        return None

    def _quota_objection(self, namespace: str, domain: Object) -> str | None:
        """The stand-in runs no pods, so none of the quota is ever used."""
        for quota in self._api.list(RESOURCE_QUOTA, namespace):
            for name, asked in dig(domain, "resources", "limits", default={}).items():
                hard = dig(quota, "spec", "hard", f"limits.{name}")
                if hard and quantity(asked) > quantity(hard):
                    return f"{name} insufficient resources due to resource quota"
        return None


def _display_name(image: Object) -> str:
    return f"{image['metadata']['namespace']}/{dig(image, 'spec', 'displayName')}"


def _macs(vm: Object) -> set[str]:
    cards = dig(vm, "spec", "template", "spec", "domain", "devices", "interfaces", default=[])
    return {card["macAddress"] for card in cards if "macAddress" in card}
