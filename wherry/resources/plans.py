"""ImportPlan: many imports, in waves."""

from collections import Counter
from functools import cached_property
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from wherry.resources.conditions import Status
from wherry.resources.gates import Gate, Window
from wherry.resources.imports import Hold, ImportOptions, SourceRef
from wherry.resources.kind import MESSAGE_COLUMN, Column, Kind, Schema
from wherry.resources.models import Model, Spec
from wherry.util.names import DNS_LABEL, digest

PLAN_LABEL = "wherry.dev/plan"
WAVE_LABEL = "wherry.dev/wave"
HELD_AFTER_WAVE_REASON = "HeldAfterWave"
ROLLBACK_FAILED_REASON = "RollbackFailed"
MOST_VMS = 10_000


class PlanOptions(ImportOptions):
    hold: Hold | None = None
    """Stop, still able to roll back, before starting the new VM or before finishing."""


class PlannedVm(PlanOptions):
    """One VM. Any other field replaces the one in defaults."""

    name: str = Field(min_length=1)
    folder: str | None = None
    """Needed only if several VMs have this name. / is the top."""
    target_name: str | None = Field(default=None, pattern=DNS_LABEL)


class Wave(Spec):
    name: str = Field(pattern=DNS_LABEL)
    vms: list[PlannedVm] = []
    folders: list[str] = []
    """Every VM in or below these folders."""
    patterns: list[str] = []
    """Every VM whose name matches one of these, with * and ? as in a shell."""
    all_or_nothing: bool = False
    """No new VM starts until all are copied, and one failure rolls all back."""
    window: Window | None = None
    """Replaces the times of the plan's gate."""
    require_approval: bool = False
    """Nothing of this wave is shut down until the wave itself is approved."""
    hold_after: bool = False
    """Once this wave has ended, the next waits until this one is released."""

    @model_validator(mode="after")
    def _selects_something(self) -> Self:
        if not (self.vms or self.folders or self.patterns):
            raise ValueError(f"wave {self.name} needs vms, folders or patterns")
        return self


class WaveControls(Spec):
    """Kept apart from the wave, because applying a manifest replaces the whole list of waves."""

    approvals: NonNegativeInt = 0
    """Raise it by one to approve the VMs that the wave has now."""
    released: bool = False
    """Lifts holdAfter."""
    rollback: bool = False
    """Takes the wave's VMs back to the source, and stops the plan."""


