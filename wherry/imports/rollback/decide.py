"""What a rollback does next, going by what is seen now. Pure.

The new VM is deleted last, so that it can run again if the source turns out not to.
"""

from dataclasses import dataclass
from enum import Enum, auto

from wherry.contracts.imports import BOTH_RUNNING
from wherry.contracts.rollback import Step
from wherry.imports.safety import SourceState, VmState

_UP = (VmState.STARTING, VmState.READY)


@dataclass(frozen=True)
class Facts:
    has_failed: bool
    """The journal holds an obstacle, so the way leads back to the new VM."""
    lock_lost: bool
    source: SourceState
    """RUNNING, OFF, GONE or UNREACHABLE."""
    source_lacks_disks: bool
    source_is_to_run: bool
    """False for one that was off before the import."""
    source_has_run: bool
    """This rollback has seen it running, with the new VM off."""
    target: VmState
    target_is_marked: bool
    """This rollback has halted it."""
    target_is_to_run: bool
    """It is marked, and was not halted before that."""
    target_lingers: bool
    """It is being deleted, and still holds its name."""
    rival_runs: bool = False
    """Another VM that may be a copy of the source."""


class Obstacle(Enum):
    """Each is a reason and a message."""

    CLAIM_LOST = "ClaimLost", "another import has claimed {source}"
    SOURCE_GONE = "SourceVmNotFound", "{source} no longer exists at the source"
    SOURCE_CHANGED = "SourceChanged", "{source} no longer has all the disks that were imported"
    SOURCE_UNREACHABLE = "SourceUnreachable", "the source does not answer"
    SOURCE_STOPPED = "SourceStopped", "{source} was switched on, but is off again"
    TARGET_RESTARTED = "TargetRestarted", "someone started VirtualMachine {target} again"
    BOTH_RUN = BOTH_RUNNING, "someone started VirtualMachine {target} again; stop one of the two"
    RIVAL = "AlreadyImported", "{rival} may be a copy of {source}; stop it first"

    def __init__(self, reason: str, template: str) -> None:
        self.reason, self.template = reason, template


class Turn(Enum):
    WAIT_FOR_SOURCE = auto()
    FORGET_FAILURE = auto()
    """The source runs after all."""


def decide(facts: Facts) -> Step | Obstacle | Turn:
    if facts.lock_lost:
        return "ReportRollback" if facts.has_failed else Obstacle.CLAIM_LOST
    return _back_to_target(facts) if facts.has_failed else _on_to_source(facts)


def _on_to_source(facts: Facts) -> Step | Obstacle | Turn:
    if facts.target in _UP and facts.target_is_marked:
        # Whoever has started it again wants it running, so there is no second halt.
        runs = facts.source is SourceState.RUNNING
        return Obstacle.BOTH_RUN if runs else Obstacle.TARGET_RESTARTED
    if obstacle := source_obstacle(facts.source, lacks_disks=facts.source_lacks_disks):
        waits = obstacle is Obstacle.SOURCE_UNREACHABLE and facts.target not in _UP
        return Turn.WAIT_FOR_SOURCE if waits else obstacle
    is_to_start = facts.source is SourceState.OFF and facts.source_is_to_run
    if is_to_start and facts.rival_runs:
        return Obstacle.RIVAL
    if facts.target.may_run or (facts.target is VmState.HALTED and not facts.target_is_marked):
        return "HaltTarget"
    if is_to_start and not facts.source_has_run:
        return "StartSource"
    if facts.target is VmState.HALTED:
        return Obstacle.SOURCE_STOPPED if is_to_start else "DeleteTarget"
    return "DeleteTarget" if facts.target_lingers else "ReportRollback"


def _back_to_target(facts: Facts) -> Step | Turn:
    if facts.target in _UP:
        return "ReportRollback"
    if facts.source is SourceState.RUNNING:
        return "ReportRollback" if facts.source_lacks_disks else Turn.FORGET_FAILURE
    if not facts.target_is_to_run or facts.rival_runs:
        return "ReportRollback"
    return Turn.WAIT_FOR_SOURCE if facts.source is SourceState.UNREACHABLE else "RestartTarget"


def source_obstacle(source: SourceState, *, lacks_disks: bool) -> Obstacle | None:
    if source is SourceState.UNREACHABLE:
        return Obstacle.SOURCE_UNREACHABLE
    if source is SourceState.GONE:
        return Obstacle.SOURCE_GONE
    return Obstacle.SOURCE_CHANGED if lacks_disks else None
