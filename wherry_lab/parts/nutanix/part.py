"""The Prism Central simulator as a part of the lab, and its controls."""

import dataclasses
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from wherry_lab.api import Resource
from wherry_lab.base import LOOPBACK, Object
from wherry_lab.crds import ForeignCrd
from wherry_lab.kinds import SECRET
from wherry_lab.part import Host, Part, background, control
from wherry_lab.parts.kubelet import Kubelet
from wherry_lab.parts.nutanix.inventory import ext_id
from wherry_lab.parts.nutanix.prism import Faults, Prism, Vm
from wherry_lab.parts.nutanix.service import USERNAME, Service
from wherry_lab.web import Server

MACHINE = Resource("machine.openshift.io/v1beta1", "Machine", "machines")
INFRASTRUCTURE = Resource("config.openshift.io/v1", "Infrastructure", "infrastructures", False)
_CRDS = "machines/nutanix/crds/0000_10_"
_IGNITION = {"ignition": {"version": "3.4.0"}, "kernelArguments": {"shouldExist": ["quiet"]}}


class Nutanix(Part):
    name = "nutanix"
    stories = ("machines",)
    crds = (
        ForeignCrd(MACHINE, f"{_CRDS}machine-api_01_machines-TechPreviewNoUpgrade.crd.yaml"),
        ForeignCrd(INFRASTRUCTURE, f"{_CRDS}config-operator_01_infrastructures-Default.crd.yaml"),
    )

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._prism = Prism(host.timeline, self._booted)
        self._service = Service(self._prism)
        self._server = Server(self._service.handle, host.identity)

    def start(self) -> None:
        central = {"address": LOOPBACK, "port": self._server.server_port}
        domain = {
            "name": "rack-2",
            "cluster": {"type": "Name", "name": "Rack 2"},
            "subnets": [{"type": "Name", "name": "machines"}],
        }
        nutanix = {
            "prismCentral": central,
            "prismElements": [{"name": "pe1", "endpoint": central}],
            "failureDomains": [domain],
        }
        spec = {"platformSpec": {"type": "Nutanix", "nutanix": nutanix}}
        self.api.apply(INFRASTRUCTURE, {"metadata": {"name": "cluster"}, "spec": spec})
        self.add_secrets("default")

    def _booted(self, vm: Vm) -> None:
        """A VM that was given user data joins the cluster, as a Node with no providerID."""
        kubelet = self.host.parts.get(Kubelet.name)
        if "guestCustomization" in vm.body and isinstance(kubelet, Kubelet):
            addresses = [{"type": "InternalIP", "address": vm.address}]
            background(lambda: kubelet.add_node(vm.body["name"], addresses=addresses))

    @contextmanager
    def _now(self) -> Iterator[Prism]:
        with self._prism.lock:
            self._prism.advance()
            yield self._prism

    @control
    def add_secrets(self, namespace: str) -> None:
        """The two that a Machine in `namespace` refers to."""
        login = {"prismCentral": {"username": USERNAME, "password": self._service.password}}
        secrets = {
            "nutanix-credentials": {
                "credentials": json.dumps([{"type": "basic_auth", "data": login}]),
                "caCert": self.host.ca.cert.read_text(),
            },
            "worker-user-data": {"userData": json.dumps(_IGNITION)},
        }
        for name, values in secrets.items():
            meta = {"namespace": namespace, "name": name}
            self.api.apply(SECRET, {"metadata": meta, "stringData": values})

    @control
    def add_vms(self, *names: str) -> list[str]:
        """Running VMs that were there before."""
        with self._now() as prism:
            made = [
                prism.new_vm({"name": name, "cluster": {"extId": ext_id("pe1")}}) for name in names
            ]
            for vm in made:
                vm.created = vm.started = 1
                prism.vms[vm.ext_id] = vm
            return [vm.ext_id for vm in made]

    @control
    def remove_vms(self, *ids: str) -> None:
        with self._now() as prism:
            for vm_id in ids:
                del prism.vms[vm_id]

    @control
    def tamper(self, vm_id: str, on: bool | None = None, volume_group: bool = False) -> None:
        with self._now() as prism:
            prism.vms[vm_id].volume_group = volume_group
            if on is not None:
                prism.power(prism.vms[vm_id], on=on)

    @control
    def vms(self, name: str | None = None) -> list[Object]:
        """With their user data, which the API never gives back."""
        with self._now() as prism:
            found = [vm for vm in prism.vms.values() if name in (None, vm.body["name"])]
            return [vm.body | prism.shown(vm) for vm in found]

    @control
    def active_tasks(self) -> list[str]:
        with self._now() as prism:
            return [task.operation for task in prism.running]

    @control
    def misbehave(self, **faults: Any) -> None:
        """`faults` are fields of Faults."""
        with self._now() as prism:
            prism.faults = dataclasses.replace(prism.faults, **faults)

    @control
    def faults(self) -> Object:
        return dataclasses.asdict(self._prism.faults)

    @control
    def forget_requests(self) -> None:
        self._prism.requests.clear()

    @control
    def calls(self) -> dict[str, int]:
        """How often each operation was asked for, and each status given."""
        with self._now():
            return dict(self._service.counts)

    @control
    def exchanges(self) -> list[Object]:
        with self._now():
            return list(self._service.exchanges)

    def reset(self) -> None:
        self._prism.faults = Faults()

    def state(self) -> Object:
        keys = "name", "extId", "powerState"
        return {"nutanix": {"vms": [{key: vm[key] for key in keys} for vm in self.vms()]}}
