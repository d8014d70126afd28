"""Imports from the simulated vSphere, and the promise that each must keep."""

import base64
import json
import secrets
from dataclasses import dataclass
from pathlib import Path

from tests.support.guest import converted_once
from tests.support.job import Job
from tests.support.objects import conditions
from tests.support.waiting import eventually
from wherry.imports.journal import import_key
from wherry_lab.base import dig
from wherry_lab.guest import MIB, make_disk
from wherry_lab.images import same_disk
from wherry_lab.kinds import (
    IMAGE,
    IMPORT,
    LEASE,
    NETWORK,
    NETWORK_POLICY,
    POD,
    PVC,
    SECRET,
    VM,
    VMI,
    VMWARE_SOURCE,
)


@dataclass
class SourceVm:
    name: str
    raws: list


class Site:
    """A namespace with a network, and the means to give it a source, VMs and imports."""

    import_class = None
    """For another kind of source: the subclass of Import that can look at it."""

    def __init__(self, lab, namespace, directory):
        self.lab, self.api, self.namespace, self.directory = lab, lab.api, namespace, directory
        self.secret, self.source = lab.vsphere.manifests(namespace)
        self.api.create(NETWORK, {"metadata": {"namespace": namespace, "name": "vlan"}, "spec": {}})

    def connect(self, **spec):
        self.api.apply(SECRET, self.secret)
        self.api.apply(VMWARE_SOURCE, self.source | {"spec": self.source["spec"] | spec})
        return self

    def delete_locks(self):
        for lease in self.api.list(LEASE, "wherry-system"):
            if self.namespace in json.dumps(lease):
                self.api.delete(LEASE, "wherry-system", lease["metadata"]["name"])

    def disk(self, size=8 * MIB, data=MIB, **options):
        raw = self.directory / f"{secrets.token_hex(4)}.raw"
        return raw, make_disk(raw, size, data, **options)

    def vm(self, name=None, disks=({},), size=8 * MIB, data=MIB, **traits):
        name = name or f"vm-{secrets.token_hex(4)}"
        made = [self.disk(size, data) for _ in disks]
        described = [{"file": file} | disk for disk, (_, file) in zip(disks, made, strict=True)]
        self.lab.vsphere.add_vm(name, disks=described, **traits)
        return SourceVm(name, [raw for raw, _ in made])

    def spec(self, vm, **more):
        return {
            "virtualMachineName": vm.name,
            "sourceCluster": {
                "apiVersion": IMPORT.api_version,
                "kind": "VmwareSource",
                "name": "lab",
            },
            "networkMapping": [{"sourceNetwork": "VM Network", "destinationNetwork": "vlan"}],
        } | more

    def start_halfway(self, spec=None, **traits):
        """An import whose second disk is exported, and whose first is stuck in the middle."""
        one = self.start(self.vm(disks=[{}, {}], hold=[0], **traits), **spec or {})
        one.is_held(0)
        one.has_exported(1)
        return one

    def start(self, vm, **spec):
        metadata = {"namespace": self.namespace, "name": f"import-{secrets.token_hex(3)}"}
        return (self.import_class or Import)(
            self.lab,
            self.api.create(IMPORT, {"metadata": metadata, "spec": self.spec(vm, **spec)}),
            vm,
        )


