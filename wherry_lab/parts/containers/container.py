"""One pod's container, as a process with a loopback address of its own."""

import base64
import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

from wherry_lab.base import CONVERSION_IMAGE, Object
from wherry_lab.processes import kill_descendants, python_env

_INSIDE = Path(__file__).with_name("inside")
_DEBIANS_PYTHON = "/usr/bin/python3"


class Container:
    def __init__(self, directory: Path, pod: Object) -> None:
        self.directory, (self._spec,) = directory, pod["spec"]["containers"]
        self.uid, self.restarts = pod["metadata"]["uid"], -1
        self.converts = self._spec["image"] == CONVERSION_IMAGE
        self.log = directory / "log" if self.converts else directory.parent / "containers.log"
        self.claims = [
            volume["persistentVolumeClaim"]["claimName"]
            for volume in pod["spec"]["volumes"]
            if "persistentVolumeClaim" in volume
        ]
        self.ip = ".".join(["127", *(str(random.randint(1, 254)) for _ in range(3))])
        self.process: subprocess.Popen[bytes] | None = None
        self._is_stand_in = False
        self._places: dict[str, Path] = {}
        self._filesystems: dict[str, int] = {}
        (directory / "unflushed").mkdir(parents=True, exist_ok=True)

    def mount_secret(self, name: str, secret: Object) -> None:
        (folder := self.directory / name).mkdir(exist_ok=True)
        for file, value in secret["data"].items():
            (folder / file).write_bytes(base64.b64decode(value))
        self._places[name] = folder

    def mount_folder(self, name: str, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self._places[name] = folder

    def mount_claim(self, name: str, file: Path, room: int | None) -> None:
        """`room` is that of the filesystem, if the volume has one."""
        self._places[name] = file if room is None else file.parent
        self._filesystems |= {} if room is None else {str(file.parent): room}

    def set_faults(self, faults: set[str], converter: Object | None) -> None:
        self._is_stand_in = converter is not None
        config = {"faults": list(faults), "filesystems": self._filesystems, "converter": converter}
        partial = self.directory / "volumes.partial"
        partial.write_text(json.dumps(config))
        partial.replace(partial.with_suffix(".json"))

    def start(self) -> subprocess.Popen[bytes]:
        """There is no mount namespace, so the paths in its arguments are replaced."""
        inside = {one["mountPath"]: one["name"] for one in self._spec.get("volumeMounts", [])}
        inside |= {one["devicePath"]: one["name"] for one in self._spec.get("volumeDevices", [])}
        env = {one["name"]: one.get("value", self.ip) for one in self._spec.get("env", [])}
        replacements = {f"$({name})": value for name, value in env.items()}
        replacements |= {path: str(self._places[name]) for path, name in inside.items()}

        def replaced(word: str) -> str:
            found = max((old for old in replacements if old in word), key=len, default=None)
            return word.replace(found, replacements[found]) if found else word

        env |= python_env() | {"WHERRY_LAB_POD": str(self.directory)}
        program = [sys.executable, *self._spec["command"][1:]]
        if not self.converts:
            env["PYTHONPATH"] = os.pathsep.join([str(_INSIDE), env["PYTHONPATH"]])
        elif self._is_stand_in:
            program = [sys.executable, "-IS", str(_INSIDE / "converter.py")]
        else:
            program[0], env["PATH"] = _DEBIANS_PYTHON, "/usr/sbin:/usr/bin:/sbin:/bin"
        self.restarts += 1
        with self.log.open("ab") as log:
            command = [*program, *map(replaced, self._spec["args"])]
            self.process = subprocess.Popen(command, env=env, stdout=log, stderr=log)
        return self.process

    @property
    def runs(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def unflushed(self) -> list[Path]:
        return sorted((self.directory / "unflushed").iterdir())

    def stop(self, *, gracefully: bool) -> None:
        """What it had not flushed is lost, as it is when its node fails."""
        if self.process:
            if self.runs:
                kill_descendants(self.process.pid)
            (self.process.terminate if gracefully else self.process.kill)()
            self.process.wait()
        for record in reversed(self.unflushed()):
            head, whole, old = record.read_bytes().partition(b"\n")
            if whole:
                offset, path = head.decode().split(" ", 1)
                with Path(path).open("r+b", buffering=0) as file:
                    os.pwrite(file.fileno(), old, int(offset))
            record.unlink()

    def remove(self) -> None:
        shutil.rmtree(self.directory)
