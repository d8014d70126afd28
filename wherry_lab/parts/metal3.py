"""A stand-in for Metal3's baremetal-operator: admission, registration and deletion.

It contacts no BMC. A BMC counts as reachable while a DaemonSet puts the emulator on the node with
its address. Whatever would have hurt a real host goes on the timeline as `harm: ...`.
"""

import re
import uuid
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from wherry_lab.api import Resource, key_of
from wherry_lab.base import Object, dig
from wherry_lab.crds import ForeignCrd
from wherry_lab.kinds import NODE, SECRET
from wherry_lab.objects import owned_by
from wherry_lab.part import Controller, Host, Part, control
from wherry_lab.parts.vino import DAEMON_SET, VinoNodes

BARE_METAL_HOST = Resource("metal3.io/v1alpha1", "BareMetalHost", "baremetalhosts")
_FINALIZER = "baremetalhost.metal3.io"


class Metal3(Part):
    name = "metal3"
    stories = ("vino",)
    crds = (
        ForeignCrd(
            BARE_METAL_HOST, "migration/vino/metal3.io_baremetalhosts.yaml", short_names=("bmh",)
        ),
    )

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._controller = Controller(self.api, self._reconcile)
        self._wiping: set[tuple[str, str]] = set()

    def start(self) -> None:
        self.host.admit("hosts.metal3.io", BARE_METAL_HOST, ["CREATE", "UPDATE"], _objection)
        self._controller.watch(BARE_METAL_HOST)

    @control
    def wipe_slowly(self, namespace: str, name: str, slowly: bool = True) -> None:
        """Until this is lifted, the host stays when it is deleted."""
        (self._wiping.add if slowly else self._wiping.discard)((namespace, name))
        self._controller.poke((namespace, name))

    def reset(self) -> None:
        for key in list(self._wiping):
            self.wipe_slowly(*key, slowly=False)

    def _reconcile(self, namespace: str, name: str) -> None:
        if (host := self.api.get(BARE_METAL_HOST, namespace, name)) is None:
            return
        if "deletionTimestamp" in host["metadata"]:
            if (namespace, name) not in self._wiping:
                self._delete(host)
        elif "status" not in host:
            self._register(host)

    def _register(self, host: Object) -> None:
        self._patch(BARE_METAL_HOST, host, {"finalizers": [_FINALIZER]})
        if credentials := self._credentials(host):
            claimed = {
                "labels": {"environment.metal3.io": "baremetal"},
                "ownerReferences": [owned_by(host)[0] | {"controller": None}],
                "finalizers": [f"{_FINALIZER}/secret"],
            }
            self._patch(SECRET, credentials, claimed)
        trouble = self._trouble(host)
        self._record(host, f"harm: registered {trouble}" if trouble else "registered")
        status = {
            "provisioning": {"ID": "", "state": "registering" if trouble else "available"},
            "operationalStatus": "error" if trouble else "OK",
            "errorMessage": trouble or "",
            "errorCount": int(bool(trouble)),
            "provisioningFailCount": 0,
            "poweredOn": False,
        }
        self.api.patch(BARE_METAL_HOST, *key_of(host), {"status": status}, "status")

    def _delete(self, host: Object) -> None:
        trouble = "while in use" if host["spec"].get("consumerRef") else self._trouble(host)
        self._record(host, f"harm: deleted {trouble}" if trouble else "deleted")
        if credentials := self._credentials(host):
            self._patch(SECRET, credentials, {"finalizers": None})
        self._patch(BARE_METAL_HOST, host, {"finalizers": None})

    def _trouble(self, host: Object) -> str | None:
        namespace, spec = host["metadata"]["namespace"], host["spec"]
        credentials = self._credentials(host)
        if not credentials or "deletionTimestamp" in credentials["metadata"]:
            return "without its credentials"
        network_data = dig(spec, "networkData", "name")
        if network_data and not self.api.get(SECRET, namespace, network_data):
            return "without its network data"
        address = urlsplit(dig(spec, "bmc", "address", default=""))
        if (node := self._node_with_bmc(namespace, address.hostname)) is None:
            return "without its BMC"
        domain = self.host.part(VinoNodes).domains(node).get(address.path.rpartition("/")[2])
        macs = [one["macAddress"] for one in dig(domain, "interfaces", default=[])]
        return None if spec.get("bootMACAddress") in macs else "without a domain that has its MAC"

    def _node_with_bmc(self, namespace: str, ip: str | None) -> str | None:
        """A pod that is being replaced counts as coming back, since Metal3 would try again."""
        for node in self.api.list(NODE):
            if any(one["address"] == ip for one in dig(node, "status", "addresses", default=[])):
                labels = node["metadata"]["labels"].items()
                for daemon_set in self.api.list(DAEMON_SET, namespace):
                    pod = daemon_set["spec"]["template"]["spec"]
                    emulates = any(one["name"] == "sushy" for one in pod["containers"])
                    if emulates and pod.get("nodeSelector", {}).items() <= labels:
                        return str(node["metadata"]["name"])
        return None

    def _credentials(self, host: Object) -> Any:
        name = dig(host, "spec", "bmc", "credentialsName")
        return name and self.api.get(SECRET, host["metadata"]["namespace"], name)

    def _patch(self, resource: Resource, obj: Object, metadata: Object) -> None:
        self.api.patch(
            resource, *key_of(obj), {"metadata": metadata | {"uid": obj["metadata"]["uid"]}}
        )

    def _record(self, host: Object, what: str) -> None:
        self.host.timeline.record(f"{BARE_METAL_HOST.plural}/{host['metadata']['name']}", what)


def _objection(new: Any, old: Any) -> str | None:
    spec, metadata = new["spec"], new["metadata"]
    with suppress(ValueError):
        uuid.UUID(metadata["name"])
        return "a host's name may not be a UUID"
    if "online" not in spec:
        return "spec.online is required"
    for field in ("userData", "networkData", "metaData"):
        if dig(spec, field, "namespace") not in (None, metadata["namespace"]):
            return f"{field} refers to a Secret in another namespace"
    mac, device = spec.get("bootMACAddress"), dig(spec, "rootDeviceHints", "deviceName")
    if mac and not re.fullmatch(r"[0-9a-fA-F]{2}(:[0-9a-fA-F]{2}){5}", mac):
        return "bootMACAddress is not a MAC"
    if device and not re.fullmatch(r"/dev/(disk/by-path/)?[^/]*", device):
        return "the root device is not in /dev/ or /dev/disk/by-path/"
    if dig(old, "spec", "bootMACAddress") not in (None, mac):
        return "bootMACAddress may not change once it is set"
    movable = (
        dig(new, "status", "provisioning", "state") == "registering"
        or dig(new, "status", "operationalStatus") == "detached"
    )
    if (
        dig(old, "spec", "bmc", "address") not in (None, dig(spec, "bmc", "address"))
        and not movable
    ):
        return "the BMC address may change only while the host is registering or detached"
    return None
