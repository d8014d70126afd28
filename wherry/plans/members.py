"""Where each VM of a plan stands, as told by its import. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

from wherry.contracts.warm import CUTOVER_FAILED
from wherry.plans.roster import Roster, RosterEntry
from wherry.resources.conditions import find_condition
from wherry.resources.gates import WINDOW_CLOSED
from wherry.resources.imports import (
    ROLLING_BACK_REASON,
    ImportStatusValue,
    has_moved,
    held_reason,
    is_finished,
)
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import (
    FINALIZER,
    OWNER_LABEL,
    Object,
    annotations,
    dig,
    finalizers,
    is_cancelled,
    is_deleting,
    labels,
)
from wherry.resources.plans import PLAN_LABEL, WAVE_LABEL
from wherry.util.names import digest, dns_label, suffixed

_REVISION = "wherry.dev/revision"


class MemberState(StrEnum):
    UNCHECKED = "Unchecked"
    CHECKING = "Checking"
    BLOCKED = "Blocked"
    READY = "Ready"
    SYNCING = "Syncing"
    """A warm import that copies its running VM, and is paused until its turn."""
    IMPORTING = "Importing"
    COPIED = "Copied"
    """Held with its new VM halted."""
    STARTED = "Started"
    """Held with its new VM running."""
    ROLLING_BACK = "RollingBack"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    ROLLED_BACK = "RolledBack"
    """It had moved, and someone took it back to the source."""
    SKIPPED = "Skipped"
    """Never begun, because its all-or-nothing wave cannot succeed."""
    DELETED = "Deleted"


BEFORE_TURN = {MemberState.READY, MemberState.SYNCING}
ACTIVE = {MemberState.IMPORTING, MemberState.COPIED, MemberState.STARTED, MemberState.ROLLING_BACK}
LOST = {MemberState.BLOCKED, MemberState.FAILED, MemberState.ROLLING_BACK, MemberState.SKIPPED}


@dataclass(frozen=True)
class Member:
    entry: RosterEntry
    import_name: str
    state: MemberState
    obj: Object | None = None
    reason: str = ""
    message: str = ""

    @property
    def spec(self) -> Object:
        return dict(dig(self.obj, "spec", default={}))

    @property
    def bytes(self) -> int:
        return int(dig(self.obj, "status", "plan", "bytesToCopy", default=self.entry.bytes))

    @property
    def is_waiting(self) -> bool:
        """Begun, but its source has not been touched: it is at the gate, or in the queue."""
        is_begun = self.state in (MemberState.SYNCING, MemberState.IMPORTING)
        return is_begun and _is_source_untouched(self.obj)

    @property
    def is_held(self) -> bool:
        return self.state in (MemberState.COPIED, MemberState.STARTED)

    @property
    def is_warm(self) -> bool:
        return "warm" in self.spec

    @property
    def may_take_turn(self) -> bool:
        """A first copy may take days, and must not keep VMs that are ready out of the window."""
        ready = "inSync" if dig(self.spec, "warm", "fullComparison") else "verified"
        return not self.is_warm or bool(dig(self.obj, "status", "warm", ready))

    @property
    def has_failed_cutover(self) -> bool:
        """Until someone approves the next. Only such a failure gives a member an approval."""
        gate = self.spec.get("gate") or {}
        return self.is_waiting and gate.get("requireApproval", False) and not gate.get("approved")

    @property
    def downtime(self) -> int | None:
        seconds: int | None = dig(self.obj, "status", "downtimeSeconds")
        return seconds


def import_name(plan: ObjectRef, entry: RosterEntry) -> str:
    stem = f"{dns_label(plan.name)[:24].rstrip('-')}-{dns_label(entry.name)}"
    return suffixed(stem, digest(plan.uid, *entry.place, length=8))


def metadata_for(plan: ObjectRef, name: str) -> Object:
    """Of an object that lives and dies with the plan."""
    return {
        "namespace": plan.namespace,
        "name": name,
        "labels": {OWNER_LABEL: plan.uid, PLAN_LABEL: dns_label(plan.name)},
        "ownerReferences": [plan.as_controller()],
    }


def dry_run_of(plan: ObjectRef, roster: Roster, entry: RosterEntry) -> Object:
    """A VM's import starts life as a dry run. Clearing that flag checks it again and moves it."""
    metadata = metadata_for(plan, import_name(plan, entry))
    metadata["labels"][WAVE_LABEL] = entry.wave
    metadata["annotations"] = {_REVISION: entry.revision}
    return {"metadata": metadata, "spec": roster.import_spec(entry) | {"dryRun": True}}


