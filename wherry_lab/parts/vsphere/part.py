"""The vSphere simulator as a part of the lab, and its controls."""

import dataclasses
from pathlib import Path
from typing import Any

from wherry_lab.base import LabError, Object
from wherry_lab.guest import MIB, make_disk
from wherry_lab.kinds import SECRET, VMWARE_SOURCE
from wherry_lab.lab import Lab
from wherry_lab.part import Host, control, set_fields
from wherry_lab.parts.vsphere.behaviour import Behaviour, check_choices
from wherry_lab.parts.vsphere.by_hand import ByHand
from wherry_lab.parts.vsphere.datastore import Datastore
from wherry_lab.parts.vsphere.devices import Disk, Hardware, Nic
from wherry_lab.parts.vsphere.estate import plain_vms, varied_vms
from wherry_lab.parts.vsphere.inventory import (
    Datacenter,
    EsxiHost,
    Folder,
    Network,
    OpaqueNetwork,
    PortGroup,
)
from wherry_lab.parts.vsphere.machine import Machine
from wherry_lab.parts.vsphere.nfc.server import NfcServer
from wherry_lab.parts.vsphere.nfc.session import Budget
from wherry_lab.parts.vsphere.service import USERNAME, Service
from wherry_lab.parts.vsphere.tasks import World
from wherry_lab.pki import Identity
from wherry_lab.timeline import PERSON
from wherry_lab.web import Server

_DATACENTER = "DC0"
_BEHAVIOURS = {field.name for field in dataclasses.fields(Behaviour)}


