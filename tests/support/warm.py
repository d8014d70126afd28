"""Warm imports. What they must end with is what the source held when it went off."""

import os
import secrets
from pathlib import Path

from tests.support.imports import Import
from tests.support.waiting import eventually
from wherry_lab.base import dig
from wherry_lab.guest import MIB
from wherry_lab.images import copy_sparse, same_disk
from wherry_lab.kinds import IMPORT, PVC

GATED = {"requireApproval": True}
RARELY = {"intervalSeconds": 3600}


def start_warm(site, vm=None, warm=None, **spec):
    """By default it passes every second, and waits for an approval."""
    vm = vm or site.vm(writes=0.5)
    spec = {"warm": {"intervalSeconds": 1} | (warm or {}), "gate": GATED} | spec
    metadata = {"namespace": site.namespace, "name": f"import-{secrets.token_hex(3)}"}
    made = site.api.create(IMPORT, {"metadata": metadata, "spec": site.spec(vm, **spec)})
    return WarmImport(site.lab, made, vm)


class WarmImport(Import):
    def __init__(self, lab, obj, vm):
        super().__init__(lab, obj, vm)
        self.is_direct, self.tracking_was_on = True, False

    @property
    def warm(self):
        return self.status.get("warm", {})

    @property
    def claim_uids(self):
        return sorted(claim["metadata"]["uid"] for claim in self.made(PVC))

    def behave(self, **behaviour):
        self.lab.vsphere.behave(self.vm.name, **behaviour)

    def shows(self, **wanted):
        """Wait for these fields of status.warm, and return all of them."""

        def check():
            status = self.status
            warm = status.get("warm", {})
            assert wanted.items() <= warm.items(), (status.get("message"), warm)
            return warm

        return eventually(check)

    def is_verified(self):
        self.shows(inSync=True, verified=True)
        return self

    def passes_again(self, count=2):
        """The first may have begun before now."""
        before = self.warm.get("passes", 0)

        def check():
            assert self.warm.get("passes", 0) >= before + count, self.status.get("message")
            return True

        eventually(check)

    def approve(self):
        return self.edit(gate={"approved": True})

    def is_shutting_down(self):
        eventually(lambda: self.source["shuttingDown"])

    def rehearses(self, name="1", phase="Passed", **rehearsal):
        self.edit(rehearsal={"name": name, "network": None} | rehearsal)

        def check():
            found = self.warm.get("rehearsal", {})
            assert (found.get("name"), found.get("phase")) == (name, phase), found
            return found

        return eventually(check)

    def goes_back(self, count=1):
        """Wait until a failed cutover has led back to the passes. Returns its cause."""
        cause = self.shows(failedCutovers=count)["lastCutoverFailure"]
        eventually(lambda: dig(self.obj, "spec", "gate", "approved") is False)
        self.assert_source_is("poweredOn")
        return cause

    def assert_source_never_stopped(self):
        assert self.history() == ["on"]

    def assert_same_bytes(self):
        originals = map(Path, self.lab.vsphere.disks(self.vm.name))
        for volume, original in zip(self.volume_files, originals, strict=True):
            # A volume has whole MiB, and what lies beyond its disk must read as zeros.
            if missing := -(size := original.stat().st_size) % MIB:
                copy_sparse(original, padded := self.vm.raws[0].with_suffix(".padded"))
                os.truncate(padded, size + missing)
            assert same_disk(volume, self.as_imported(padded if missing else original))

    def assert_source_is_tidy(self):
        super().assert_source_is_tidy()
        source = self.source
        assert [name for name in source["snapshots"] if name.startswith("wherry")] == []
        assert (source["consolidationNeeded"], source["nfcConnections"]) == (False, 0)
        assert source["changeTracking"] == self.tracking_was_on
