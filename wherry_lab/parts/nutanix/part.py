"""The Prism Central simulator as a part of the lab, and its controls."""

import json

from wherry_lab.api import Resource
from wherry_lab.base import LOOPBACK, Object
from wherry_lab.crds import ForeignCrd
from wherry_lab.kinds import SECRET
from wherry_lab.part import Host, background, control
from wherry_lab.parts.kubelet import Kubelet
from wherry_lab.parts.nutanix.inventory import ext_id
from wherry_lab.parts.nutanix.prism import Prism, Vm
from wherry_lab.parts.nutanix.service import USERNAME, Service
from wherry_lab.simulator import Simulator
from wherry_lab.web import Server

MACHINE = Resource("machine.openshift.io/v1beta1", "Machine", "machines")
INFRASTRUCTURE = Resource(
    "config.openshift.io/v1", "Infrastructure", "infrastructures", namespaced=False
)
_CRDS = "machines/nutanix/crds/0000_10_"
_IGNITION = {"ignition": {"version": "3.4.0"}, "kernelArguments": {"shouldExist": ["quiet"]}}


class Nutanix(Simulator):
    model: Prism
    name = "nutanix"
    stories = ("machines",)
    crds = (
        ForeignCrd(MACHINE, f"{_CRDS}machine-api_01_machines-TechPreviewNoUpgrade.crd.yaml"),
        ForeignCrd(INFRASTRUCTURE, f"{_CRDS}config-operator_01_infrastructures-Default.crd.yaml"),
    )

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.model = Prism(host.timeline, self._booted)
        self._service = Service(self.model)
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
        with self.model.current() as prism:
            made = [
                prism.new_vm({"name": name, "cluster": {"extId": ext_id("pe1")}}) for name in names
            ]
            for vm in made:
                vm.created = vm.started = 1
                prism.vms[vm.ext_id] = vm
            return [vm.ext_id for vm in made]

    @control
    def remove_vms(self, *ids: str) -> None:
        with self.model.current() as prism:
            for vm_id in ids:
                del prism.vms[vm_id]

    @control
    def tamper(self, vm_id: str, *, on: bool) -> None:
        """What an administrator does: switch it on or off."""
        with self.model.current() as prism:
            prism.power(prism.vms[vm_id], on=on)

    @control
    def attach_volume_groups(self, vm_id: str, *names: str) -> None:
        """As the CSI driver does for a pod's volumes."""
        with self.model.current() as prism:
            prism.vms[vm_id].volume_groups += map(ext_id, names)

    @control
    def forget(self) -> None:
        """What time does to logins, request ids and finished tasks."""
        with self.model.current() as prism:
            self._service.sessions.clear()
            prism.requests.clear()
            prism.tasks = {task.ext_id: task for task in prism.running}

    @control
    def vms(self, name: str | None = None) -> list[Object]:
        """With their user data, which the API never gives back."""
        with self.model.current() as prism:
            found = [vm for vm in prism.vms.values() if name in (None, vm.body["name"])]
            return [vm.body | prism.shown(vm) for vm in found]

    @control
    def active_tasks(self) -> list[str]:
        with self.model.current() as prism:
            return [task.operation for task in prism.running]

    def state(self) -> Object:
        keys = "name", "extId", "powerState"
        return {"nutanix": {"vms": [{key: vm[key] for key in keys} for vm in self.vms()]}}
