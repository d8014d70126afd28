"""The Proxmox simulator as a part of the lab, and its controls."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from wherry_lab.api import Resource
from wherry_lab.base import Object
from wherry_lab.kinds import SECRET
from wherry_lab.part import Host, Part, control
from wherry_lab.parts.proxmox import settings
from wherry_lab.parts.proxmox.cluster import Cluster, Faults, Guest
from wherry_lab.parts.proxmox.service import TOKEN_ID, USERNAME, Service
from wherry_lab.web import Server

_API_VERSION = "proxmox.alperen.cloud/v1alpha1"
PROXMOX_VM = Resource(_API_VERSION, "VirtualMachine", "virtualmachines", namespaced=False)
CONNECTION = Resource(_API_VERSION, "ProxmoxConnection", "proxmoxconnections", namespaced=False)

_TEMPLATE = {
    "template": "1",
    "cores": "1",
    "memory": "1024",
    "agent": "1",
    "boot": "order=scsi0",
    "scsi0": "ceph:8",
    "net0": "virtio,bridge=vmbr0,firewall=1",
}


class Proxmox(Part):
    name = "proxmox"
    stories = ("machines", "migrate")

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.cluster = Cluster(host.timeline)
        self._service = Service(self.cluster)
        self._server = Server(self._service.handle, host.identity)

    def start(self) -> None:
        self.add_guest("debian-13", vmid=9000, running=False, config=_TEMPLATE)
        login = self.login()
        secret = {"namespace": "wherry-system", "name": "lab-proxmox"}
        values = {key: login[key] for key in ("username", "password", "caCert")}
        self.api.apply(SECRET, {"metadata": secret, "stringData": values})
        spec = {"endpoint": login["endpoint"], "secretRef": secret}
        self.api.apply(CONNECTION, {"metadata": {"name": "lab"}, "spec": spec})

    @contextmanager
    def _now(self) -> Iterator[dict[int, Guest]]:
        with self.cluster.lock:
            self.cluster.advance()
            yield self.cluster.guests

    @control
    def login(self) -> Object:
        return {
            "endpoint": f"{self._server.url}/api2/json",
            "username": USERNAME,
            "password": self._service.password,
            "tokenID": TOKEN_ID,
            "secret": self._service.token,
            "caCert": self.host.ca.cert.read_text(),
        }

    @control
    def add_guest(
        self,
        name: str,
        vmid: int | None = None,
        node: str = "pve1",
        running: bool = True,
        config: dict[str, str] | None = None,
        **traits: Any,
    ) -> int:
        """A guest that was there before. `traits` are fields of Guest."""
        with self._now() as guests:
            vmid = vmid or max([*guests, 9000]) + 1
            assert vmid not in guests, f"guest {vmid} exists"
            guest = guests[vmid] = Guest(vmid, node, {}, created=0, **traits)
            settings.write(self.cluster, guest, {"name": name, **(config or {})})
            if running:
                self.cluster.power(guest, "start")
            guest.history.clear()
            return vmid

    @control
    def remove_guest(self, vmid: int) -> None:
        with self._now() as guests:
            del guests[vmid]

    @control
    def tamper(
        self, vmid: int, power: str = "", config: dict[str, str | None] | None = None, **traits: Any
    ) -> None:
        """What an administrator does: start or stop it, edit it, or give it another `node`."""
        with self._now() as guests:
            guest = guests[vmid]
            settings.write(self.cluster, guest, config or {})
            guest.config, guest.pending = guest.effective, {}
            for name, value in traits.items():
                getattr(guest, name)
                setattr(guest, name, value)
            if power:
                self.cluster.power(guest, power)

    @control
    def guests(self, name: str | None = None) -> list[Object]:
        with self._now() as guests:
            return [
                dataclasses.asdict(guest) | {"status": guest.status}
                for guest in guests.values()
                if name in (None, guest.config.get("name"))
            ]

    @control
    def active_tasks(self) -> list[Object]:
        with self._now():
            return [task.summary() for task in self.cluster.active]

    @control
    def misbehave(self, **faults: Any) -> None:
        """`faults` are fields of Faults."""
        with self._now():
            self.cluster.faults = dataclasses.replace(self.cluster.faults, **faults)

    @control
    def faults(self) -> Object:
        return dataclasses.asdict(self.cluster.faults)

    @control
    def expire_tickets(self) -> None:
        self._service.tickets.clear()

    @control
    def calls(self) -> dict[str, int]:
        """How often each method and path was asked for."""
        with self._now():
            return dict(self._service.counts)

    @control
    def exchanges(self) -> list[Object]:
        """The latest calls that succeeded, with their parameters and answers."""
        with self._now():
            return list(self._service.exchanges)

    def reset(self) -> None:
        self.cluster.faults = Faults()

    def state(self) -> Object:
        with self._now() as guests:
            rows = [
                {"name": g.config.get("name"), "vmid": g.vmid, "status": g.status, "node": g.node}
                for g in guests.values()
                if "template" not in g.config
            ]
        return {"proxmox": {"guests": rows}}
