"""A report's row for one VM."""

from datetime import datetime
from enum import StrEnum

from pydantic import Field

from wherry.plans.members import ACTIVE, LOST, UNDONE, Member, MemberState
from wherry.plans.moments import moments_of
from wherry.plans.roster import Attempt, Roster
from wherry.resources.gates import UNPAUSING
from wherry.resources.models import Model
from wherry.resources.objects import Object, dig
from wherry.util.wording import human_duration, human_time


class Proof(StrEnum):
    DIGEST = "source digest"
    CHECKSUM = "image checksum"
    COMPARED = "every byte compared"
    READY = "instance ready"
    EXISTS = "VM exists, never started"


PROOF_MEANINGS = {
    Proof.DIGEST: "What was received of each disk matched the digest that the source gave.",
    Proof.CHECKSUM: "Each image went to the cluster's storage with a checksum, which most "
    "kinds of storage check.",
    Proof.COMPARED: "While the VM still ran, a second reading of all its disks matched the copy.",
    Proof.READY: "KubeVirt reported the new VM as ready. That alone does not show that its guest "
    "has booted.",
    Proof.EXISTS: "The new VM was left halted, as the plan asked.",
}
_PROVED = {"the instance is ready": Proof.READY, "the VM exists": Proof.EXISTS}

_ENDINGS = {
    "RolledBack": "taken back to the source",
    "Cancelled": "cancelled",
    "Paused": "rolled back by a pause",
}
_WAITING = "Waiting"
_WORDS = {
    MemberState.UNCHECKED: "Not checked yet",
    MemberState.CHECKING: "Being checked",
    MemberState.READY: "Not moved yet",
    MemberState.SYNCING: "Copying while it runs",
    _WAITING: "Waiting, not shut down",
    MemberState.IMPORTING: "Off, being moved",
    MemberState.COPIED: "Off, copied and held",
    MemberState.STARTED: "Started, held",
    MemberState.ROLLING_BACK: "Rolling back",
    MemberState.SUCCEEDED: "Moved",
    MemberState.RETURNING: "Going back to the source",
    MemberState.ROLLED_BACK: "Rolled back",
    MemberState.SKIPPED: "Skipped with its wave",
    MemberState.DELETED: "Import deleted",
}


class EarlierAttempt(Attempt):
    approval_time: datetime | None
    approved_by: str | None

    def __str__(self) -> str:
        parts = [f"shut down on {human_time(self.shutdown_time)}"]
        if self.approval_time:
            by = f" by {self.approved_by}" if self.approved_by else ""
            parts.insert(0, f"approved on {human_time(self.approval_time)}{by}")
        if self.downtime_seconds is not None:
            parts.append(f"moved in {human_duration(self.downtime_seconds)}")
        end = _ENDINGS.get(self.reason, f"failed as {self.reason}")
        parts.append(f"{end} on {human_time(self.end_time)}" if self.end_time else end)
        return ", ".join(parts)


