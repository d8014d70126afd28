"""Whether an import may take an action, going by what is seen now. Pure.

A history is a memory, and may be stale: a run can be reset, Temporal restored, a worker frozen, and
either VM started or removed by hand. So each activity that switches power, destroys something or
reports success asks here first. docs/safety.md has the rules in words.
"""

from dataclasses import dataclass
from enum import Enum, auto

from wherry.contracts.imports import BOTH_RUNNING, JOURNAL_CLOSED, STALE_COPY


class GuardedAction(Enum):
    SHUT_DOWN_SOURCE = auto()
    EXPORT = auto()
    REPLACE_VOLUME = auto()
    OPEN_VOLUMES = auto()
    WRITE_VOLUMES = auto()
    WRITE_LAST_PASS = auto()
    CONVERT_GUEST = auto()
    CREATE_TARGET = auto()
    START_TARGET = auto()
    REPORT_RUNNING = auto()
    REPORT_HALTED = auto()
    REMOVE_TARGET = auto()
    POWER_ON_SOURCE = auto()
    DELETE_VOLUMES = auto()
    DELETE_SPOOL = auto()


UNDOING = frozenset(
    {
        GuardedAction.REMOVE_TARGET,
        GuardedAction.POWER_ON_SOURCE,
        GuardedAction.DELETE_VOLUMES,
        GuardedAction.DELETE_SPOOL,
    }
)
"""A refusal of one of these leaves things as they are. Any other refusal fails the import."""

MINDING_OTHER_COPIES = frozenset(
    {GuardedAction.SHUT_DOWN_SOURCE, GuardedAction.START_TARGET, GuardedAction.POWER_ON_SOURCE}
)
"""Only these depend on `Facts.other_copy`, which takes a search of all the cluster's VMs. Where it
matters, they look at the source too, so the search can wait until then."""


class JournalState(Enum):
    OPEN = auto()
    FAILED = auto()
    GONE = auto()


class SourceState(Enum):
    UNSEEN = auto()
    """Not looked at, since that takes a login."""
    UNREACHABLE = auto()
    RUNNING = auto()
    OFF = auto()
    RAN_SINCE_COPY = auto()
    """Off, but its disks may differ from their copies."""
    INCOMPLETE = auto()
    """There, but not seen to have all the disks that were copied."""
    GONE = auto()


class VmState(Enum):
    ABSENT = auto()
    HALTED = auto()
    STARTING = auto()
    READY = auto()
    STOPPING = auto()
    """Halted or deleted, but an instance is left."""

    @property
    def may_run(self) -> bool:
        return self not in (VmState.ABSENT, VmState.HALTED)


@dataclass(frozen=True)
class Facts:
    journal: JournalState
    source_was_stopped: bool
    target_was_started: bool
    lock_lost: bool
    source: SourceState
    target: VmState
    other_copy: VmState
    """A VM that another import made of the same source, unless a second copy was asked for."""
    volumes_ready: bool


class Verdict(Enum):
    GO = auto()
    LOOK_AT_SOURCE = auto()
    WAIT_FOR_SOURCE = auto()
    WAIT_FOR_TARGET = auto()


class Refusal(Enum):
    """Each is a reason and a message."""

    NO_JOURNAL = JOURNAL_CLOSED, "the import is over, or its journal was deleted"
    CLAIM_LOST = "ClaimLost", "another import has claimed {source}"
    ALREADY_IMPORTED = "AlreadyImported", "another import has made a VM of {source}"
    SOURCE_GONE = "SourceVmNotFound", "{source} no longer exists at the source"
    SOURCE_CHANGED = "SourceChanged", "the disks of {source} changed after preflight"
    SOURCE_RESTARTED = "SourceRestarted", "someone switched {source} on during the import"
    STALE = STALE_COPY, "{source} has changed since its disks were copied"
    BOTH_RUN = BOTH_RUNNING, "{source} runs at the source and as VirtualMachine {target}"
    TARGET_DELETED = "TargetDeleted", "someone deleted VirtualMachine {target}"
    TARGET_STOPPED = "TargetStopped", "someone stopped VirtualMachine {target}"
    TARGET_HAS_RUN = "TargetHasRun", "VirtualMachine {target} has used its volumes"
    TARGET_IS_KEPT = "TargetIsKept", "VirtualMachine {target} is kept"
    LAST_COPY = "LastCopyKept", "the source no longer has all disks of {source}"

    def __init__(self, reason: str, template: str) -> None:
        self.reason, self.template = reason, template


Decision = Verdict | Refusal


def decide(action: GuardedAction, facts: Facts) -> Decision:
    if facts.journal is JournalState.GONE:
        return Refusal.NO_JOURNAL
    if facts.lock_lost:
        return Refusal.CLAIM_LOST
    if facts.journal is JournalState.FAILED and action not in UNDOING:
        return Refusal.NO_JOURNAL
    return _RULES[action](facts) or Verdict.GO


def _shut_down_source(facts: Facts) -> Decision | None:
    if facts.source_was_stopped:
        # Whoever has switched it on again wants it running, so there is no second shutdown.
        return _present(facts) or _not_running(facts)
    if facts.other_copy is not VmState.ABSENT:
        return Refusal.ALREADY_IMPORTED
    return _seen(facts) or _present(facts)