class Import(Job):
    platform = "vsphere"
    """What the lab's timeline calls the source."""

    def __init__(self, lab, obj, vm):
        super().__init__(lab, IMPORT, "import", obj)
        self.vm, self.converts = vm, "convertGuest" in obj["spec"]
        self.is_direct = self.converts or obj["spec"].get("transfer") == "Direct"
        self.key = import_key(self.workflow_id)
        self.target_namespace = obj["spec"].get("targetNamespace", self.namespace)

    @property
    def source(self):
        return self.lab.vsphere.vm(self.vm.name)

    @property
    def target(self):
        (vm,) = self.made(VM)
        return vm

    def made(self, resource):
        return self.api.list(
            resource, self.target_namespace, labelSelector=f"wherry.dev/owner={self.key}"
        )

    @property
    def journal(self):
        secret = self.api.get(SECRET, "wherry-system", f"wherry-import-{self.key}")
        return json.loads(base64.b64decode(secret["data"]["journal.json"]))

    def edit_journal(self, **fields):
        old = self.journal
        assert fields.keys() <= old.keys()
        patch = {"stringData": {"journal.json": json.dumps(old | fields)}}
        self.api.patch(SECRET, "wherry-system", f"wherry-import-{self.key}", patch)

    def reaches(self, phase):
        def check():
            status = self.status
            assert status.get("importStatus") == phase, status.get("message")
            return status

        return eventually(check)

    def is_held(self, *disks):
        eventually(lambda: self.source["held"] == list(disks))

    def has_exported(self, index):
        eventually(
            lambda: (
                dig(
                    dict(enumerate(self.status.get("diskImportStatus", []))),
                    index,
                    "exportedPercent",
                )
                == 100
            )
        )

    def succeeds(self):
        status = self.ends()["status"]
        assert status["importStatus"] == "virtualMachineRunning", status["message"]
        self.assert_source_is("poweredOff")
        assert self.target["status"]["ready"]
        self.assert_same_bytes()
        self.assert_never_together()
        self.assert_nothing_leaked()
        return status

    def finish(self):
        """Let all streams go on. Returns how often each disk was downloaded."""
        self.lab.vsphere.behave(self.vm.name, hold=[])
        self.succeeds()
        return self.source["downloads"]

    def run_source_again(self, size=8 * MIB):
        """Someone starts the source, which rewrites its disks, and stops it."""
        made = [make_disk(raw.with_stem(f"{raw.stem}-2"), size, 2 * MIB) for raw in self.vm.raws]
        self.vm.raws = [file.with_suffix(".raw") for file in made]
        self.lab.vsphere.switch(self.vm.name, "poweredOn", [{"file": file} for file in made])
        self.lab.vsphere.switch(self.vm.name, "poweredOff")

    def fails(self, reason, phase="VMMigrationFailed"):
        obj = self.ends()
        stalled = conditions(obj)["Stalled"]
        assert (stalled["status"], stalled["reason"]) == ("True", reason), stalled["message"]
        assert obj["status"]["importStatus"] == phase
        return obj["status"]

    def is_refused(self, reason):
        status = self.fails(reason, "virtualMachineImportInvalid")
        assert "asked to shut down" not in self.history()
        assert "power cut" not in self.history()
        return status

    def warnings(self):
        """The message of each of preflight's warnings, by its reason."""
        findings = self.status.get("findings", [])
        return {one["reason"]: one["message"] for one in findings if one["severity"] == "Warning"}

    @property
    def domain(self):
        return self.target["spec"]["template"]["spec"]["domain"]

    def history(self):
        return [
            what
            for who, what in self.lab.host.timeline()
            if who == f"{self.platform}/{self.vm.name}"
        ]

    def used_volumes(self):
        """How many a rollback must keep. The namespace must be witnessed."""
        started = [f"{VM.plural}/{self.namespace}/{self.vm.name}", "told to start"]
        return len(self.vm.raws) if started in self.lab.host.timeline() else 0

    @property
    def claims(self):
        """The new VM's, in the order of its disks."""
        volumes = self.target["spec"]["template"]["spec"]["volumes"]
        return [volume["persistentVolumeClaim"]["claimName"] for volume in volumes]

    @property
    def volume_files(self):
        volumes = self.lab.state()["volumes"]
        return [Path(volumes[f"{self.target_namespace}/{claim}"]) for claim in self.claims]

    def assert_same_bytes(self):
        for file, raw in zip(self.volume_files, self.vm.raws, strict=True):
            assert same_disk(file, self.as_imported(raw))

    def as_imported(self, raw):
        return converted_once(raw) if self.converts else raw

    def assert_never_together(self):
        target = self.status.get("importedVirtualMachineName") if self.obj else None
        copies = {
            f"{self.platform}/{self.vm.name}",
            f"kubevirt/{self.target_namespace}/{target or self.vm.name}",
        }
        running = set()
        for who, what in self.lab.host.timeline():
            assert who not in copies or what != "started beside a pod"
            if who in copies and what != "asked to shut down":
                (running.add if what == "on" else running.discard)(who)
                assert len(running) < 2

    def assert_source_is(self, power):
        assert self.source["powerState"] == power

    def assert_source_is_tidy(self):
        assert self.source["openLeases"] == 0

    def assert_nothing_leaked(self):
        self.assert_source_is_tidy()
        if self.converts:
            # Kubernetes deletes these after their pod.
            eventually(lambda: not (self.made(SECRET) or self.made(NETWORK_POLICY)))
            others = f"wherry.dev/owner,wherry.dev/owner!={self.key}"
            assert self.api.list(PVC, self.namespace, labelSelector=others) == []
        assert self.made(SECRET) == []
        eventually(lambda: not self.made(POD))
        assert self.api.get(SECRET, "wherry-system", f"wherry-import-{self.key}") is None
        assert self.workflow_id not in json.dumps(self.api.list(LEASE, "wherry-system"))
        eventually(lambda: not (self.lab.directory / "spools/worker" / self.key).exists())

    def assert_rolled_back(self, power="poweredOn", volumes=0):
        self.assert_source_is(power)
        assert self.made(VM) == []
        assert self.api.get(VMI, self.target_namespace, self.vm.name) is None
        assert len(self.made(PVC)) == volumes
        assert len(self.made(IMAGE)) == (0 if self.is_direct else volumes)
        self.assert_never_together()
        self.assert_nothing_leaked()