class Row(Model):
    """Each title is a heading of the CSV. Scripts rely on the order, so new fields go last."""

    wave: str = Field(title="Wave")
    vm: str = Field(title="VM")
    folder: str = Field(title="Folder")
    state: str = Field(title="State")
    bytes: int = Field(title="Bytes")
    downtime_seconds: int | None = Field(title="Downtime seconds")
    target: str | None = Field(title="Target name")
    import_name: str = Field(title="Import", serialization_alias="import")
    reason: str = Field(title="Reason")
    message: str = Field(title="Message")
    target_namespace: str = Field(title="Target namespace")
    warm: bool = Field(title="Warm")
    approval_time: datetime | None = Field(title="Approved at")
    approved_by: str | None = Field(title="Approved by")
    start_time: datetime | None = Field(title="Started at")
    shutdown_time: datetime | None = Field(title="Shut down at")
    completion_time: datetime | None = Field(title="Ended at")
    rollback_time: datetime | None = Field(title="Rolled back at")
    verified: list[str] = Field(title="Verified")
    attempt: int = Field(title="Attempt")
    """From 1."""
    earlier_attempts: list[EarlierAttempt] = Field(title="Earlier attempts")
    down: bool = Field(title="Down")
    warnings: list[str] = Field(title="Warnings")

    @property
    def standing(self) -> str:
        """The state in plain words."""
        if self._was_cancelled_in_time:
            return "Not moved, cancelled"
        return _WORDS.get(self.state, self.state)

    @property
    def _was_cancelled_in_time(self) -> bool:
        was_off = self.shutdown_time or self.rollback_time
        return self.state == MemberState.ROLLED_BACK and not was_off

    @property
    def has_moved(self) -> bool:
        return self.state == MemberState.SUCCEEDED

    @property
    def needs_attention(self) -> bool:
        return (self.state in LOST or bool(self.reason)) and not self._was_cancelled_in_time

    @property
    def news(self) -> str:
        """The message, unless that only has the warnings."""
        return "" if self.message == "; ".join(self.warnings) else self.message

    @property
    def remark(self) -> str:
        """Warnings are of no more use once the VM has moved."""
        return self.news if self.has_moved else self.message

    @property
    def new_vm(self) -> str | None:
        return self.target and f"{self.target_namespace}/{self.target}"


def row_of(member: Member, roster: Roster, namespace: str) -> Row:
    obj = member.obj
    status = dig(obj, "status", default={})
    findings = status.get("findings") or []
    warnings = [finding["message"] for finding in findings if finding["severity"] == "Warning"]
    is_under_way = member.state in (MemberState.SYNCING, *ACTIVE)
    # It is the plan that pauses its imports.
    waits_for = is_under_way and status.get("message", "").replace(UNPAUSING, "the plan")
    is_queued = member.is_waiting and member.state is MemberState.IMPORTING
    spec = obj["spec"] if obj else roster.import_spec(member.entry)
    moments, approval = moments_of(obj), roster.approval_of(member.entry)
    has_arrived = member.state in (MemberState.SUCCEEDED, *UNDONE)
    return Row(
        wave=member.entry.wave,
        vm=member.entry.name,
        folder=member.entry.folder,
        state=_WAITING if is_queued else member.state.value,
        bytes=member.bytes,
        downtime_seconds=member.downtime,
        target=status.get("importedVirtualMachineName"),
        import_name=member.import_name,
        reason=member.reason,
        message=member.message or waits_for or "; ".join(warnings),
        target_namespace=spec.get("targetNamespace") or namespace,
        warm="warm" in spec,
        approval_time=approval.time.replace(microsecond=0) if approval else None,
        approved_by=approval.by if approval else None,
        start_time=moments.started,
        shutdown_time=moments.shut_down,
        completion_time=moments.ended,
        rollback_time=moments.rolled_back,
        verified=_verified(status) if has_arrived else [],
        attempt=member.entry.attempt + 1,
        earlier_attempts=[
            _with_approval(one, roster, member.entry.wave) for one in member.entry.earlier_attempts
        ],
        down=member.is_down,
        warnings=warnings,
    )


def _with_approval(attempt: Attempt, roster: Roster, wave: str) -> EarlierAttempt:
    approval = roster.approval_at(attempt.shutdown_time, wave)
    return EarlierAttempt(
        **dict(attempt),
        approval_time=approval.time.replace(microsecond=0) if approval else None,
        approved_by=approval.by if approval else None,
    )


def _verified(status: Object) -> list[str]:
    disks = status.get("diskImportStatus") or []
    proofs: list[str] = [
        proof.value
        for field, proof in (("sourceDigest", Proof.DIGEST), ("checksum", Proof.CHECKSUM))
        if disks and all(disk.get(field) for disk in disks)
    ]
    if dig(status, "warm", "verified"):
        proofs.append(Proof.COMPARED.value)
    for sentence in status.get("proved") or []:
        proofs.append(str(_PROVED.get(sentence.partition(",")[0], sentence)))
    return proofs