def _export(facts: Facts) -> Decision | None:
    return _present(facts) or _as_copied(facts)


def _replace_volume(facts: Facts) -> Decision | None:
    return Refusal.TARGET_HAS_RUN if facts.target_was_started or facts.target.may_run else None


def _open_volumes(facts: Facts) -> Decision | None:
    # Someone could start even a halted VM on volumes that are half written.
    return _replace_volume(facts) or (None if facts.target is VmState.ABSENT else Refusal.STALE)


def _write_volumes(facts: Facts) -> Decision | None:
    return _open_volumes(facts) or _seen(facts) or _present(facts)


def _write_last_pass(facts: Facts) -> Decision | None:
    return _write_volumes(facts) or _export(facts)


def _start_target(facts: Facts) -> Decision | None:
    if facts.target is VmState.ABSENT:
        return Refusal.TARGET_DELETED
    if facts.target in (VmState.STARTING, VmState.READY):
        return None
    return Refusal.ALREADY_IMPORTED if facts.other_copy.may_run else _as_copied(facts)


def _report_running(facts: Facts) -> Decision | None:
    if facts.target is VmState.ABSENT:
        return Refusal.TARGET_DELETED
    if facts.target is VmState.HALTED:
        return Refusal.TARGET_STOPPED
    if facts.target is not VmState.READY:
        return Verdict.WAIT_FOR_TARGET
    # The VM runs here, and that is all that is reported. Its hypervisor may well be shut down.
    return None if facts.source is SourceState.UNREACHABLE else _not_running(facts)


def _report_halted(facts: Facts) -> Decision | None:
    return _as_copied(facts) if facts.target is VmState.HALTED else _report_running(facts)


def _remove_target(facts: Facts) -> Decision | None:
    if facts.target is VmState.ABSENT:
        return None
    # While the import goes on, this is to make room for a fresh copy.
    if facts.journal is JournalState.OPEN and (used := _replace_volume(facts)):
        return used
    return _has_all_disks(facts)


def _power_on_source(facts: Facts) -> Decision | None:
    if facts.target is VmState.STOPPING:
        return Verdict.WAIT_FOR_TARGET
    if facts.target.may_run:
        return Refusal.TARGET_IS_KEPT
    if facts.other_copy.may_run:
        return Refusal.ALREADY_IMPORTED
    return _seen(facts) or _present(facts)


def _delete_volumes(facts: Facts) -> Decision | None:
    if facts.target_was_started:
        return Refusal.TARGET_HAS_RUN
    return Refusal.TARGET_IS_KEPT if facts.target is not VmState.ABSENT else _has_all_disks(facts)


def _delete_spool(facts: Facts) -> Decision | None:
    return None if facts.volumes_ready else _has_all_disks(facts)


def _seen(facts: Facts) -> Decision | None:
    if facts.source is SourceState.UNSEEN:
        return Verdict.LOOK_AT_SOURCE
    return Verdict.WAIT_FOR_SOURCE if facts.source is SourceState.UNREACHABLE else None


def _present(facts: Facts) -> Decision | None:
    return Refusal.SOURCE_GONE if facts.source is SourceState.GONE else None


def _has_all_disks(facts: Facts) -> Decision | None:
    lacking = facts.source in (SourceState.GONE, SourceState.INCOMPLETE)
    return Refusal.LAST_COPY if lacking else _seen(facts)


def _not_running(facts: Facts) -> Decision | None:
    if facts.source is SourceState.RUNNING:
        return Refusal.BOTH_RUN if facts.target.may_run else Refusal.SOURCE_RESTARTED
    return Refusal.SOURCE_CHANGED if facts.source is SourceState.INCOMPLETE else _seen(facts)


def _as_copied(facts: Facts) -> Decision | None:
    """A source that is gone passes: the copy is then all that there is of the VM."""
    return Refusal.STALE if facts.source is SourceState.RAN_SINCE_COPY else _not_running(facts)


_RULES = {
    GuardedAction.SHUT_DOWN_SOURCE: _shut_down_source,
    GuardedAction.EXPORT: _export,
    GuardedAction.REPLACE_VOLUME: _replace_volume,
    GuardedAction.OPEN_VOLUMES: _open_volumes,
    GuardedAction.WRITE_VOLUMES: _write_volumes,
    GuardedAction.WRITE_LAST_PASS: _write_last_pass,
    # A conversion that dies spoils the copy, so that must not be the last one.
    GuardedAction.CONVERT_GUEST: _write_last_pass,
    GuardedAction.CREATE_TARGET: _as_copied,
    GuardedAction.START_TARGET: _start_target,
    GuardedAction.REPORT_RUNNING: _report_running,
    GuardedAction.REPORT_HALTED: _report_halted,
    GuardedAction.REMOVE_TARGET: _remove_target,
    GuardedAction.POWER_ON_SOURCE: _power_on_source,
    GuardedAction.DELETE_VOLUMES: _delete_volumes,
    GuardedAction.DELETE_SPOOL: _delete_spool,
}