def is_disposable(obj: Object) -> bool:
    """Whether an import has moved nothing and never will."""
    return bool(obj["spec"].get("dryRun")) or (_has_ended(obj) and not _has_passed(obj))


def members_of(plan: ObjectRef, roster: Roster, imports: Mapping[str, Object]) -> list[Member]:
    """In the order of the waves."""
    waves: dict[str, list[Member]] = {name: [] for name in roster.waves}
    for entry in roster.entries:
        obj = imports.get(name := import_name(plan, entry))
        state = _state(entry, obj)
        news = find_condition(obj, "Ready") if obj and state in LOST else {}
        reason, message = news.get("reason", ""), news.get("message", "")
        member = Member(entry, name, state, obj, reason, message)
        if member.has_failed_cutover:
            cause = dig(obj, "status", "warm", "lastCutoverFailure", default="")
            member = replace(member, reason=CUTOVER_FAILED, message=cause)
        waves[entry.wave].append(member)
    return [
        member
        for name, wave in waves.items()
        for member in (_bound_together(wave) if roster.waves[name] else wave)
    ]


def roster_of(imports: Mapping[str, Object]) -> Roster:
    """As much of a lost roster as it takes to see the imports that are under way to their end."""
    waves: dict[str, bool] = {}
    entries = []
    for obj in imports.values():
        spec, wave = obj["spec"], labels(obj).get(WAVE_LABEL, "")
        waves[wave] = waves.get(wave, False) or "hold" in spec
        place = {"name": spec["virtualMachineName"], "folder": spec.get("folder", "")}
        entries.append(
            RosterEntry(**place, wave=wave, revision=annotations(obj).get(_REVISION, ""))
        )
    return Roster(waves=waves, entries=entries)


def is_committed(wave: list[Member]) -> bool:
    """Whether an all-or-nothing wave is past its point of no return."""
    return any(
        member.state is MemberState.SUCCEEDED
        or (member.state is MemberState.IMPORTING and "hold" not in member.spec)
        for member in wave
    )


def _state(entry: RosterEntry, obj: Object | None) -> MemberState:
    if obj is None:
        return MemberState.DELETED if entry.begun else MemberState.UNCHECKED
    outdated = annotations(obj).get(_REVISION) != entry.revision and is_disposable(obj)
    if outdated:
        return MemberState.CHECKING if is_deleting(obj) else MemberState.UNCHECKED
    if obj["spec"].get("dryRun"):
        if is_deleting(obj) or not _has_ended(obj):
            return MemberState.CHECKING
        return MemberState.READY if _has_passed(obj) else MemberState.BLOCKED
    reason = find_condition(obj, "Ready").get("reason")
    if _has_ended(obj):
        if reason == WINDOW_CLOSED and obj["status"]["importStatus"] == ImportStatusValue.INVALID:
            return MemberState.READY
        return MemberState.SUCCEEDED if _has_passed(obj) else MemberState.FAILED
    if is_cancelled(obj) or _is_failing(obj, reason):
        return MemberState.ROLLING_BACK
    if (hold := obj["spec"].get("hold")) and reason == held_reason(hold):
        return MemberState.COPIED if hold == "BeforeStart" else MemberState.STARTED
    if "warm" in obj["spec"] and obj["spec"].get("paused") and _is_source_untouched(obj):
        return MemberState.SYNCING
    return MemberState.IMPORTING


def _is_source_untouched(obj: Object | None) -> bool:
    return dig(obj, "status", "importStatus") in (
        None,
        ImportStatusValue.SOURCE_NOT_READY,
        ImportStatusValue.VALID,
        ImportStatusValue.INVALID,
    )


def _is_failing(obj: Object, reason: str | None) -> bool:
    failed = dig(obj, "status", "importStatus") == ImportStatusValue.FAILED
    return failed or reason == ROLLING_BACK_REASON


def _has_ended(obj: Object) -> bool:
    return has_moved(obj) or (is_finished(obj) and FINALIZER not in finalizers(obj))


def _has_passed(obj: Object) -> bool:
    return find_condition(obj, "Ready").get("status") == "True"


def _bound_together(wave: list[Member]) -> list[Member]:
    if is_committed(wave) or all(member.state is MemberState.DELETED for member in wave):
        return wave
    wave = [
        replace(
            member, state=MemberState.FAILED, reason="Deleted", message="its import was deleted"
        )
        if member.state is MemberState.DELETED
        else member
        for member in wave
    ]
    if not any(member.state in LOST for member in wave):
        return wave
    return [
        replace(member, state=MemberState.SKIPPED) if member.state is MemberState.READY else member
        for member in wave
    ]
