"""Our requests, the simulators' replies and the adapters, against what the vendors publish."""

import json
import re

import pytest

from tests.machines.schemas import NutanixApi, proxmox_violations
from tests.support.machines import NutanixMachine, ProxmoxMachine, guest_spec, nutanix_spec
from tests.support.needs import need_upstream, upstream_documents
from wherry.errors import Permanent
from wherry.resources.crds import all_crds
from wherry.resources.models import parse
from wherry.resources.openshift import NutanixConfig, needs_run, provider_spec
from wherry.resources.proxmox import GuestSpec
from wherry.resources.registry import all_kinds
from wherry.util.cache import AnswerCache
from wherry.vendors.nutanix.api import vms
from wherry.vendors.nutanix.api.catalog import Catalog
from wherry.vendors.proxmox.api import guests
from wherry.vendors.proxmox.api.config import diff_config
from wherry_lab.parts.nutanix import schema
from wherry_lab.parts.proxmox.part import CONNECTION, PROXMOX_VM


class Recording:
    """Stands in for a session, and answers with what a real server once said."""

    def __init__(self, path):
        calls = json.loads(need_upstream(f"machines/{path}/refresher.json").read_text())
        self._bodies = {call["path"]: call["body"] for call in calls if call["status"] == 200}
        self.cache = AnswerCache()

    async def get(self, path, **_):
        return self._bodies[f"/api2/json/{path}"]["data"]

    async def all(self, path):
        return self._bodies[f"/api/{path}"]["data"]


def test_proxmox_traffic_fits_the_schemas_of_both_releases(lab):
    disk = {"device": "scsi0", "storage": "ceph", "size": 10}
    init = {"user": "me", "password": "pw", "sshKeys": ["ssh-rsa A+"], "dnsServers": ["10.0.0.1"]}
    machines = [
        ProxmoxMachine(lab, nodeName="pve2", template={"disk": [disk]}),
        ProxmoxMachine(lab, vmSpec={"disk": [disk], "cloudInitConfig": init}),
    ]
    machines[0].ready().patch(spec={"template": {"cores": 3}})
    for machine in machines:
        machine.ready().delete().is_gone()
    exchanges = lab.proxmox.exchanges()
    ends = {exchange["path"].rpartition("/")[2] for exchange in exchanges}
    assert {"qemu", "clone", "resize", "pending", "reboot", "shutdown", "tasks"} <= ends
    assert proxmox_violations(exchanges[-1500:]) == []
    # The check can fail: a clone takes no tags.
    clone = {"method": "POST", "path": "nodes/a/qemu/100/clone", "data": "UPID"}
    assert len(proxmox_violations([clone | {"params": {"newid": "101", "tags": "a"}}])) == 2


@pytest.mark.slow
def test_nutanix_traffic_fits_its_schemas(lab):
    api, vm = NutanixApi(), "vmm.v4.0.ahv.config.Vm"
    disks = [
        {"diskSize": "2Gi", "storageConfig": {"diskMode": "Flash"}},
        {"diskSize": "1Gi", "deviceProperties": {"deviceType": "CDRom"}},
    ]
    gpus = [{"type": "DeviceID", "deviceID": 7864}]
    machines = [
        NutanixMachine(lab, joins=True, bootType="Legacy"),
        NutanixMachine(lab, bootType="SecureBoot", dataDisks=disks, gpus=gpus),
    ]
    for machine, phase in zip(machines, ("Running", "Provisioned"), strict=True):
        machine.ready(phase).delete().is_gone()
    entities = {
        "vms": vm,
        "images": "vmm.v4.0.content.Image",
        "clusters": "clustermgmt.v4.0.config.Cluster",
        "physical-gpu-profiles": "clustermgmt.v4.0.config.PhysicalGpuProfile",
    }
    checked = set()
    for exchange in lab.nutanix.exchanges()[-200:]:
        method, path = exchange["method"], exchange["path"]
        if not path.startswith(("vmm/v4.0", "clustermgmt")) or exchange["status"] >= 300:
            continue
        offered = {one["name"] for one in api.operation(method, path).get("parameters", [])}
        assert exchange["query"].keys() <= offered
        data = exchange["reply"].get("data", []) if method == "GET" else exchange["sent"] or []
        if "images/" in path:
            path = path.rpartition("/")[0]
        for value in data if isinstance(data, list) else [data]:
            entity = entities.get(path.rpartition("/")[2], vm)
            assert api.check(entity, value) == []
            checked.add((method, entity))
    assert {("POST", vm), ("GET", vm), ("GET", entities["physical-gpu-profiles"])} <= checked
    # The check can fail.
    assert api.check(vm, {"project": {}})
    assert api.check(vm, {"bootConfig": {"$objectType": "vmm.v4.ahv.config.Uefi"}})


