"""Imports and plans. Each is held at every point where it can be, until `advance` lets it on."""

import base64
import json
import secrets
from contextlib import suppress
from pathlib import Path

from tests.interference.games import Game, action
from tests.interference.judge import APPROVED, JOURNAL_DELETED, Judge
from tests.support.imports import Site
from tests.support.plans import Plan, wave
from tests.support.waiting import eventually
from wherry.imports.journal import import_key
from wherry_lab.api import ApiError
from wherry_lab.base import LabError, dig
from wherry_lab.images import same_disk
from wherry_lab.kinds import (
    CONFIG_MAP,
    IMAGE,
    IMPORT,
    NAMESPACE,
    PLAN,
    POD,
    PVC,
    SECRET,
    VM,
    VMWARE_SOURCE,
)

_SYSTEM = "wherry-system"
# A VM whose claim was deleted never boots.
_OPTIONS = {"timeouts": {"bootSeconds": 40, "sourceSeconds": 40}}
_KINDS = {
    one.kind: one for one in (IMPORT, VMWARE_SOURCE, SECRET, VM, PVC, IMAGE, PLAN, CONFIG_MAP)
}


class Migration(Game):
    """What imports and plans have in common."""

    transfer, warm = "Image", None

    def __init__(self, *args):
        super().__init__(*args)
        self.site = Site(self.lab, self.tag, self.directory)
        self.vms, self.stops, self.namespace_deleted = [], [], False
        self._set_password()
        self.site.connect()
        self.lab.harvester.hold(self.tag)
        self.lab.kubevirt.misbehave(self.tag, "never-ready")

    def add_vm(self, **traits):
        name = f"{self.tag}-{'abcdefghijklmnop'[len(self.vms)]}"
        self.vms.append(self.site.vm(name, host=self.tag, **traits))
        return self.vms[-1]

    def lab_stops(self):
        return [lambda: self.behave(shutdown="prompt"), self.let_read, self.let_deliver]

    def behave(self, **behaviour):
        for vm in self.vms:
            with suppress(LabError):  # It was removed.
                self.lab.vsphere.behave(vm.name, **behaviour)

    def let_read(self):
        self.behave(hold=[])

    def let_deliver(self):
        self.lab.harvester.hold(self.tag, False)

    def let_boot(self):
        self.lab.kubevirt.misbehave(self.tag)

    def edit_all(self, resource, **spec):
        for obj in self.api.list(resource, self.tag):
            self.api.patch(resource, self.tag, obj["metadata"]["name"], {"spec": spec})

    @action(1, 1, 2, 3, 4, 5, 7, weight=14)
    def advance(self, count):
        lifted, self.stops = self.stops[:count], self.stops[count:]
        for lift in lifted:
            with suppress(ApiError):
                lift()

    @action("poweredOn", "poweredOn", "poweredOff", weight=3)
    def switch_source(self, power):
        with suppress(LabError):
            if self.lab.vsphere.vm(self.vms[0].name)["powerState"] != power:
                self.lab.vsphere.switch(self.vms[0].name, power)

    @action(weight=2)
    def remove_source(self):
        with suppress(LabError):
            self.lab.vsphere.remove_vm(self.vms[0].name)

    @action("Always", "Halted", weight=3)
    def switch_target(self, strategy):
        self.edit_all(VM, runStrategy=strategy)

    @action(*_KINDS, "VirtualMachine", weight=6)
    def delete(self, kind):
        for obj in self.api.list(_KINDS[kind], self.tag)[:1]:
            self.api.delete(_KINDS[kind], self.tag, obj["metadata"]["name"])

    @action()
    def delete_namespace(self):
        self.namespace_deleted = True
        self.api.delete(NAMESPACE, None, self.tag)

    @action()
    def delete_locks(self):
        self.site.delete_locks()

    @action()
    def delete_journal(self):
        for secret in self._journals():
            self.api.delete(SECRET, _SYSTEM, secret["metadata"]["name"])
            self.journal_deleted = True

    journal_deleted = False

    @action()
    def apply_source(self):
        self.site.connect()

    @action(weight=2)
    def rotate_password(self):
        if self.namespace_deleted:
            return
        password = self._set_password()
        self.api.apply(SECRET, self.site.secret)

        def renewed():
            notes = [
                json.loads(base64.b64decode(one["data"]["journal.json"]))
                for one in self._journals()
            ]
            off = [one for one in notes if one.get("shutdownAskedAt")]
            return all(one["credentials"]["password"] == password for one in off)

        # Nothing can save a password whose Secret is deleted in the same instant.
        eventually(renewed)

    @action("", "-again", weight=3)
    def import_again(self, suffix):
        self._import(self.vms[0], targetName=self.vms[0].name + suffix)

    def _import(self, vm, **spec):
        if not spec.get("paused"):
            self.record(f"vsphere/{vm.name}", APPROVED)
        # With no fixed MAC, only the VM's identity tells a second import from the first.
        spec |= {"networkMapping": [], "transfer": self.transfer, "warm": self.warm, **_OPTIONS}
        self.follow(self.site.start(vm, **spec).workflow_id)

    def _set_password(self):
        password = secrets.token_hex(8)
        self.lab.vsphere.set_password(self.tag, password)
        self.site.secret["stringData"] |= {"username": self.tag, "password": password}
        return password

    def _journals(self):
        names = [f"wherry-import-{import_key(one)}" for one in self.awaited()]
        return list(filter(None, [self.api.get(SECRET, _SYSTEM, name) for name in names]))

    def awaited(self):
        owed = {}
        for verb, resource in self.followed:
            for obj in self.api.list(resource, self.tag):
                meta = obj["metadata"]
                self.follow(name := f"{verb}/{self.tag}/{meta['name']}/{meta['uid']}")
                owed[name] = bool(meta.get("finalizers")) or "status" not in obj
        return dict.fromkeys(self.workflow_ids, False) | owed

    def judge(self, timeline):
        method = "Warm" if self.warm else self.transfer
        return [Judge.after(vm.name, timeline, method) for vm in self.vms]

    def finish(self):
        self.advance(len(self.stops))
        with suppress(ApiError):
            self.site.connect()

        def is_over():
            self.unblock()
            awaited = self.awaited()
            said = [dig(one, "status", "message") for one in self.api.list(IMPORT, self.tag)]
            assert not any(awaited.values()), f"it never ends: {said}"
            assert not any(map(self.runs.is_open, awaited)), f"a run never ends: {said}"
            return True

        eventually(is_over, pause=1)
        if self.journal_deleted:
            # That is where the promise of a start ends. All other rules still hold.
            for vm in self.vms:
                self.record(f"vsphere/{vm.name}", JOURNAL_DELETED)
        for judge in self.judge(self.timeline()):
            judge.require_a_good_end()
        assert not self._journals(), "a journal is left"


