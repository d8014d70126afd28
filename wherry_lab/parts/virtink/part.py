"""The Virtink stand-in: its nodes, its example VM, and the faults that tests inject."""

import threading
from collections import Counter
from contextlib import suppress
from functools import partial

from wherry_lab.api import ApiError, Key
from wherry_lab.base import LabError, Object, dig
from wherry_lab.crds import ForeignCrd
from wherry_lab.guest import has_qemu
from wherry_lab.kinds import POD, SERVICE_ACCOUNT
from wherry_lab.part import Controller, Host, Part, control
from wherry_lab.parts.kubelet import Kubelet
from wherry_lab.parts.virtink.controller import ENDED, VM_LABEL, Look, objection
from wherry_lab.parts.virtink.daemon import Daemon
from wherry_lab.parts.virtink.hypervisor import Hypervisor, Qemu, serial_log
from wherry_lab.parts.virtink.kinds import FIRST_NODE, POOL_LABEL, VIRTINK_VM, VMM

NODES = ("virt-1", "virt-2", "virt-3")
_CRD = "migration/virtink/virt.virtink.smartx.com_{}.yaml"


def vm_manifest(namespace: str, name: str, pool: str, node: str, **spec: object) -> Object:
    """A migratable VM that starts on `node`, and may move to any other of `pool`."""
    interfaces = [{"name": "pod", "masquerade": {}}]
    return {
        "metadata": {"namespace": namespace, "name": name, "annotations": {FIRST_NODE: node}},
        "spec": {
            "runPolicy": "Always",
            "nodeSelector": {POOL_LABEL: pool},
            "instance": {"memory": {"size": "16Mi"}, "interfaces": interfaces},
            "networks": [{"name": "pod", "pod": {}}],
            **spec,
        },
    }


