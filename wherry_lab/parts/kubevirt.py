"""KubeVirt: runs an instance for each VM that should run, under QEMU if its disk can boot."""

import re
import secrets
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from wherry_lab import agents
from wherry_lab.api import ApiError, Key, key_of
from wherry_lab.base import Object, dig
from wherry_lab.crds import ForeignCrd
from wherry_lab.guest import has_qemu, is_bootable
from wherry_lab.kinds import PVC, VM, VMI
from wherry_lab.part import Controller, Host, Part, background, control
from wherry_lab.parts.storage import Storage, quantity
from wherry_lab.qemu import NICS, instance_command
from wherry_lab.releases import KubeVirtRules

_FINALIZER = "kubevirt.io/virtualMachineControllerFinalize"
_AGENT_POLL_SECONDS = 1
_MOST_MEMORY = 4 << 40


class KubeVirt(Part):
    name = "kubevirt"
    stories = ("import", "warm", "guest", "plan", "migrate")
    crds = (
        ForeignCrd(VM, "import/crds/kubevirt.io_virtualmachines.yaml", short_names=("vm",)),
        ForeignCrd(
            VMI, "import/crds/kubevirt.io_virtualmachineinstances.yaml", short_names=("vmi",)
        ),
    )

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._running: dict[Key, subprocess.Popen[bytes] | None] = {}
        self._wanted: set[Key] = set()
        self._mounters: dict[Key, set[Key]] = {}
        self._faults: dict[str, set[str]] = {}
        self._guests: dict[str, Object] = {}
        self._controller = Controller(self.api, self._reconcile)
        self.rules = KubeVirtRules()

    def start(self) -> None:
        self.host.admit(
            "virtualmachine-validator.kubevirt.io",
            VM,
            ["CREATE", "UPDATE"],
            lambda new, _: _objection(new, self.rules),
        )
        self._controller.watch(VM).watch(VMI).watch(
            PVC, lambda claim: list(self._mounters.get(key_of(claim), ()))
        )

    @control
    def misbehave(self, namespace: str, *faults: str) -> None:
        """Set the namespace's faults. Guests are `never-ready`, or each `writes` to its claims as
        it boots. An instance `never-stops`."""
        self._faults[namespace] = set(faults)
        self.look_again(namespace)

    @control
    def pose_as_guest(self, namespace: str, addresses: list[str], has_agent: bool = True) -> None:
        """What KubeVirt is to report of the namespace's guests that cannot boot."""
        self._guests[namespace] = agents.instance_status(addresses, has_agent=has_agent)
        self.look_again(namespace)

    def look_again(self, namespace: str) -> None:
        for key in self._in(namespace):
            self._controller.poke(key)

    def look_at_users(self, namespace: str, claim: str) -> None:
        for key in list(self._mounters.get((namespace, claim), ())):
            self._controller.poke(key)

    @control
    def serial(self, namespace: str, name: str) -> str:
        log = self._serial_log(namespace, name)
        return log.read_text(errors="replace") if log.exists() else ""

    def reset(self) -> None:
        for namespace in list(self._faults):
            self.misbehave(namespace)

    def _in(self, namespace: str) -> list[Key]:
        return [key for key in {*self._wanted, *self._running} if key[0] == namespace]

    def _reconcile(self, namespace: str, name: str) -> None:
        key, faults = (namespace, name), self._faults.get(namespace, set())
        vm, instance = self.api.get(VM, *key), self.api.get(VMI, *key)
        if instance and _FINALIZER not in instance["metadata"].get("finalizers", []):
            return  # Made by hand, so none of this controller's business.
        spec = dig(vm, "spec", default={})
        wanted = spec.get("running") or spec.get("runStrategy") in ("Always", "RerunOnFailure")
        (self._wanted.add if wanted else self._wanted.discard)(key)
        if instance and "deletionTimestamp" in instance["metadata"]:
            if "never-stops" not in faults:
                self._stop(key)
                self.api.patch(VMI, *key, {"metadata": {"finalizers": None}})
            self._show(key, "Stopping")
        elif instance and not wanted:
            self.api.delete(VMI, *key)
        elif instance:
            self._run(key, instance, faults)
        elif wanted:
            metadata = {"namespace": namespace, "name": name, "finalizers": [_FINALIZER]}
            self.api.create(VMI, {"metadata": metadata, "spec": spec["template"]["spec"]})
        else:
            self._show(key, "Stopped")

    def _run(self, key: tuple[str, str], instance: Object, faults: set[str]) -> None:
        spec, storage = instance["spec"], self.host.part(Storage)
        claims = {
            one["name"]: claim
            for one in spec.get("volumes", [])
            if (claim := dig(one.get("ephemeral", one), "persistentVolumeClaim", "claimName"))
        }
        for claim in claims.values():
            self._mounters.setdefault((key[0], claim), set()).add(key)
        files = {name: file for name in claims if (file := storage.volume(key[0], claims[name]))}
        if len(files) < len(claims):
            return self._show(key, "WaitingForVolumeBinding")
        if key not in self._running:
            if any(held(key[0], claim) for held in storage.holders for claim in claims.values()):
                # A real volume that is shared would let both write, and nobody would notice.
                self.host.timeline.record(f"kubevirt/{'/'.join(key)}", "started beside a pod")
                return self._show(key, "CrashLoopBackOff")
            # All are asked, since that begins the attachment.
            attached = [
                ask(key[0], claim) for ask in storage.attachers for claim in claims.values()
            ]
            if not all(attached):
                return self._show(key, "Starting")
            cards = dig(spec, "domain", "devices", "interfaces", default=[])
            if any(card.get("model", "virtio") not in NICS for card in cards):
                return self._show(key, "CrashLoopBackOff")
            self.host.timeline.record(f"kubevirt/{'/'.join(key)}", "on")
            for network in _networks(spec):
                self.host.timeline.record(f"networks/{'/'.join(key)}", f"joined {network}")
            for volume in spec.get("volumes", []):
                if "writes" in faults and "persistentVolumeClaim" in volume:
                    _scribble(files[volume["name"]])
            self._running[key] = self._boot(key, spec["domain"], files)
        if not dig(instance, "status", "phase"):
            self.api.patch(VMI, *key, {"status": {"phase": "Running"}}, "status")
        if (guest := self._guests.get(key[0])) and not self._running[key]:
            self.api.patch(VMI, *key, {"status": guest}, "status")
        return self._show(key, "Starting" if "never-ready" in faults else "Running")

    def _boot(
        self, key: tuple[str, str], domain: Object, files: dict[str, Path]
    ) -> subprocess.Popen[bytes] | None:
        if not (has_qemu() and files and is_bootable(next(iter(files.values())))):
            return None
        channel = f"wherry-lab-agent-{secrets.token_hex(8)}"
        qemu = subprocess.Popen(instance_command(domain, files, self._serial_log(*key), channel))
        background(self._follow_agent, key, qemu, channel)
        return qemu

    def _follow_agent(self, key: Key, qemu: subprocess.Popen[bytes], channel: str) -> None:
        while qemu.poll() is None:
            if (addresses := agents.ask_addresses(channel)) is not None:
                status = agents.instance_status(addresses, has_agent=True)
                with suppress(ApiError):
                    self.api.patch(VMI, *key, {"status": status}, "status")
            time.sleep(_AGENT_POLL_SECONDS)

    def _stop(self, key: tuple[str, str]) -> None:
        if key in self._running:
            if guest := self._running.pop(key):
                guest.kill()
                guest.wait()
            self.host.timeline.record(f"kubevirt/{'/'.join(key)}", "off")

    def _show(self, key: Key, printable: str) -> None:
        status = {"printableStatus": printable, "ready": printable == "Running" or None}
        self.api.patch(VM, *key, {"status": status}, "status")

    def _serial_log(self, namespace: str, name: str) -> Path:
        return self.directory / f"{namespace}_{name}.serial"


