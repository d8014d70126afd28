"""Machines on Proxmox and Nutanix, of a custom resource or of a program."""

from contextlib import suppress

from tests.interference.games import Game, action
from tests.support.machines import NutanixMachine, ProxmoxMachine, guest_spec, nutanix_spec
from tests.support.waiting import eventually
from wherry.client import Wherry, WherryError
from wherry_lab.base import LabError

_ASKED_TO_DELETE, _HANDED_OVER = "asked to delete", "handed over"


class MachineGame(Game):
    variants = ("proxmox", "nutanix", "program's proxmox", "program's nutanix")

    def begin(self, variant):
        self.provider, self.machine = variant.split()[-1], None
        if variant == "proxmox":
            self.machine = ProxmoxMachine(self.lab, self.tag)
        elif variant == "nutanix":
            self.machine = NutanixMachine(self.lab, name=self.tag)
        self.create()

    def _ask(self, method):
        spec = guest_spec(self.tag) if self.provider == "proxmox" else nutanix_spec()
        given = {"provider": self.provider, "name": self.tag, "namespace": "default", "spec": spec}
        with suppress(WherryError):  # It is busy with another request.
            self.follow(self.runs.do(getattr(Wherry(self.runs.client), method)(given)).id)

    @action(weight=5)
    def create(self):
        if self.machine:
            self.follow(self.machine.workflow_id)
        else:
            self._ask("create_machine")

    @action(weight=2)
    def delete(self):
        self.record(self.tag, _ASKED_TO_DELETE)
        self.machine.delete() if self.machine else self._ask("delete_machine")

    @action("start", "stop", "remove", weight=3)
    def by_hand(self, what):
        proxmox, nutanix = self.lab.proxmox, self.lab.nutanix
        with suppress(LabError):
            for vm in self._vms():
                if what == "remove":
                    # First, since wherry may make another at once.
                    self.record(self.tag, "destroy")
                    proxmox.remove_guest(vm["vmid"]) if "vmid" in vm else nutanix.remove_vms(
                        vm["extId"]
                    )
                elif "vmid" in vm:
                    proxmox.tamper(vm["vmid"], power=what)
                else:
                    nutanix.tamper(vm["extId"], on=what == "start")

    def _vms(self):
        return self.lab.proxmox.guests(self.tag) + self.lab.nutanix.vms(self.tag)

    def awaited(self):
        for name in self.workflow_ids if self.machine is None else ():
            run = self.runs.describe(name)
            if run and (run.workflow_type, run.status.name) == ("CreateMachine", "COMPLETED"):
                self.record(self.tag, _HANDED_OVER)
        obj = self.machine and self.machine.obj
        return dict.fromkeys(self.workflow_ids, bool(obj) and "status" not in obj)

    def judge(self, timeline):
        count, may_delete, in_use = 0, False, self.machine is not None
        for _, what, by, _ in timeline:
            may_delete |= what == _ASKED_TO_DELETE
            in_use |= what == _HANDED_OVER and count > 0
            if what == "create":
                count += 1
                assert count < 2, "a second VM was made"
            elif what in ("destroy", "delete"):
                assert by == "person" or may_delete or not in_use, "a VM was destroyed unasked"
                count, in_use = max(0, count - 1), self.machine is not None

    def finish(self):
        def is_removed():
            self.machine.delete() if self.machine else self._ask("delete_machine")
            self.runs.come_to_rest(self.awaited)
            assert not any(map(self.runs.is_open, self.workflow_ids)), "a run never ends"
            assert not self._vms(), "the VM outlives its machine"
            return not (self.machine and self.machine.obj)

        self.runs.come_to_rest(self.awaited)
        self.judge(self.timeline())
        self.record(self.tag, _ASKED_TO_DELETE)
        eventually(is_removed, pause=1)
        self.judge(self.timeline())
