"""Where each VM of a plan stands, as told by its import. Pure."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from wherry.contracts.warm import CUTOVER_FAILED
from wherry.plans.roster import Roster, RosterEntry
from wherry.resources.conditions import find_condition
from wherry.resources.gates import WINDOW_CLOSED
from wherry.resources.imports import (
    NOT_RUNNING_REASON,
    ROLLING_BACK_REASON,
    ImportStatusValue,
    has_moved,
    held_reason,
    is_finished,
    is_rolled_back,
    rollback_failure,
    wants_cancel,
    wants_rollback,
)
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import (
    FINALIZER,
    OWNER_LABEL,
    ROLLBACK_FINALIZER,
    Object,
    annotations,
    dig,
    finalizers,
    is_deleting,
    labels,
)
from wherry.resources.plans import PLAN_LABEL, WAVE_LABEL
from wherry.resources.rollback import is_rolling_back
from wherry.util.names import digest, dns_label, suffixed

_REVISION = "wherry.dev/revision"
_FINALIZERS = {FINALIZER, ROLLBACK_FINALIZER}
_OWN_HOLD = "wherry.dev/own-hold"
SET_ASIDE = "wherry.dev/set-aside"
"""Marks an import that a pause has rolled back. It begins anew, and counts as no failure."""
ROLLBACK_TRY = "wherry.dev/rollback-try"
"""The plan's `retries` when it asked for the import's rollback."""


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
    RETURNING = "Returning"
    """It had moved, and is being taken back to the source."""
    ROLLED_BACK = "RolledBack"
    """Someone took it back to the source, after or while it moved."""
    SKIPPED = "Skipped"
    """Never begun, because its all-or-nothing wave cannot succeed."""
    DELETED = "Deleted"


BEFORE_TURN = {MemberState.READY, MemberState.SYNCING}
ACTIVE = {MemberState.IMPORTING, MemberState.COPIED, MemberState.STARTED, MemberState.ROLLING_BACK}
UNDONE = {MemberState.RETURNING, MemberState.ROLLED_BACK}
LOST = {
    MemberState.BLOCKED,
    MemberState.FAILED,
    MemberState.ROLLING_BACK,
    MemberState.SKIPPED,
    *UNDONE,
}


@dataclass(slots=True)
class Member:
    """One small object, since the garbage collector stops a worker while it walks 10,000."""

    entry: RosterEntry
    import_name: str
    state: MemberState
    import_text: str | None = None
    """The import, as JSON."""
    reason: str = ""
    message: str = ""
    bytes: int = field(init=False)
    downtime: int | None = field(init=False)
    is_warm: bool = field(init=False)
    is_cancelled: bool = field(init=False)
    is_waiting: bool = field(init=False)
    """Begun, but its source has not been touched: it is at the gate, or in the queue."""
    is_down: bool = field(init=False)
    """Its source was asked to shut down, and neither side is known to run since."""
    has_come_back: bool = field(init=False)
    """A rollback that someone asked for has returned it, and did not just cancel it in time."""
    is_set_aside: bool = field(init=False)
    """Whether a pause is rolling it back, or has done so."""
    may_take_turn: bool = field(init=False)
    """It is cold, or its copy has been verified."""
    has_failed_cutover: bool = field(init=False)
    """Until someone approves the next. Only such a failure gives a member an approval."""

    def __post_init__(self) -> None:
        obj, state = self.obj, self.state
        spec, gate = dig(obj, "spec", default={}), dig(obj, "spec", "gate", default={})
        self.bytes = int(_bytes_to_copy(obj) or self.entry.bytes)
        self.downtime = dig(obj, "status", "downtimeSeconds")
        self.is_warm, self.is_cancelled = "warm" in spec, bool(spec.get("cancelled"))
        is_begun = state in (MemberState.SYNCING, MemberState.IMPORTING)
        self.is_waiting = is_begun and _is_source_untouched(obj)
        self.is_down = obj is not None and _is_down(obj, state, self.reason)
        was_off = dig(obj, "status", "shutdownTime") or dig(obj, "status", "rollbackTime")
        self.has_come_back = state is MemberState.ROLLED_BACK and bool(was_off)
        is_marked = SET_ASIDE in dig(obj, "metadata", "annotations", default={})
        self.is_set_aside = is_marked and state in (MemberState.ROLLING_BACK, MemberState.UNCHECKED)
        ready = "inSync" if dig(spec, "warm", "fullComparison") else "verified"
        self.may_take_turn = not self.is_warm or bool(dig(obj, "status", "warm", ready))
        is_unapproved = gate.get("requireApproval", False) and not gate.get("approved")
        self.has_failed_cutover = self.is_waiting and is_unapproved

    @property
    def obj(self) -> Object | None:
        obj: Object | None = json.loads(self.import_text or "null")
        return obj

    @property
    def spec(self) -> Object:
        return dict(dig(self.obj, "spec", default={}))

    @property
    def is_past_gate(self) -> bool:
        is_begun = self.state in (MemberState.SUCCEEDED, MemberState.DELETED, *ACTIVE, *UNDONE)
        return is_begun and not self.is_waiting

    @property
    def is_held(self) -> bool:
        return self.state in (MemberState.COPIED, MemberState.STARTED)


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
    spec = roster.import_spec(entry)
    own_hold = {_OWN_HOLD: "true"} if "hold" in spec else {}
    metadata["annotations"] = {_REVISION: entry.revision} | own_hold
    return {"metadata": metadata, "spec": spec | {"dryRun": True}}


def essentials_of(obj: Object) -> Object:
    """All of an import that a plan decides by: a tenth of it, without the progress of its disks."""

    def only(source: Object, names: str) -> Object:
        return {name: source[name] for name in names.split() if name in source}

    metadata = only(obj["metadata"], "namespace name uid resourceVersion generation")
    metadata |= only(obj["metadata"], "finalizers deletionTimestamp annotations")
    spec = only(obj["spec"], "virtualMachineName folder onFailure warm dryRun")
    spec |= only(obj["spec"], "gate paused hold cancelled rollback")
    status = only(obj.get("status") or {}, "importStatus observedGeneration downtimeSeconds")
    status |= only(obj.get("status") or {}, "shutdownTime completionTime rollbackTime")
    status["bytesToCopy"] = _bytes_to_copy(obj)
    status["conditions"] = [
        only(condition, "type status reason message observedGeneration")
        for condition in dig(obj, "status", "conditions", default=[])
        if condition["type"] not in ("Reconciling", "Stalled")
    ]
    if warm := dig(obj, "status", "warm"):
        status["warm"] = only(warm, "inSync verified lastCutoverFailure")
    metadata["labels"] = only(labels(obj), WAVE_LABEL)
    return only(obj, "apiVersion kind") | {"metadata": metadata, "spec": spec, "status": status}


def is_disposable(obj: Object) -> bool:
    """Whether an import has moved nothing and never will."""
    return bool(obj["spec"].get("dryRun")) or (_has_ended(obj) and not _has_passed(obj))


def member_of(plan: ObjectRef, entry: RosterEntry, imports: Mapping[str, str]) -> Member:
    text = imports.get(name := import_name(plan, entry))
    obj = json.loads(text or "null")
    state = _state(entry, obj)
    news = obj and (find_condition(obj, "Ready") if state in LOST else rollback_failure(obj))
    reason, message = dig(news, "reason", default=""), dig(news, "message", default="")
    member = Member(entry, name, state, text, reason, message)
    if member.has_failed_cutover:
        cause = dig(obj, "status", "warm", "lastCutoverFailure", default="")
        return replace(member, reason=CUTOVER_FAILED, message=cause)
    return member


def roster_of(imports: Mapping[str, str]) -> Roster:
    """As much of a lost roster as it takes to see the imports that are under way to their end."""
    waves: dict[str, bool] = {}
    entries = []
    for obj in map(json.loads, imports.values()):
        spec, wave = obj["spec"], labels(obj).get(WAVE_LABEL, "")
        waves[wave] = waves.get(wave, False) or (
            "hold" in spec and _OWN_HOLD not in annotations(obj)
        )
        place = {"name": spec["virtualMachineName"], "folder": spec.get("folder", "")}
        entries.append(
            RosterEntry(**place, wave=wave, revision=annotations(obj).get(_REVISION, ""))
        )
    return Roster(waves=waves, entries=entries)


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
    if is_rolling_back(obj) or wants_rollback(obj) or ROLLBACK_FINALIZER in finalizers(obj):
        return MemberState.RETURNING
    if is_rolled_back(obj):
        return MemberState.ROLLED_BACK
    if _has_ended(obj):
        if reason == "Cancelled" and SET_ASIDE in annotations(obj):
            return MemberState.CHECKING if is_deleting(obj) else MemberState.UNCHECKED
        if reason == "Cancelled" and obj["spec"].get("rollback"):
            return MemberState.ROLLED_BACK
        if reason == WINDOW_CLOSED and obj["status"]["importStatus"] == ImportStatusValue.INVALID:
            return MemberState.READY
        return MemberState.SUCCEEDED if _has_passed(obj) else MemberState.FAILED
    if wants_cancel(obj) or _is_failing(obj, reason):
        return MemberState.ROLLING_BACK
    if (hold := obj["spec"].get("hold")) and reason == held_reason(hold):
        return MemberState.COPIED if hold == "BeforeStart" else MemberState.STARTED
    if "warm" in obj["spec"] and obj["spec"].get("paused") and _is_source_untouched(obj):
        return MemberState.SYNCING
    return MemberState.IMPORTING


def _is_down(obj: Object, state: MemberState, reason: str) -> bool:
    if state is MemberState.FAILED:
        was_kept = dig(obj, "spec", "onFailure") == "Keep" and reason != "Cancelled"
        return was_kept and not _is_source_untouched(obj)
    if state is MemberState.RETURNING:
        return not (has_moved(obj) or is_rolled_back(obj))
    if state is MemberState.SUCCEEDED:
        # Only a rollback that failed halfway leaves this reason.
        return find_condition(obj, "Ready").get("reason") == NOT_RUNNING_REASON
    is_under_way = state in ACTIVE and state is not MemberState.STARTED
    return is_under_way and not _is_source_untouched(obj)


def _bytes_to_copy(obj: Object | None) -> int | None:
    known: int | None = dig(obj, "status", "bytesToCopy") or dig(
        obj, "status", "plan", "bytesToCopy"
    )
    return known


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
    return has_moved(obj) or (is_finished(obj) and not _FINALIZERS & set(finalizers(obj)))


def _has_passed(obj: Object) -> bool:
    return find_condition(obj, "Ready").get("status") == "True"