class Vsphere(ByHand):
    name = "vsphere"
    stories = ("import", "warm", "guest", "plan")

    def __init__(self, host: Host) -> None:
        self._service = service = Service()
        super().__init__(host, service.lock)
        self._world = World(service.lock, service.events, host.timeline)
        datacenter = Datacenter(service.objects, _DATACENTER, service.root)
        self._folders = {
            name: Folder(service.objects, name, datacenter) for name in ("vm", "host", "network")
        }
        self._datastore = Datastore(service.objects, self._world)
        self._server = Server(service.handle, host.identity)

    def start(self) -> None:
        for resource, manifest in zip(
            (SECRET, VMWARE_SOURCE), self.manifests("default"), strict=True
        ):
            self.api.apply(resource, manifest)
        greeting = "Hello from web-01"
        disk = make_disk(self.directory / "web-01.raw", 256 * MIB, 8 * MIB, greeting=greeting)
        self.add_vm("web-01", disks=[{"file": str(disk)}])
        # The plan's story has a db-01 of its own.
        if "plan" not in Lab(self.host.directory).config["stories"]:
            greeting = "Hello from db-01"
            disk = make_disk(self.directory / "db-01.raw", 64 * MIB, 4 * MIB, greeting=greeting)
            self.add_vm("db-01", disks=[{"file": str(disk)}], writes=1, writes_from=MIB)

    @control
    def manifests(self, namespace: str, name: str = "lab") -> list[Object]:
        """A Secret and a VmwareSource that lead here."""
        login = {
            "username": USERNAME,
            "password": self._service.sessions.password,
            "caCert": self.host.ca.cert.read_text(),
        }
        secret = {"namespace": namespace, "name": f"{name}-vsphere"}
        spec = {"endpoint": f"{self._server.url}/sdk", "dc": _DATACENTER, "credentials": secret}
        return [
            {"metadata": secret, "stringData": login},
            {"metadata": {"namespace": namespace, "name": name}, "spec": spec},
        ]

    @control
    def add_vm(
        self,
        name: str,
        disks: list[Object],
        nics: list[Object] | None = None,
        folder: str = "",
        host: str = "esxi-1",
        running: bool = True,
        vapp: str | None = None,
        change_tracking: bool = False,
        **traits: Any,
    ) -> None:
        """`traits` are fields of Hardware or Behaviour. A NIC may be `distributed`, or on `nsx`."""
        behaviour = {key: traits.pop(key) for key in _BEHAVIOURS & traits.keys()}
        check_choices(behaviour)
        with self._service.lock:
            if name in self._vms:
                raise LabError(f"vSphere already has a VM named {name}")
            cards = [self._nic(**nic) for nic in ([{}] if nics is None else nics)]
            hardware = Hardware(
                [Disk(**disk) for disk in disks], cards, self._datastore.ref, **traits
            )
            place = self._folders["vm"].below(folder)
            parent = place.vapp(vapp) if vapp else place
            vm = self._vms[name] = Machine(name, parent, self._esxi(host), hardware, self._world)
            vm.behaviour = Behaviour(**behaviour)
            vm.changes.enabled = change_tracking
            # It has run before, so its tracking has begun even if it is off now.
            vm.changes.after("power on")
            if running:
                vm.set_power("poweredOn", "on")

    @control
    def add_estate(
        self, vms: int = 30, seed: int = 0, plain: bool = False, folder: str = "", prefix: str = ""
    ) -> list[str]:
        """Add `vms` VMs in or below `folder`, and return their names, which begin with `prefix`.

        They are varied, unless `plain`: then `vm-00001` and so on all run, on three hosts, each
        with one disk of 1 MiB, one NIC on VM Network, and nothing that would block an import.
        """
        with self._service.lock:
            estate = list((plain_vms if plain else varied_vms)(self.directory, vms, seed, prefix))
            if taken := next((vm["name"] for vm in estate if vm["name"] in self._vms), None):
                raise LabError(f"vSphere already has a VM named {taken}; give these a prefix")
            for vm in estate:
                snapshot = vm.pop("snapshot", None)
                self.add_vm(folder=f"{folder}/{vm.pop('folder', '')}", **vm)
                if snapshot:
                    self.take_snapshot(vm["name"], snapshot)
        return [vm["name"] for vm in estate]

    @control
    def remove_vm(self, name: str) -> None:
        with self._service.lock:
            vm = self._vms.pop(name)
            del vm.siblings[vm.name], vm.objects[vm.moid]
            vm.set_power("poweredOff", "removed", PERSON)
            vm.nfc.cut()
            for gone in (vm.home, *vm.other_homes.values(), *vm.snapshots.all):
                del vm.objects[gone.moid]
            for lease in vm.leases:
                lease.break_off()

    @control
    def rename(self, name: str, new_name: str) -> None:
        """In vSphere only. The lab goes on knowing it by its first name."""
        with self._vm(name) as vm:
            vm.siblings[new_name] = vm.siblings.pop(vm.name)
            vm.name = new_name

    @control
    def behave(self, name: str, **behaviour: Any) -> None:
        check_choices(behaviour)
        with self._vm(name) as vm:
            set_fields(vm.behaviour, behaviour)
            if "shutdown" in behaviour:
                vm.finish_shutdown()

    @control
    def switch(self, name: str, power: str, disks: list[Object] | None = None) -> None:
        """What an administrator does by hand. `disks` is what the guest then writes."""
        with self._vm(name) as vm:
            vm.set_power(power, "on" if power == "poweredOn" else "switched off by hand", PERSON)
            if disks:
                vm.hardware = dataclasses.replace(vm.hardware, disks=[Disk(**one) for one in disks])

    @control
    def vm(self, name: str) -> Object:
        with self._vm(name) as vm:
            return {
                "powerState": vm.power,
                "shuttingDown": vm.shutting_down,
                "openLeases": vm.open_leases,
                "mostLeases": vm.most_leases,
                "mostLeasesOnHost": vm.host.most_leases,
                "downloads": [vm.behaviour.downloads[i] for i in range(len(vm.hardware.disks))],
                "held": sorted(vm.behaviour.held),
                "silent": vm.behaviour.silent,
                "macs": [nic.mac for nic in vm.hardware.nics],
                "hostPort": vm.host.port,
                "snapshots": [snapshot.name for snapshot in vm.snapshots.all],
                "snapshotsTaken": vm.snapshots.taken,
                "mostSnapshots": vm.snapshots.most,
                "changeTracking": vm.changes.enabled,
                "consolidationNeeded": vm.snapshots.consolidation_needed,
                "runningTasks": vm.running_tasks,
                "nfcBytes": vm.nfc.served,
                "nfcConnections": len(vm.nfc.connections),
                "nfcHeld": bool(vm.nfc.held),
                "nfcInClear": vm.nfc.in_clear,
                "changedBytes": vm.workload.changed,
                "halted": vm.workload.halted,
            }

    @control
    def disks(self, name: str) -> list[str]:
        """Raw files with the disks' content now. Each call updates the same files."""
        with self._vm(name) as vm:
            files = self._raw_files(vm)
        self._refresh(files)
        return list(map(str, files.values()))

    @control
    def logins(self) -> Object:
        with self._service.lock:
            logins = list(self._service.logins.values())
        return {
            "open": sum(login.valid for login in logins),
            "refused": self._service.sessions.refused,
            "cookies": [login.cookie for login in logins],
            "cookiesAtHosts": self._service.cookies_at_hosts,
        }

    @control
    def take_record(self) -> Object:
        """The SOAP calls, the bytes of their replies and the retrievals since the last time."""
        with self._service.lock:
            return self._service.take_record()

    @control
    def set_password(self, username: str, password: str) -> None:
        """Add an account, or change the password of one. Its logins stay open."""
        self._service.sessions.accounts[username] = password

    @control
    def expire_logins(self) -> None:
        with self._service.lock:
            for login in self._service.logins.values():
                login.valid = False

    @control
    def pose_as(self, **server: Any) -> None:
        """Be another `version`, such as 9.0.0.0, or a `bare_host`, perhaps a `free` one."""
        self._service.pose_as(**server)

    @control
    def purge_events(self, name: str) -> None:
        with self._service.lock:
            self._service.events.purge(self._vms[name])

    @control
    def outage(self, down: bool) -> None:
        self._service.outage = down

    @control
    def lose_replies(self, *methods: str) -> None:
        """The next call of each takes effect, and its reply never arrives."""
        self._service.lose_replies += methods

    @control
    def misreport_host(self, host: str, port: int | None = None, thumbprint: str = "") -> None:
        esxi = self._esxi(host)
        esxi.port, esxi.thumbprint = port or esxi.port, thumbprint or esxi.thumbprint

    @control
    def limit_nfc(self, host: str, buffer_bytes: int) -> None:
        """How much memory the host has for the buffers of all its NFC clients."""
        with self._service.lock:
            self._service.nfc_servers[self._esxi(host)].budget.limit = buffer_bytes

    def reset(self) -> None:
        for server in list(self._service.nfc_servers.values()):
            server.budget.limit = Budget.limit
        self._service.outage, self._service.lose_replies = False, []
        self._service.pose_as()

    def state(self) -> Object:
        """It writes the raw files only of VMs that have changed and are off, to stay cheap."""
        vms, due = [], dict[Disk, Path]()
        with self._service.lock:
            for name, vm in self._vms.items():
                files, count = self._raw_files(vm), len(vm.snapshots.all)
                paths = list(map(str, files.values()))
                vms.append(
                    {"name": name, "powerState": vm.power, "snapshots": count, "disks": paths}
                )
                if vm.power == "poweredOff" and any(disk.is_changed for disk in files):
                    due |= files
            leases = sum(vm.open_leases for vm in self._vms.values())
        # A test that is over may have deleted the file that its VM began as.
        self._refresh({disk: path for disk, path in due.items() if disk.image.path.exists()})
        return {"vsphere": {"vms": vms, "openLeases": leases}}

    def _raw_files(self, vm: Machine) -> dict[Disk, Path]:
        disks = enumerate(vm.hardware.disks)
        return {disk: self.directory / f"{vm.moid}-disk-{index}.raw" for index, disk in disks}

    def _refresh(self, files: dict[Disk, Path]) -> None:
        for disk, path in files.items():
            disk.mirror.refresh(path, disk.content, self._service.lock)

    def _nic(
        self, network: str = "VM Network", distributed: bool = False, nsx: bool = False, **more: Any
    ) -> Nic:
        folder = self._folders["network"]
        kind = PortGroup if distributed else OpaqueNetwork if nsx else Network
        found = folder.children.get(network) or kind(folder.objects, network, folder)
        if isinstance(found, PortGroup):
            more["portgroup"] = found.key
        if isinstance(found, OpaqueNetwork):
            more["opaque_id"] = found.summary.opaqueNetworkId
        return Nic(network, ref=found.ref, **more)

    def _esxi(self, name: str) -> EsxiHost:
        folder = self._folders["host"]
        if not isinstance(found := folder.children.get(name), EsxiHost):
            # As in the field, vCenter's authority does not cover its hosts.
            identity = Identity.at(self.directory, name).issue(None)
            found = EsxiHost(folder.objects, name, folder)
            found.port = Server(self._service.download_from_host, identity).server_port
            found.thumbprint, found.certificate = identity.thumbprint, identity.cert.read_text()
            self._service.nfc_servers[found] = NfcServer(identity, self._service.lock)
        return found
