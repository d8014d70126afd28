"""How workflows and activities are declared, and the activities that every workflow uses."""

from dataclasses import dataclass
from datetime import datetime
from typing import Generic, Literal, TypeVar

from wherry.resources.kind import ObjectRef
from wherry.resources.models import Answer, Model
from wherry.resources.objects import Object, dig
from wherry.util.names import digest

PROGRESS_QUERY = "progress"
CHANGED_SIGNAL = "changed"
WORKER_LOST = "WorkerLost"


class Owned(Model):
    """The input of a workflow or activity."""

    owner: ObjectRef | None = None
    """The custom resource that shows this run's status, if it has one."""


# What Temporal's MySQL and PostgreSQL schemas keep.
_LONGEST_ID = 255

In = TypeVar("In", bound=Owned)
Out = TypeVar("Out")


@dataclass(frozen=True)
class WorkflowDef(Generic[In, Out]):
    """A workflow's name, input and result."""

    name: str
    input: type[In]
    result: type[Out]
    is_job: bool = False
    """Work that someone has asked for, unlike housekeeping. The client lists its runs."""


@dataclass(frozen=True)
class ActivityDef(Generic[In, Out]):
    """An activity's name, input and result."""

    name: str
    input: type[In]
    result: type[Out]
    local_first: bool = False
    """A few API calls and no wait: tried first as a local activity."""
    retry_forever: bool = False
    """Transient failures never become permanent. For undo activities, which must not give up."""


State = Literal["Reconciling", "Ready", "Stalled"]


class Progress(Answer):
    """Where a run stands; the answer to its `progress` query."""

    state: State = "Reconciling"
    reason: str = "Starting"
    message: str = ""


class Failure(Model):
    reason: str
    message: str


class Heartbeat(Answer):
    """What a running activity is doing. The Temporal UI shows it under pending activities."""

    message: str = ""
    item: str | None = None
    done: int | None = None
    total: int | None = None
    failing_since: datetime | None = None
    failures: int = 0
    furthest: int = 0
    """The most that any attempt has had `done`."""
    excused_seconds: float = 0
    """So much of the activity's time does not count towards its deadline."""


class StatusUpdate(Owned):
    state: State | None = None
    """Sets the three standard conditions; None leaves their truth as it is."""
    reason: str = ""
    message: str | None = None
    generation: int | None = None
    """The generation that this describes. None means the current one."""
    fields: Object = {}
    """Merged into status. Null removes a field; conditions and keyed lists merge by item."""
    event: Literal["Normal", "Warning"] | None = None


class FinalizerChange(Owned):
    add: list[str] = []
    remove: list[str] = []


WRITE_STATUS = ActivityDef(
    "WriteStatus", StatusUpdate, type(None), local_first=True, retry_forever=True
)
CHANGE_FINALIZERS = ActivityDef(
    "ChangeFinalizers", FinalizerChange, bool, local_first=True, retry_forever=True
)


def workflow_id(verb: str, obj: Object) -> str:
    owner = ObjectRef.of(obj)
    whole = f"{verb}/{owner.path}/{owner.uid}"
    # The first release shortened no id, and an import's journal is known by its run's.
    return whole if dig(obj, "status", "workflowId") == whole else shortened(whole)


def shortened(id: str) -> str:
    tail = digest(id, length=32)
    return id if len(id) <= _LONGEST_ID else f"{id[: _LONGEST_ID - len(tail) - 1]}~{tail}"