def _networks(spec: Object) -> list[str]:
    """An instance that names none gets the pod network, unless it declines that."""
    named = [dig(one, "multus", "networkName", default="pod") for one in spec.get("networks", [])]
    gets_pod_network = dig(spec, "domain", "devices", "autoattachPodInterface", default=True)
    return named or ["pod"] * gets_pod_network


def _scribble(volume: Path) -> None:
    with volume.open("r+b") as file:
        file.seek(volume.stat().st_size // 2)
        file.write(b"written by the guest under KubeVirt")


def _objection(new: Any, rules: KubeVirtRules) -> str | None:
    spec = new["spec"]["template"]["spec"]
    domain, devices = spec["domain"], spec["domain"]["devices"]

    def names(holder: Object, field: str) -> list[str]:
        return sorted(item["name"] for item in holder.get(field, []))

    if {"running", "runStrategy"} <= new["spec"].keys():
        return "running and runStrategy are mutually exclusive"
    if names(devices, "disks") != names(spec, "volumes"):
        return "each disk needs a volume of its name"
    if names(devices, "interfaces") != names(spec, "networks"):
        return "each interface needs a network of its name"
    if sum("pod" in one for one in spec.get("networks", [])) > 1:
        return "more than one interface is on the pod network"
    buses = {dig(disk, "disk", "bus", default="virtio") for disk in devices.get("disks", [])}
    if not buses <= {"virtio", "sata", "scsi", "usb"}:
        return "a disk has an unrecognised bus"
    efi = dig(domain, "firmware", "bootloader", "efi")
    secure_boot = efi is not None and efi.get("secureBoot", True)
    if secure_boot and not dig(domain, "features", "smm", "enabled"):
        return "SecureBoot requires SMM"
    if quantity(dig(domain, "memory", "guest", default="0")) > _MOST_MEMORY:
        return "no node has that much memory"
    sockets = dig(domain, "cpu", "sockets", default=1)
    if sockets > dig(domain, "cpu", "maxSockets", default=sockets):
        return "the number of sockets in the CPU topology is greater than the maximum allowed"
    if not rules.persistent_state and (dig(efi, "persistent") or dig(devices, "tpm", "persistent")):
        return "the feature gate VMPersistentState is not enabled"
    if not rules.link_state and any("state" in one for one in devices.get("interfaces", [])):
        return "an interface's state value is unsupported"
    serial = dig(domain, "firmware", "serial", default="")
    if not rules.any_serial and not re.fullmatch(r"[\w.+-]*", serial):
        return "the firmware's serial must be made up of letters, digits and _.+-"
    return None
