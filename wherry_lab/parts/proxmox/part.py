"""The Proxmox simulator as a part of the lab, and its controls."""

import dataclasses
from typing import Any

from wherry_lab.accounts import SYSTEM_NAMESPACE
from wherry_lab.api import Resource
from wherry_lab.base import Object
from wherry_lab.kinds import SECRET
from wherry_lab.part import Host, control, set_fields
from wherry_lab.parts.proxmox import lxc, settings
from wherry_lab.parts.proxmox.access import ROOT, Account, Acl
from wherry_lab.parts.proxmox.cluster import Cluster, File, Guest
from wherry_lab.parts.proxmox.service import TOKEN_ID, Service
from wherry_lab.simulator import Simulator
from wherry_lab.web import Server

_API_VERSION = "proxmox.alperen.cloud/v1alpha1"
PROXMOX_VM = Resource(_API_VERSION, "VirtualMachine", "virtualmachines", namespaced=False)
CONNECTION = Resource(_API_VERSION, "ProxmoxConnection", "proxmoxconnections", namespaced=False)
PROXMOX_SET = Resource(_API_VERSION, "VirtualMachineSet", "virtualmachinesets", namespaced=False)
TEMPLATE = Resource(
    _API_VERSION, "VirtualMachineTemplate", "virtualmachinetemplates", namespaced=False
)
DOWNLOAD = Resource(_API_VERSION, "StorageDownloadURL", "storagedownloadurls", namespaced=False)
CONTAINER = Resource(_API_VERSION, "Container", "containers", namespaced=False)
SNAPSHOT = Resource(_API_VERSION, "VirtualMachineSnapshot", "virtualmachinesnapshots")
POLICY = Resource(_API_VERSION, "VirtualMachineSnapshotPolicy", "virtualmachinesnapshotpolicies")

_TEMPLATE = {
    "template": "1",
    "cores": "1",
    "memory": "1024",
    "agent": "1",
    "boot": "order=scsi0",
    "scsi0": "ceph:8",
    "net0": "virtio,bridge=vmbr0,firewall=1",
}
_CONTAINER_TEMPLATE = {
    "template": "1",
    "memory": "512",
    "ostype": "debian",
    "unprivileged": "1",
    "rootfs": "ceph:4",
    "net0": "name=eth0,bridge=vmbr0,ip=dhcp",
}


class Proxmox(Simulator):
    model: Cluster
    name = "proxmox"
    stories = ("machines", "migrate")

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.model = Cluster(host.timeline)
        self._service = Service(self.model)
        self._server = Server(self._service.handle, host.identity)

    def start(self) -> None:
        self.add_guest("debian-13", vmid=9000, running=False, config=_TEMPLATE)
        self.add_guest("debian-13-ct", 8999, running=False, config=_CONTAINER_TEMPLATE, type="lxc")
        login = self.login()
        secret = {"namespace": SYSTEM_NAMESPACE, "name": "lab-proxmox"}
        values = {key: login[key] for key in ("tokenID", "secret", "caCert")}
        self.api.apply(SECRET, {"metadata": secret, "stringData": values})
        spec = {"endpoint": login["endpoint"], "secretRef": secret}
        self.api.apply(CONNECTION, {"metadata": {"name": "lab"}, "spec": spec})

    @control
    def login(self) -> Object:
        return {
            "endpoint": f"{self._server.url}/api2/json",
            "username": ROOT,
            "password": self._service.accounts[ROOT].secret,
            "tokenID": TOKEN_ID,
            "secret": self._service.accounts[TOKEN_ID].secret,
            "caCert": self.host.ca.cert.read_text(),
        }

    @control
    def add_account(self, user: str, acl: Acl, second_factor: bool = False) -> str:
        """Returns its secret, which replaces any that it had."""
        self._service.accounts[user] = account = Account(user, acl, second_factor)
        return account.secret

    @control
    def foreign_volumes(self, *added: str) -> list[str]:
        with self.model.current() as cluster:
            cluster.foreign_volumes += added
            return list(cluster.foreign_volumes)

    @control
    def add_guest(
        self,
        name: str,
        vmid: int | None = None,
        node: str = "pve1",
        running: bool = True,
        config: dict[str, str] | None = None,
        type: str = "qemu",
    ) -> int:
        """A guest that was there before."""
        with self.model.current() as cluster:
            vmid = vmid or max([*cluster.guests, 9000]) + 1
            assert vmid not in cluster.guests, f"guest {vmid} exists"
            guest = cluster.guests[vmid] = Guest(vmid, node, {}, created=0, type=type)
            if type == "lxc":
                lxc.write(cluster, guest, {"hostname": name, **(config or {})})
            else:
                settings.write(cluster, guest, {"name": name, **(config or {})})
            if running:
                cluster.power(guest, "start")
            guest.history, guest.switched = [], 0
            return vmid

    @control
    def remove_guest(self, vmid: int) -> None:
        with self.model.current() as cluster:
            del cluster.guests[vmid]

    @control
    def tamper(
        self, vmid: int, power: str = "", config: dict[str, str | None] | None = None, **traits: Any
    ) -> None:
        """What an administrator does: start or stop it, edit it, or set fields of Guest."""
        with self.model.current() as cluster:
            guest = cluster.guests[vmid]
            settings.write(cluster, guest, config or {})
            guest.config, guest.pending = guest.effective, {}
            set_fields(guest, traits)
            if power:
                cluster.power(guest, power)

    @control
    def guests(self, name: str) -> list[Object]:
        with self.model.current() as cluster:
            return [
                dataclasses.asdict(guest) | {"status": guest.qmpstatus}
                for guest in cluster.guests.values()
                if guest.name == name
            ]

    @control
    def publish(self, name: str, content: str | None) -> None:
        """Set what is behind a URL or an image's reference. None makes it missing."""
        with self.model.current() as cluster:
            cluster.published[name] = content

    @control
    def fetched(self) -> list[str]:
        """Each URL and image that a node has fetched, as often as it has."""
        with self.model.current() as cluster:
            return list(cluster.fetched)

    @control
    def add_file(self, volume: str, content: str, node: str = "pve1") -> None:
        """A file that an administrator put there long ago."""
        with self.model.current() as cluster:
            files = cluster.files_on(node, volume.partition(":")[0])
            files[volume] = File(content, volume.rpartition(".")[2], 1)

    @control
    def files(self, storage: str = "local", node: str = "pve1") -> dict[str, str]:
        """The content of each, by its volume id."""
        with self.model.current() as cluster:
            return {name: file.content for name, file in cluster.files_on(node, storage).items()}

    @control
    def active_tasks(self) -> list[Object]:
        with self.model.current() as cluster:
            return [task.summary() for task in cluster.active]

    @control
    def expire_tickets(self) -> None:
        self._service.tickets.clear()

    def state(self) -> Object:
        with self.model.current() as cluster:
            rows = [
                {"name": g.name, "vmid": g.vmid, "status": g.status, "node": g.node}
                for g in cluster.guests.values()
                if "template" not in g.config
            ]
        return {"proxmox": {"guests": rows}}