class Virtink(Part):
    name = "virtink"
    stories = ("migrate",)
    crds = (
        ForeignCrd(VIRTINK_VM, _CRD.format(VIRTINK_VM.plural)),
        ForeignCrd(VMM, _CRD.format(VMM.plural), short_names=("vmm",)),
    )

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._daemons: dict[Key, Daemon] = {}
        self._holds: dict[tuple[str, str | None], str | None] = {}
        self._phases_only: set[str] = set()
        self._leaving: dict[Key, str] = {}
        self._peaks: dict[str, Counter[str]] = {}
        self._counting = threading.Lock()
        self._controller = Controller(self.api, self._reconcile)

    def start(self) -> None:
        name = "validate.virtualmachinemigration.virt.virtink.smartx.com"
        self.host.admit(name, VMM, ["CREATE", "UPDATE"], partial(objection, self.api))
        for node in NODES:
            self.host.part(Kubelet).add_node(node, {POOL_LABEL: "virt"})
        # Its controller starts later, and the example's VM must run by the time the lab is up.
        self.api.apply(SERVICE_ACCOUNT, {"metadata": {"namespace": "default", "name": "default"}})
        self.api.create(VIRTINK_VM, vm_manifest("default", "counter", "virt", NODES[0]))
        self._controller.watch(VIRTINK_VM).watch(POD, _vm_of)

    @control
    def phases_only(self, namespace: str) -> None:
        """VMs made in the namespace from now on get no QEMU."""
        self._phases_only.add(namespace)

    @control
    def hold(self, namespace: str, phase: str | None, name: str | None = None) -> None:
        """Keep the migrations of one VM, or of all, in `phase`. None lets them go on."""
        self._holds[namespace, name] = phase
        self._poke_all(namespace)

    @control
    def fail(self, namespace: str, name: str, *faults: str) -> None:
        """Spoil the next migrations, one fault each: `target` or `send`."""
        self._daemon(namespace, name).faults = list(faults)

    @control
    def restart_daemon(self, namespace: str, name: str) -> None:
        """The source daemon forgets its transfer, and breaks it off if it is still under way."""
        self._daemon(namespace, name).restart()
        self._controller.poke((namespace, name))

    @control
    def crash(self, namespace: str, name: str) -> None:
        """Fail the pod in which the guest runs."""
        running = self._daemon(namespace, name).running()
        for pod in self._pods(namespace, name):
            if pod["metadata"]["uid"] in running:
                failed = {"status": {"phase": "Failed"}}
                self.api.patch(POD, namespace, pod["metadata"]["name"], failed, "status")

    @control
    def guest(self, namespace: str, name: str) -> Object:
        """`nodes` has one entry for each live copy. `boot` changes when the guest restarts."""
        daemon = self._daemons.get((namespace, name))
        running = daemon.running() if daemon else {}
        pods = [pod for pod in self._pods(namespace, name) if pod["metadata"]["uid"] in running]
        return {
            "nodes": [pod["spec"]["nodeName"] for pod in pods],
            "boot": next((one.disk.stem for one in running.values()), None),
            "real": any(isinstance(one, Qemu) for one in running.values()),
            "sends": daemon.sends if daemon else 0,
        }

    @control
    def serial(self, namespace: str, name: str) -> str:
        """All that the guest has printed since it booted, on any node."""
        for hypervisor in self._daemon(namespace, name).running().values():
            hypervisor.wake()
            with suppress(FileNotFoundError):
                return serial_log(hypervisor.disk).read_text()
        return ""

    @control
    def peaks(self, namespace: str) -> dict[str, int]:
        """The most migrations that ever ran at once: off each node, and in `total`."""
        return dict(self._peaks.get(namespace, {}))

    def reset(self) -> None:
        for daemon in self._daemons.copy().values():
            daemon.faults = []
        held, self._holds = self._holds, {}
        for namespace, _ in held:
            self._poke_all(namespace)

    def _poke_all(self, namespace: str) -> None:
        for key in self._daemons.copy():
            if key[0] == namespace:
                self._controller.poke(key)

    def _daemon(self, namespace: str, name: str) -> Daemon:
        if (namespace, name) not in self._daemons:
            raise LabError(f"Virtink has no VM {namespace}/{name}")
        return self._daemons[namespace, name]

    def _pods(self, namespace: str, name: str) -> list[Object]:
        return self.api.list(POD, namespace, labelSelector=f"{VM_LABEL}={name}")

    def _held(self, namespace: str, name: str) -> str | None:
        return self._holds.get((namespace, name), self._holds.get((namespace, None)))

    def _reconcile(self, namespace: str, name: str) -> None:
        key = (namespace, name)
        if (vm := self.api.get(VIRTINK_VM, *key)) is None:
            self._count(key, {})
            if daemon := self._daemons.pop(key, None):
                daemon.reap([])
            return
        if key not in self._daemons:
            make = Qemu if has_qemu() and namespace not in self._phases_only else Hypervisor
            self._daemons[key] = Daemon(make, self.directory, partial(self._controller.poke, key))
        pods = self._pods(*key)
        self._daemons[key].reap(pods)
        look = Look(self.api, vm, pods, self._held(*key))
        look.reconcile()
        if not look.changed and "deletionTimestamp" not in vm["metadata"]:
            self._daemons[key].reconcile(look, lambda: self._held(*key) == "Running")
        self._count(key, look.status)
        try:
            if look.changed:
                self.api.call(
                    "PUT", f"{VIRTINK_VM.path(*key)}/status", vm | {"status": look.status}
                )
        except ApiError as error:
            if error.code not in (404, 409):
                raise
        else:
            look.collect_pods()

    def _count(self, key: tuple[str, str], status: Object) -> None:
        with self._counting:
            self._leaving.pop(key, None)
            if "migration" in status and status["migration"].get("phase") not in ENDED:
                self._leaving[key] = status["nodeName"]
                nodes = [node for other, node in self._leaving.items() if other[0] == key[0]]
                current = Counter(nodes) + Counter(total=len(nodes))
                self._peaks[key[0]] = self._peaks.get(key[0], Counter()) | current


def _vm_of(pod: Object) -> list[Key]:
    name = dig(pod, "metadata", "labels", VM_LABEL)
    return [(pod["metadata"]["namespace"], name)] if name else []