class ImportGame(Migration):
    variants = ("running", "halted")
    followed = (("import", IMPORT),)

    def begin(self, variant):
        vm = self.add_vm(shutdown="held", hold=[0])
        self._import(vm, paused=True, hold="BeforeStart", leaveHalted=variant == "halted")
        self.stops = [
            self.unpause,
            *self.lab_stops(),
            lambda: self.edit_all(IMPORT, hold="BeforeFinish"),
            self.let_boot,
            lambda: self.edit_all(IMPORT, hold=None),
        ]

    def unpause(self):
        self.record(f"vsphere/{self.vms[0].name}", APPROVED)
        self.edit_all(IMPORT, paused=None)

    def unblock(self):
        """Nothing holds an import but its stops."""

    @action("cancelled", "cancelled", "dryRun", "virtualMachineName", "targetName", weight=3)
    def edit_import(self, name):
        other = f"{self.vms[0].name}-edited"
        self.edit_all(IMPORT, **{name: other if name.endswith("Name") else True})


class DirectImportGame(ImportGame):
    transfer = "Direct"

    def begin(self, variant):
        self._misbehave("never-starts", "never-detaches")
        super().begin(variant)
        self.stops.insert(1, lambda: self._misbehave("never-detaches"))

    def let_deliver(self):
        self._misbehave()

    def _misbehave(self, *faults):
        self.lab.containers.misbehave(self.tag, *faults)

    @action("killed", "evicted", "deleted", weight=5)
    def lose_pod(self, how):
        if how != "deleted":
            return self.lab.containers.kill(self.tag, evict=how == "evicted")
        for pod in self.api.list(POD, self.tag):
            self.api.delete(POD, self.tag, pod["metadata"]["name"])
        return None

    def finish(self):
        super().finish()
        eventually(lambda: not self.api.list(POD, self.tag))
        original, volumes = self.original(), self.lab.state()["volumes"]
        for made in self.api.list(VM, self.tag):
            assert "-rehearsal-" not in made["metadata"]["name"], "a rehearsal's VM is left"
            (volume,) = made["spec"]["template"]["spec"]["volumes"]
            file = volumes.get(f"{self.tag}/{volume['persistentVolumeClaim']['claimName']}")
            assert not (file and original) or same_disk(Path(file), original), (
                "a VM has other bytes"
            )

    def original(self):
        return self.vms[0].raws[0]


class PlanGame(Migration):
    variants = ("all or nothing", "two waves")
    followed = (("plan", PLAN), ("import", IMPORT))

    def begin(self, variant):
        a, b = (self.add_vm(shutdown="held", hold=[0]) for _ in range(2))
        waves = [wave("a", a), wave("b", b)]
        if variant == "all or nothing":
            waves = [wave("a", a, b, allOrNothing=True)]
        self.plan = Plan(self.site, *waves, gate={"requireApproval": True}, defaults=_OPTIONS)
        self.waves = waves
        self.stops = [self.approve, *self.lab_stops(), self.let_boot]

    @action()
    def approve(self):
        for vm in self.vms:
            self.record(f"vsphere/{vm.name}", APPROVED)
        approvals = dig(self.plan.obj, "spec", "approvals", default=0) + 1
        self.plan.edit(gate={"approved": True}, approvals=approvals)

    @action(weight=2)
    def add_wave(self):
        # An approval that no worker has seen yet may be taken to cover the edit as well.
        if self.runs.come_to_rest(self.awaited):
            vm = self.add_vm()
            self.waves.append(wave(vm.name[-1], vm))
            self.plan.edit(waves=self.waves)

    @action("cancelled", "paused", "retries", weight=3)
    def edit_plan(self, name):
        old = dig(self.plan.obj, "spec", name, default=0)
        self.plan.edit(**{name: old + 1 if name == "retries" else not old})

    def unblock(self):
        if dig(self.plan.obj, "status", "phase") in ("AtGate", "Paused"):
            with suppress(ApiError):
                self.plan.edit(paused=None)
                self.approve()
