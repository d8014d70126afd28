"""A plan's real decisions, over imports that exist only as dicts."""

import json
from datetime import UTC, datetime

from wherry.contracts.plans import PlanAction
from wherry.kube.specs import merge
from wherry.plans import approvals
from wherry.plans.decide import decide
from wherry.plans.members import ROLLBACK_TRY, SET_ASIDE, dry_run_of
from wherry.plans.roster import Roster
from wherry.plans.snapshot import PlanSnapshot
from wherry.plans.waves import WaveCache
from wherry.resources.conditions import condition
from wherry.resources.kind import ObjectRef
from wherry.resources.models import parse
from wherry.resources.plans import PLAN, PlanSpec

_PLAN = ObjectRef(api_version=PLAN.api_version, kind=PLAN.kind, namespace="n", name="p", uid="u")
_STATUSES = {
    "checked": ("virtualMachineImportValid", condition("Ready", True, "DryRunPassed")),
    "queued": ("virtualMachineImportValid", condition("Ready", False, "AtGate")),
    "verified": ("virtualMachineImportValid", condition("Ready", False, "AtGate")),
    "off": ("sourceReady", condition("Ready", False, "Exporting")),
    "moved": ("virtualMachineRunning", condition("Ready", True, "Running")),
    "failed": ("VMMigrationFailed", condition("Ready", False, "TimedOut")),
    "cancelled": ("VMMigrationFailed", condition("Ready", False, "Cancelled")),
    "halted by a rollback": ("virtualMachineRunning", condition("Ready", True, "NotRunning")),
    "back": ("VMMigrationFailed", condition("RolledBack")),
}


def wave(name, *vms, **more):
    return {"name": name, "vms": [{"name": vm} for vm in vms]} | more


class PaperPlan:
    def __init__(self, *waves, **spec):
        self.spec = {"sourceCluster": {"kind": "VmwareSource", "name": "lab"}, "waves": list(waves)}
        self.roster, self.imports, self.problem = Roster(), {}, None
        self._waves = WaveCache(_PLAN)
        self.edit(**spec)

    def edit(self, **patch):
        merge(self.spec, patch)
        return self.settle()

    def becomes(self, **statuses):
        for vm, status in statuses.items():
            self._set(self.import_of(vm), status)
        return self.settle()

    def import_of(self, vm):
        return next(obj for obj in self.imports.values() if obj["spec"]["virtualMachineName"] == vm)

    @property
    def let_go(self):
        """The VMs whose imports may now shut them down."""
        return [
            member.entry.name
            for member in self.snapshot.members
            if member.is_waiting and not member.spec.get("paused")
        ]

    def settle(self):
        for _ in range(50):
            texts = {name: json.dumps(obj) for name, obj in self.imports.items()}
            waves = self._waves.waves(self.roster, texts)
            spec, now = parse(PlanSpec, self.spec, "spec"), datetime.now(UTC)
            self.snapshot = PlanSnapshot(spec, self.roster, waves, now, False, self.problem)
            self.decision = decide(self.snapshot)
            if not self.decision.action:
                return self
            if self.decision.action is PlanAction.SELECT:
                self._select(self.snapshot)
            for member in self.decision.members:
                self._move(self.decision.action, member)
        raise AssertionError(f"the plan goes round in circles: {self.decision}")

    def _select(self, now):
        roster = self.roster
        if approvals.are_recorded(roster, now.spec) or not roster.selection:
            roster = now.reselected(now.spec, [])
        self.roster = approvals.recorded(roster, now.spec, {"metadata": {}}, now.past_gate())

    def _move(self, action, member):
        obj, place = self.imports.get(member.import_name), member.entry.place
        if action is PlanAction.CHECK:
            self.roster = self.roster.changing({place: {"begun": False}})
            obj = self.imports[member.import_name] = dry_run_of(_PLAN, self.roster, member.entry)
            obj["metadata"]["generation"] = 1
            self._set(obj, "checked")
        elif action in (PlanAction.BEGIN, PlanAction.SYNC):
            now = self.snapshot
            gate_of = now.gate_patch if action is PlanAction.BEGIN else now.steering_patch
            self.roster = self.roster.changing({place: {"begun": True}}, frozen=True)
            merge(obj["spec"], gate_of(member) | {"dryRun": None})
            self._set(obj, "queued")
        elif action is PlanAction.GO_BACK:
            obj["spec"]["rollback"] = True
            obj["metadata"]["annotations"][ROLLBACK_TRY] = str(self.snapshot.spec.retries)
        elif action is PlanAction.SET_ASIDE:
            obj["spec"]["cancelled"] = obj["metadata"]["annotations"][SET_ASIDE] = True
            self._set(obj, "cancelled")
        else:
            assert action is PlanAction.STEER
            merge(obj["spec"], self.snapshot.steering_patch(member))

    def _set(self, obj, status):
        phase, news = _STATUSES[status]
        obj["status"] = {"importStatus": phase, "conditions": [news]}
        if status == "verified":
            obj["status"]["warm"] = {"verified": True}
        elif status == "back":
            obj["status"]["rollbackTime"] = "2027-01-09T22:00:00Z"