class PlanSpec(Spec):
    source_cluster: SourceRef
    waves: list[Wave] = Field(min_length=1, max_length=100)
    """In order. A wave begins when the one before it has ended."""
    exclude: list[str] = []
    """Name patterns of VMs that folders and patterns must not select."""
    defaults: PlanOptions = PlanOptions()
    target_namespaces: list[str] = Field(default=[], max_length=20)
    """Every targetNamespace that the plan uses. You must be allowed to create VMs in each."""
    concurrency: PositiveInt = 4
    """How many cold VMs are copied at once. The warm VMs of a wave cut over together."""
    failure_budget: NonNegativeInt = 0
    """No further VM is begun once more than this many are blocked or have failed."""
    gate: Gate = Gate()
    dry_run: bool = False
    """Stop after preflight."""
    paused: bool = False
    """No further VM is shut down."""
    on_pause: Literal["Rollback", "Keep"] = "Rollback"
    """What a pause does to an all-or-nothing wave of which only some VMs are off. Rollback starts
    them again, and the wave begins anew after the pause. Keep leaves them off."""
    cancelled: bool = False
    """Rolls back the imports that are under way, and begins no more."""
    retries: NonNegativeInt = 0
    """Raise it by one to try the blocked and failed VMs again."""
    approvals: NonNegativeInt = 0
    """Raise it by one to approve the VMs that were added after gate.approved was set."""
    rollback: bool = False
    """Takes every VM that has moved back to the source, and stops the plan."""
    wave_controls: dict[str, WaveControls] = {}
    """Approves, releases or rolls back one wave, by its name."""

    @model_validator(mode="after")
    def _waves_make_sense(self) -> Self:
        name, count = Counter(wave.name for wave in self.waves).most_common(1)[0]
        if count > 1:
            raise ValueError(f"{count} waves are named {name}")
        if (named := self.named_vms) > MOST_VMS:
            raise ValueError(too_many(named))
        for vm in [self.defaults, *(vm for wave in self.waves for vm in wave.vms)]:
            if vm.target_namespace and vm.target_namespace not in self.target_namespaces:
                raise ValueError(f"add {vm.target_namespace} to targetNamespaces")
        for wave in self.waves:
            if wave.all_or_nothing and any(vm.hold for vm in [self.defaults, *wave.vms]):
                raise ValueError(
                    f"wave {wave.name} is allOrNothing, so its VMs cannot have a hold of their "
                    "own; use holdAfter"
                )
            keeps = any(vm.on_failure == "Keep" for vm in [self.defaults, *wave.vms])
            if wave.all_or_nothing and keeps:
                raise ValueError(f"wave {wave.name} is allOrNothing, so onFailure cannot be Keep")
            if wave.all_or_nothing and any(vm.warm for vm in [self.defaults, *wave.vms]):
                raise ValueError(
                    f"wave {wave.name} is allOrNothing, so it cannot be warm: "
                    "one failed cutover would discard the copies of all its VMs"
                )
        return self

    @property
    def approval(self) -> int | None:
        """Tells one approval from the next. None while there is none, or none is needed."""
        return self.approvals if self.gate.require_approval and self.gate.approved else None

    @property
    def wave_approvals(self) -> dict[str, int]:
        return {name: one.approvals for name, one in self.wave_controls.items() if one.approvals}

    @cached_property
    def named_vms(self) -> int:
        return sum(len(wave.vms) for wave in self.waves)

    @cached_property
    def selection(self) -> str:
        """Changes with the fields that say which VMs move, and how."""
        chosen = self.model_dump_json(
            include={"source_cluster", "waves", "exclude", "defaults", "retries"},
            exclude={"waves": {"__all__": {"window", "require_approval", "hold_after"}}},
            exclude_unset=True,
        )
        return digest(chosen)

    @cached_property
    def wave_named(self) -> dict[str, Wave]:
        return {wave.name: wave for wave in self.waves}

    def without_vms(self) -> Self:
        """Good for all but a selection, and small enough to keep while the plan runs."""
        waves = [wave.model_copy(update={"vms": []}) for wave in self.waves]
        cached = {"selection": self.selection, "named_vms": self.named_vms}
        cached["wave_named"] = {wave.name: wave for wave in waves}
        return self.model_copy(update={"waves": waves} | cached)

    def gate_of(self, name: str) -> Gate:
        """The plan's gate, with the wave's own window and approval."""
        wave, gate = self.wave_named.get(name), self.gate
        changes = dict(wave.window or {}) if wave else {}
        if self.needs_own_approval(name):
            changes |= {"require_approval": True, "approved": False}
        if self._controls(name).approvals:
            changes["approved"] = True
        return gate.model_copy(update=changes)

    def needs_own_approval(self, wave: str) -> bool:
        return wave in self.wave_named and self.wave_named[wave].require_approval

    def has_released(self, wave: str) -> bool:
        return self._controls(wave).released

    def rolls_back(self, wave: str) -> bool:
        return self.rollback or self._controls(wave).rollback

    def _controls(self, wave: str) -> WaveControls:
        return self.wave_controls.get(wave) or WaveControls()


def too_many(vms: int) -> str:
    return f"a plan may have {MOST_VMS:,} VMs, and this has {vms:,}; split it into several plans"


class Tally(Model):
    vms: int = 0
    unchecked: int = 0
    """Whose dry run has yet to end."""
    waiting: int = 0
    """Begun, but not yet asked to shut down."""
    importing: int = 0
    down: int = 0
    """Asked to shut down, and running on neither side yet."""
    succeeded: int = 0
    rolled_back: int = 0
    """Taken back to the source by a rollback that someone asked for."""
    failed: int = 0
    """Blocked, failed, or given up with an all-or-nothing wave."""
    bytes: int = 0
    """What preflight expects to copy."""


class WaveStatus(Tally):
    name: str


class Problem(Model):
    vm: str
    reason: str
    message: str


class Downtime(Model):
    vm: str
    seconds: int


class PlanStatus(Status):
    """Bounded whatever the number of VMs. Each one's own status is on its import."""

    phase: str | None = None
    wave: str | None = None
    progress: str | None = None
    total: Tally | None = None
    waves: list[WaveStatus] | None = None
    problems: list[Problem] | None = None
    """The first twenty VMs that are blocked or have failed."""
    unapproved: list[str] | None = None
    """The first twenty VMs that wait because the last approval does not cover them."""
    down: list[str] | None = None
    """The first hundred VMs that were asked to shut down, and run on neither side yet."""
    longest_downtimes: list[Downtime] | None = None


PLAN = Kind(
    "wherry.dev/v1alpha1",
    "ImportPlan",
    "importplans",
    features=("import",),
    cli_name="plan",
    schema=Schema(
        PlanSpec,
        PlanStatus,
        columns=(
            Column("Phase", ".status.phase"),
            Column("Wave", ".status.wave"),
            Column("Moved", ".status.progress"),
            Column("Failed", ".status.total.failed", "integer"),
            MESSAGE_COLUMN,
        ),
    ),
)
