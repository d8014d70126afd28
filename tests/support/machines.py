"""Making machines in the lab, and reading what became of them."""

import copy
import secrets
from pathlib import Path

import yaml

from tests.support.objects import conditions
from tests.support.waiting import eventually
from wherry_lab.base import dig
from wherry_lab.parts.nutanix.part import MACHINE
from wherry_lab.parts.proxmox.part import PROXMOX_VM

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(name):
    return yaml.safe_load((EXAMPLES / name).read_text())


def unique(stem):
    return f"{stem}-{secrets.token_hex(3)}"


def guest_spec(name, **changes):
    """The spec of a plain clone in the lab. A `template` is merged; None removes a field."""
    template = {"name": "debian-13", **(changes.pop("template", None) or {})}
    source = {} if "vmSpec" in changes else {"template": template}
    spec = {"name": name, "nodeName": "pve1", "connectionRef": {"name": "lab"}} | source | changes
    return {key: value for key, value in spec.items() if value is not None}


class Tracked:
    """A machine's custom resource."""

    def __init__(self, lab, resource, manifest):
        self.lab, self.resource = lab, resource
        made = lab.api.create(resource, copy.deepcopy(manifest))
        self.namespace, self.name = made["metadata"].get("namespace"), made["metadata"]["name"]
        self.uid = made["metadata"]["uid"]
        self.workflow_id = "/".join(filter(None, ["machine", self.namespace, self.name, self.uid]))

    def get(self):
        return self.lab.api.get(self.resource, self.namespace, self.name)

    def patch(self, sub="", **patch):
        self.lab.api.patch(self.resource, self.namespace, self.name, patch, sub)
        return self

    def delete(self):
        self.lab.api.delete(self.resource, self.namespace, self.name)
        return self

    def gone(self):
        def check():
            assert (obj := self.get()) is None, obj.get("status")
            return True

        eventually(check)


class ProxmoxMachine(Tracked):
    def __init__(self, lab, name=None, metadata=None, **changes):
        name = name or unique("vm")
        spec = guest_spec(changes.pop("guest_name", name), **changes)
        self.guest_name = spec["name"]
        super().__init__(
            lab, PROXMOX_VM, {"metadata": {"name": name, **(metadata or {})}, "spec": spec}
        )

    def reaches(self, state, reason=None):
        """Wait until that condition holds for the current generation, and return it."""

        def check():
            obj = self.get()
            found = conditions(obj).get(state, {})
            assert found.get("status") == "True", obj.get("status")
            assert found["observedGeneration"] == obj["metadata"]["generation"]
            assert reason in (None, found["reason"]), found
            return found

        return eventually(check)

    def ready(self):
        self.reaches("Ready")
        return self

    def says(self, words):
        eventually(lambda: words in dig(self.get(), "status", "message", default=""))

    @property
    def qemu(self):
        return dig(self.get(), "status", "status", default={})

    def guests(self):
        return self.lab.proxmox.guests(self.guest_name)

    @property
    def guest(self):
        found = self.guests()
        assert len(found) == 1, found
        return found[0]


def nutanix_spec(**changes):
    """The example's providerSpec without its user data, so that no Node joins."""
    value = example("nutanix-machine.yaml")["spec"]["providerSpec"]["value"]
    return value | {"userDataSecret": None} | changes


class NutanixMachine(Tracked):
    """`namespace` needs `lab.nutanix.add_secrets`, unless it is default."""

    def __init__(
        self, lab, namespace="default", name=None, spec=None, joins=False, notes=None, **changes
    ):
        user_data = {"userDataSecret": {"name": "worker-user-data"}} if joins else {}
        labels = {"machine.openshift.io/cluster-api-cluster": "lab"}
        manifest = {
            "metadata": {"namespace": namespace, "name": name or unique("m"), "labels": labels},
            "spec": {
                "providerSpec": {"value": nutanix_spec(**user_data, **changes)},
                **(spec or {}),
            },
        }
        manifest["metadata"]["annotations"] = notes or {}
        super().__init__(lab, MACHINE, manifest)

    @property
    def status(self):
        return self.get().get("status", {})

    def reaches(self, phase):
        def check():
            assert (status := self.status).get("phase") == phase, status
            return self

        return eventually(check)

    def ready(self):
        return self.reaches("Provisioned")

    def condition(self, type_):
        return conditions(self.get()).get(type_, {})

    def vms(self):
        return self.lab.nutanix.vms(self.name)

    @property
    def vm(self):
        found = self.vms()
        assert len(found) == 1, found
        return found[0]
