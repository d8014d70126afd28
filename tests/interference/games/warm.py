"""A warm import, held in its first copy, at its gate and at each point of its cutover."""

import secrets
from contextlib import suppress
from pathlib import Path

from tests.interference.games import action
from tests.interference.games.imports import DirectImportGame
from tests.support.warm import RARELY
from wherry_lab.base import LabError
from wherry_lab.guest import MIB
from wherry_lab.kinds import IMPORT

_BACKUP = "a backup"
# The game holds the pod's start for any length of time, and the estimate counts that twice.
_GO_AHEAD = {"gate": {"approved": True}, "rehearsal": None, "warm": {"maxDowntimeSeconds": 3600}}


class WarmImportGame(DirectImportGame):
    warm = RARELY

    def add_vm(self, **traits):
        # The first MiB that is read is that of the reader's check.
        holds = {"hold_nfc_after": 3 * MIB // 2, "hold_nfc_when_off": True}
        return super().add_vm(shutdown="held", writes=0.1, **holds)

    def begin(self, variant):
        super().begin(variant)
        unpause, start_pod, *later = self.stops
        self.stops = [start_pod, lambda: self.behave(hold_nfc_after=None), unpause, *later]

    def let_read(self):
        self.behave(hold_nfc_when_off=False)

    @action("reset_tracking", "cut_nfc", "remove_snapshot", "take_snapshot", weight=8)
    def disturb(self, control):
        with suppress(LabError):
            name = [_BACKUP] * (control == "take_snapshot")
            getattr(self.lab.vsphere, control)(self.vms[0].name, *name)

    @action(0, 3600, weight=4)
    def rehearse(self, seconds):
        self.edit_all(IMPORT, rehearsal={"name": secrets.token_hex(2), "keepSeconds": seconds})

    @action(weight=2)
    def approve_again(self):
        self.edit_all(IMPORT, gate={"approved": True})

    def unblock(self):
        with suppress(LabError):
            if _BACKUP in self.lab.vsphere.vm(self.vms[0].name)["snapshots"]:
                self.lab.vsphere.remove_snapshot(self.vms[0].name, _BACKUP)
        for obj in self.api.list(IMPORT, self.tag):
            if obj["metadata"].get("finalizers"):
                self.api.patch(IMPORT, self.tag, obj["metadata"]["name"], {"spec": _GO_AHEAD})

    def original(self):
        """None if the source is gone, or has run since the last VM was made."""
        name = self.vms[0].name
        happened = [
            what
            for subject, what, *_ in self.timeline()
            if subject == f"vsphere/{name}" or subject.startswith("virtualmachines/")
            if what in ("on", "removed", "created")
        ]
        if "removed" in happened or happened[-1] != "created":
            return None
        return Path(self.lab.vsphere.disks(name)[0])

    def finish(self):
        super().finish()
        # Without its journal, wherry knows neither that setting nor, perhaps, a password.
        with suppress(LabError):
            source = self.lab.vsphere.vm(self.vms[0].name)
            left = set(source["snapshots"]) - {_BACKUP} or source["changeTracking"]
            assert self.journal_deleted or not left, f"a snapshot or tracking is left: {left}"
