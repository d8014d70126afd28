"""The VMs that a plan has selected. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from pydantic import AwareDatetime, Field

from wherry.kube.specs import merge
from wherry.resources.models import Model
from wherry.resources.objects import Object

Place = tuple[str, str]
"""A VM's folder and name."""


class Approval(Model):
    """One approval of the plan, or of one of its waves."""

    wave: str | None = None
    number: int = 0
    time: AwareDatetime
    by: str | None = Field(default=None, max_length=256)
    """Known only if it was given with `wherry approve`."""


class Attempt(Model):
    """What is kept of an import that had shut its VM down, when another replaces it."""

    reason: str
    message: str
    shutdown_time: AwareDatetime
    downtime_seconds: int | None = None
    """None unless the VM moved."""
    end_time: AwareDatetime | None = None
    """When it failed, or when the VM was back at the source."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RosterEntry:
    """Not a Model, which is three objects for the garbage collector to walk."""

    name: str
    folder: str = ""
    wave: str
    options: Object = field(default_factory=dict)
    """Its own fields, to lay over the shared ones."""
    attempt: int = 0
    revision: str = ""
    """Marks its import. One that never began, or failed, is replaced when this changes."""
    begun: bool = False
    bytes: int = 0
    approved: bool = False
    """By the approval of the whole plan."""
    approved_by: int | None = None
    """The place in `Roster.approvals` of the approval that covers it."""
    earlier_attempts: tuple[Attempt, ...] = ()

    @property
    def place(self) -> Place:
        return self.folder, self.name

    @property
    def path(self) -> str:
        return f"{self.folder}/{self.name}".removeprefix("/")

    def with_warm_of(self, other: "RosterEntry") -> "RosterEntry":
        """The only options that an import reads after its preflight."""
        options = {name: value for name, value in self.options.items() if name != "warm"}
        options |= {name: value for name, value in other.options.items() if name == "warm"}
        return replace(self, options=options)


class Roster(Model):
    selection: str = ""
    """The digest of the spec that this was selected by."""
    generation: int = 0
    """The plan's, when the VMs or their approval last changed."""
    approval: int | None = None
    """The one that the entries are marked by."""
    wave_approvals: dict[str, int] = {}
    """Likewise, for the waves that have been approved one by one."""
    approvals: list[Approval] = []
    """All that were ever given, oldest first."""
    holds: list[str] = []
    """The waves with `holdAfter`. One keeps it when it is taken out of the spec."""
    retries: int = 0
    frozen: bool = False
    """Once a VM has begun, folders and patterns add none that nobody has reviewed."""
    shared: Object = {}
    waves: dict[str, bool] = {}
    """In order, each with whether it is all-or-nothing."""
    entries: list[RosterEntry] = []

    def changing(self, changes: Mapping[Place, Object], **fields: object) -> "Roster":
        """With `changes` made to those entries. The others stay the very same objects."""
        entries = [
            replace(entry, **change) if (change := changes.get(entry.place)) else entry
            for entry in self.entries
        ]
        return self.model_copy(update=fields | {"entries": entries})

    def approval_of(self, entry: RosterEntry) -> Approval | None:
        return None if entry.approved_by is None else self.approvals[entry.approved_by]

    def approval_at(self, time: datetime, wave: str) -> Approval | None:
        """The last that had been given by then, for that wave or for the whole plan."""
        given = (one for one in reversed(self.approvals) if one.time.replace(microsecond=0) <= time)
        return next((one for one in given if one.wave in (None, wave)), None)

    def import_spec(self, entry: RosterEntry) -> Object:
        own: Object = {"virtualMachineName": entry.name, "folder": entry.folder or None}
        # A mapping goes before a class, but what is said of one VM goes before what is shared.
        if entry.options.get("storageClass"):
            own["storageMapping"] = entry.options.get("storageMapping")
        return merge(merge({}, self.shared), entry.options | own)
