"""The vSphere simulator alone, in this process, with no cluster around it."""

import secrets
import ssl
from pathlib import Path
from xml.etree import ElementTree

import pytest
from pyVim.connect import SmartConnect
from pyVmomi import vim

from tests.lab.vsphere.nfc_client import Client
from tests.support.waiting import eventually
from wherry_lab.connections import direct_session
from wherry_lab.guest import MIB, make_disk
from wherry_lab.part import Host
from wherry_lab.parts.vsphere.part import Vsphere


class Vm:
    """One VM, as both its controls and pyVmomi see it."""

    def __init__(self, vsphere, name, raw):
        self.vsphere, self.name, self.raw, self.clients = vsphere, name, raw, []
        secret, source = vsphere.manifests("default")
        self.url = source["spec"]["endpoint"].removesuffix("/sdk")
        self.instance = SmartConnect(
            host="127.0.0.1",
            port=int(self.url.rpartition(":")[2]),
            user=secret["stringData"]["username"],
            pwd=secret["stringData"]["password"],
            sslContext=ssl.create_default_context(cafile=vsphere.host.ca.cert),
        )
        self.api = self.instance.RetrieveContent().searchIndex.FindByInventoryPath(f"DC0/vm/{name}")

    def __getattr__(self, control):
        return lambda *args, **more: getattr(self.vsphere, control)(self.name, *args, **more)

    def content(self):
        return Path(self.disks()[0]).read_bytes()

    def becomes(self, **facts):
        eventually(lambda: facts.items() <= self.vm().items(), pause=0.01)

    def finish(self, task):
        eventually(lambda: task.info.state != "running", pause=0.01)
        if error := task.info.error:
            raise error
        return task.info.result

    def snapshot(self, name="ours"):
        return self.finish(self.api.CreateSnapshot_Task(name, "", False, False))

    def remove(self, snapshot):
        self.finish(snapshot.RemoveSnapshot_Task(False, True))

    def track(self, on=True):
        self.finish(self.api.ReconfigVM_Task(vim.vm.ConfigSpec(changeTrackingEnabled=on)))

    def devices(self, snapshot=None):
        devices = (snapshot or self.api).config.hardware.device
        return [one for one in devices if isinstance(one, vim.vm.device.VirtualDisk)]

    def backing(self, snapshot=None):
        return self.devices(snapshot)[0].backing

    def pages(self, snapshot, change_id):
        pages, offset, capacity = [], 0, self.devices(snapshot)[0].capacityInBytes
        while offset < capacity:
            page = self.api.QueryChangedDiskAreas(snapshot, 2000, offset, change_id)
            pages.append([(area.start, area.length) for area in page.changedArea])
            offset = page.startOffset + page.length
        return pages

    def areas(self, snapshot, change_id):
        return [area for page in self.pages(snapshot, change_id) for area in page]

    def http(self, method, url, headers=(), **more):
        headers = {"Cookie": self.instance._stub.cookie, **dict(headers)}
        url = url.replace("https://*", self.url)
        with direct_session() as session:
            trust = str(self.vsphere.host.ca.cert)
            return session.request(method, url, headers=headers, verify=trust, **more)

    def soap(self, method, kind, target, parameters=""):
        call = f'<{method} xmlns="urn:vim25"><_this type="{kind}">{target}</_this>{parameters}'
        body = f"<Envelope><Body>{call}</{method}></Body></Envelope>"
        answer = ElementTree.fromstring(self.http("POST", "https://*/sdk", data=body).content)
        return {node.tag.rpartition("}")[2]: node.text for node in answer.iter()}

    def ticket(self):
        service = self.soap("RetrieveInternalContent", "ServiceInstance", "ServiceInstance")
        vm = f'<vm type="VirtualMachine">{self.api._moId}</vm>'
        return self.soap("NfcGetVmFiles", "NfcService", service["nfcService"], vm)

    def connect(self, ticket=None):
        self.clients.append(Client(ticket or self.ticket()))
        return self.clients[-1]

    def session(self):
        return self.connect().log_in().negotiate()

    def reader(self, snapshot=None):
        return self.session().begin().open(self.backing(snapshot).fileName)


@pytest.fixture(scope="session")
def simulator(tmp_path_factory):
    host = Host(tmp_path_factory.mktemp("simulator"), None)
    host.identity.issue(host.ca.issue(None))
    return Vsphere(host)


@pytest.fixture
def add(simulator, tmp_path):
    """Adds a VM with a disk of 4 MiB, of which the first and the third hold data."""
    made = []

    def add(suffix=".vmdk", disk=(), **traits):
        raw = tmp_path / f"{(name := secrets.token_hex(4))}.raw"
        make_disk(raw, 4 * MIB, 2 * MIB)
        simulator.add_vm(name, [{"file": str(raw.with_suffix(suffix)), **dict(disk)}], **traits)
        made.append(Vm(simulator, name, raw))
        return made[-1]

    yield add
    for vm in made:
        for client in vm.clients:
            client.close()
        vm.becomes(nfcConnections=0)
        vm.remove_vm()
    simulator.reset()