@pytest.mark.slow
def test_the_nutanix_simulator_allows_nothing_that_the_schemas_do_not():
    api = NutanixApi()
    for parameter, table in (("$filter", schema.FILTERS), ("$select", schema.SELECTS)):
        for path in table.keys() & {schema.VMS, schema.IMAGES, schema.CLUSTERS}:
            (described,) = (
                p for p in api.operation("GET", path)["parameters"] if p["name"] == parameter
            )
            assert table[path] <= set(re.findall(r"^- (\S+)$", described["description"], re.M))
    roles = set().union(*schema.ROLES.values())
    for call, allowed in schema.ROLES.items():
        assert allowed == roles & set(api.operation(*call.split())["x-permissions"]["roleList"])
    assert schema.unknown_fields(schema.VM_FIELDS, api.fields("vmm.v4.0.ahv.config.Vm")) == []
    assert schema.unknown_fields(schema.SINCE_V4_2, api.fields("vmm.v4.0.ahv.config.Vm"))


async def test_the_proxmox_adapter_reads_recorded_replies():
    session = Recording("proxmox/recorded")
    guest = await guests.locate(session, 100, "vmpvetest")
    vm = await guests.describe(session, guest)
    assert (vm.name, vm.state, vm.cpus, vm.memory_mib) == ("vmpvevm1", "running", 4, 2048)
    assert (vm.addresses[0], vm.os) == ("192.0.2.253", "Debian GNU/Linux 13 (trixie)")
    row = (await session.get("cluster/resources"))[0]
    assert guests.as_vm(row, row["node"]).cpus == vm.cpus

    template = {
        "cores": 4,
        "socket": 1,
        "memory": 2048,
        "disk": [{"device": "scsi0", "storage": "local-lvm", "size": 10}],
        "network": [{"model": "virtio", "bridge": "vmbr0"}],
    }
    raw = {"cpu": "host", "vga": "type=virtio", "efidisk0": "local-lvm:1,efitype=4m"}
    spec = parse(GuestSpec, guest_spec(vm.name, template=template, additionalConfig=raw), "spec")
    changes = diff_config(spec, guest.config, owner="me", tag="kubemox", password=None)
    assert str(changes) == "set description, tags"
    assert changes.write["description"].startswith(guest.config["description"])


async def test_the_nutanix_adapter_reads_recorded_replies():
    session = Recording("nutanix/recorded-v4")
    listed = [vms.as_vm(row) for row in await session.all(vms.VMS)]
    first = listed[0]
    assert (first.name, first.state) == ("PC-NameOption-1", "running")
    assert (first.cpus, first.memory_mib) == (4, 18432)
    assert {vm.state for vm in listed} == {"running", "stopped"}
    assert any(vm.addresses for vm in listed)
    assert await Catalog(session).names(first.location) == ("Unnamed", "Acme")


@pytest.mark.parametrize("release", ["samples", "samples-v0.1.0"])
def test_kubemox_samples_are_accepted(lab, release):
    options = {"dryRun": "All", "fieldValidation": "Strict"}
    for name in ("virtualmachineclone", "virtualmachinescratch"):
        for manifest in upstream_documents(f"machines/proxmox/{release}/{name}.yaml"):
            stored = lab.api.call("POST", PROXMOX_VM.path(), manifest, **options)
            spec = parse(GuestSpec, stored["spec"], name)
            keys = diff_config(spec, {}, owner="me", tag="kubemox", password=None).write
            assert {"scsi0", "net0"} <= keys.keys()
            assert (keys["cores"], keys["memory"]) == ("2", "4096")
    (connection,) = upstream_documents("machines/proxmox/samples/proxmoxconnection.yaml")
    lab.api.call("POST", CONNECTION.path(), connection, **options)


@pytest.mark.parametrize(
    "plural", [kind.plural for kind in all_kinds() if "proxmox" in kind.features]
)
def test_our_crds_have_every_field_of_kubemox(plural):
    def fields(node, path=""):
        for name, child in node.get("items", node).get("properties", {}).items():
            yield f"{path}.{name}"
            yield from fields(child, f"{path}.{name}")

    def of(crd):
        root = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        return {field for field in fields(root) if field.startswith((".spec", ".status"))}

    (theirs,) = upstream_documents(f"machines/proxmox/crds/proxmox.alperen.cloud_{plural}.yaml")
    (ours,) = [crd for crd in all_crds() if crd["metadata"]["name"] == theirs["metadata"]["name"]]
    # These two take a list or an object, so the schema leaves them open.
    open_ended = (".spec.vmSpec.disk.", ".spec.vmSpec.network.")
    assert {field for field in of(theirs) - of(ours) if not field.startswith(open_ended)} == set()
    assert ours["spec"]["scope"] == theirs["spec"]["scope"]


def test_the_openshift_sample_is_ours_and_its_gaps_are_named():
    (machine,) = upstream_documents("machines/nutanix/samples/master-machine.yaml")
    assert needs_run(machine)
    with pytest.raises(Permanent, match="image: Field required"):
        parse(NutanixConfig, provider_spec(machine), "providerSpec")
    config = parse(NutanixConfig, nutanix_spec() | provider_spec(machine), "providerSpec")
    assert config.credentials_secret.name == "nutanix-creds-secret"
