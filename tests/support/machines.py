"""Making machines in the lab, and reading what became of them."""

import re
import secrets

from tests.support.files import ROOT, example
from tests.support.objects import assert_holds_now
from tests.support.tracked import Tracked
from tests.support.waiting import eventually
from wherry_lab.base import dig
from wherry_lab.kinds import SECRET
from wherry_lab.parts.nutanix.part import MACHINE
from wherry_lab.parts.proxmox.part import CONNECTION, PROXMOX_VM


def unique(stem):
    return f"{stem}-{secrets.token_hex(3)}"


def guest_spec(name, **changes):
    """The spec of a plain clone in the lab. A `template` is merged; None removes a field."""
    template = {"name": "debian-13", **(changes.pop("template", None) or {})}
    source = {} if changes.keys() & {"vmSpec", "adopt"} else {"template": template}
    spec = {"name": name, "nodeName": "pve1", "connectionRef": {"name": "lab"}} | source | changes
    return {key: value for key, value in spec.items() if value is not None}


class Machine(Tracked):
    def __init__(self, lab, resource, manifest):
        super().__init__(lab, resource, "machine", lab.api.create(resource, manifest))


class KubemoxObject(Tracked):
    def reaches(self, state, reason=None):
        """This kind has no phase. Wait for that condition, and return it."""

        def check():
            found = assert_holds_now(self.obj, state)
            assert reason in (None, found["reason"]), found
            return found

        return eventually(check)

    def ready(self):
        self.reaches("Ready")
        return self

    def stalls(self, reason):
        """Wait for that failure, and return its message."""
        return self.reaches("Stalled", reason)["message"]

    def set_mode(self, mode):
        return self.patch(metadata={"annotations": {"proxmox.alperen.cloud/reconcile-mode": mode}})


class ProxmoxGuest(KubemoxObject):
    def __init__(self, lab, resource, name, metadata, spec):
        manifest = {"metadata": {"name": name, **(metadata or {})}, "spec": spec}
        super().__init__(lab, resource, "machine", lab.api.create(resource, manifest))
        self.guest_name = spec["name"]

    @property
    def qemu(self):
        return dig(self.obj, "status", "status", default={})

    def guests(self):
        return self.lab.proxmox.guests(self.guest_name)

    @property
    def guest(self):
        found = self.guests()
        assert len(found) == 1, found
        return found[0]


class ProxmoxMachine(ProxmoxGuest):
    def __init__(self, lab, name=None, metadata=None, **changes):
        name = name or unique("vm")
        spec = guest_spec(changes.pop("guest_name", name), **changes)
        super().__init__(lab, PROXMOX_VM, name, metadata, spec)


class Connection(Tracked):
    """A ProxmoxConnection with an account of its own, or with root's password."""

    def __init__(self, lab, acl=None, user=None, second_factor=False, **spec):
        name, self._login = unique("pve"), lab.proxmox.login()
        self.lab, self.user = lab, user or f"{name}@pve!token"
        self._secret = {"namespace": "wherry-system", "name": name}
        if acl is None:
            self._store(self._login["username"], self._login["password"])
        else:
            self.grant(acl, second_factor)
        spec |= {"endpoint": self._login["endpoint"], "secretRef": self._secret}
        made = lab.api.create(CONNECTION, {"metadata": {"name": name}, "spec": spec})
        super().__init__(lab, CONNECTION, "connection", made)
        self.ref = {"name": name}

    def grant(self, acl, second_factor=False):
        """It gets a new secret with that."""
        self._store(self.user, self.lab.proxmox.add_account(self.user, acl, second_factor))

    def _store(self, user, secret):
        keys = ("tokenID", "secret") if "!" in user else ("username", "password")
        values = dict(zip(keys, (user, secret), strict=True)) | {"caCert": self._login["caCert"]}
        self.lab.api.apply(SECRET, {"metadata": self._secret, "stringData": values})

    def close(self):
        self.delete()


def documented_privileges(*without):
    """By path, from the table in the manual."""
    table = re.findall(r"^\| `(/[\w/]+)` \| (.*?) \|", (ROOT / "docs/proxmox.md").read_text(), re.M)
    acl = {}
    for path, cell in table:
        acl.setdefault(path, []).extend(set(re.findall(r"`([\w.]+)`", cell)) - set(without))
    return acl


def remove(*machines):
    """Delete them all at once, and wait until they are gone."""
    for machine in machines:
        machine.delete()
    for machine in machines:
        machine.is_gone()


def nutanix_spec(**changes):
    """The example's providerSpec without its user data, so that no Node joins."""
    value = example("nutanix-machine.yaml")["spec"]["providerSpec"]["value"]
    return value | {"userDataSecret": None} | changes


class NutanixMachine(Machine):
    """`namespace` needs `lab.nutanix.add_secrets`, unless it is default."""

    def __init__(
        self,
        lab,
        namespace="default",
        name=None,
        spec=None,
        joins=False,
        annotations=None,
        **changes,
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
        manifest["metadata"]["annotations"] = annotations or {}
        super().__init__(lab, MACHINE, manifest)

    def ready(self, phase="Provisioned"):
        """One that `joins` goes on to Running."""
        self.reaches(phase)
        return self

    def vms(self):
        return self.lab.nutanix.vms(self.name)

    @property
    def vm(self):
        found = self.vms()
        assert len(found) == 1, found
        return found[0]
