"""The cluster's storage: one raw file for each bound claim."""

import re
from collections.abc import Callable
from pathlib import Path

from wherry_lab.base import Object
from wherry_lab.kinds import PVC
from wherry_lab.part import Controller, Host, Part

DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
_SUFFIXES = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "T": 10**12} | {
    f"{letter}i": 1024**power for power, letter in enumerate("KMGT", 1)
}


def quantity(text: str) -> int:
    found = re.fullmatch(r"([\d.]+)(\w*)", str(text))
    assert found, text
    return int(float(found[1]) * _SUFFIXES[found[2]])


class Storage(Part):
    name = "storage"
    stories = ("import", "plan", "migrate")

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._volumes: dict[str, Path] = {}
        self.provisioners: list[Callable[[Object, Path], bool]] = []
        """Each is offered a new claim and its file, and says whether it has filled that."""
        self.attachers: list[Callable[[str, str], bool]] = []
        """Each is told of a claim that a VM needs, and says whether that may have it yet."""
        self.controller = Controller(self.api, self._reconcile)

    def start(self) -> None:
        self.controller.watch(PVC)

    def volume(self, namespace: str, claim: str) -> Path | None:
        return self._volumes.get(f"{namespace}/{claim}")

    def state(self) -> Object:
        return {"volumes": {claim: str(path) for claim, path in self._volumes.copy().items()}}

    def _reconcile(self, namespace: str, name: str) -> None:
        claim, key = self.api.get(PVC, namespace, name), f"{namespace}/{name}"
        path = self.directory / f"{claim['metadata']['uid']}.raw" if claim else None
        if self._volumes.get(key, path) != path:
            self._volumes.pop(key).unlink()
        if not path or claim["status"].get("phase") == "Bound":
            return
        if key in self._volumes or any(provision(claim, path) for provision in self.provisioners):
            self._volumes[key] = path
            status = {"phase": "Bound", "capacity": claim["spec"]["resources"]["requests"]}
            self.api.patch(PVC, namespace, name, {"status": status}, "status")
