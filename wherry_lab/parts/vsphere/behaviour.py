"""What `add_vm` and `behave` can set: one VM's faults, and its modes where the truth is unknown."""

from collections import Counter
from dataclasses import dataclass, field

from wherry_lab.base import LabError, Object
from wherry_lab.guest import MIB

_CHOICES = {
    "storage": ("VMFS", "NFS", "vSAN"),
    "tracking_starts": ("snapshot", "removal"),
    "tracking_when_off": ("at_once", "after_power_on"),
    "removal_under_reader": ("blocked", "merged"),
    "removal_unlists": ("last", "first"),
    "task_faults_by": ("task", "call"),
    "nfc_fault": (None, "error", "silent", "corrupt", "closed"),
    "nfc_version": (2, 5, 9, 11, 12),
    "nfc_tls": ("1.2", "1.3"),
    "nfc_allocation": ("answered", "whole_chunks", "refused"),
}


def check_choices(values: Object) -> None:
    for name in _CHOICES.keys() & values.keys():
        if values[name] not in _CHOICES[name]:
            raise LabError(f"{name} is one of {_CHOICES[name]}, not {values[name]!r}")


@dataclass
class Streams:
    """How a VM's exports behave. Disks go by their index in the VM's description."""

    rate: float | None = None
    """Bytes a second, for each stream, and for each disk that NFC reads."""
    hold: list[int] = field(default_factory=list)
    """These disks' streams wait halfway for as long as they are listed."""
    cut: list[int] = field(default_factory=list)
    """Each entry breaks one stream of that disk halfway."""
    flip: list[int] = field(default_factory=list)
    """Each entry flips a bit that only the manifest can reveal, in one stream of that disk."""
    lease_seconds: int = 300
    names_host: bool = False
    """URLs name the ESXi host instead of `*`."""
    silence: float = 0
    """The seconds for which each stream says nothing halfway, as over a long run of zeros."""
    leases: int | None = None
    """How many it grants at once. Nobody has confirmed what a real vCenter does."""
    refusal: str = "TaskInProgress"
    """The fault for a lease too many."""
    export_fault: str | None = None
    """The fault with which every export fails."""
    faults_by: str = "call"
    """call; or lease, where the call succeeds and the lease ends with the fault."""
    key_numbers: str = "bus"
    """What the number in a lease's key is: the bus; or class, counting controllers of one class."""
    downloads: Counter[int] = field(default_factory=Counter)
    held: set[int] = field(default_factory=set)
    silent: int = 0


@dataclass
class Tracking:
    areas_per_reply: int = 2000
    area_bytes: int = 65536
    areas_overrun: bool = False
    """The last area is rounded up even past the capacity."""
    tracking_starts: str = "snapshot"
    """snapshot; or removal, where a running VM's first snapshot has no change ids."""
    tracking_when_off: str = "at_once"
    """at_once; or after_power_on, for a VM that is off when tracking is switched on."""
    tracking_lost_by: list[str] = field(default_factory=lambda: ["revert", "cold move"])
    """Which of revert, move, cold move, growth and power cut reset it. A revert that does not
    makes it silently wrong."""


@dataclass
class Snapshotting:
    storage: str = "VMFS"
    """VMFS; NFS, where `*` names the whole disk; or vSAN, where it faults."""
    free_space: int = 1 << 40
    """The room on its datastore, of which its deltas then take their share."""
    snapshot_seconds: float = 0.05
    snapshot_fault: str | None = None
    removal_rate: float | None = 200e6
    """Bytes a second. At 0 a removal waits, and with None it takes no time."""
    removal_under_reader: str = "blocked"
    """blocked, which leaves consolidation needed; or merged, where the reader gets newer bytes."""
    removal_unlists: str = "last"
    """Whether a snapshot leaves the tree first or last in its removal."""
    task_faults_by: str = "task"
    """Whether the task or the call itself fails when another task is in progress."""


@dataclass
class Nfc:
    nfc_version: int = 11
    nfc_tls: str = "1.2"
    nfc_fault: str | None = None
    """Reads get an error, stay silent for good, or are corrupt; or the port is closed."""
    hold_nfc_after: int | None = None
    """Reads wait once this many bytes have been served."""
    hold_nfc_when_off: bool = False
    nfc_interleaves: bool = True
    """The pieces of reads that are in flight together are shuffled together."""
    nfc_longest_read: int = MIB
    nfc_allocation: str = "answered"
    """answered; whole_chunks, which refuses a chunk that ends past the disk; or refused."""
    exports_exclude_nfc: bool = False
    """A file that an export is streaming cannot be opened."""
    ticket_seconds: float = 60


@dataclass
class Behaviour(Streams, Tracking, Snapshotting, Nfc):
    tools: bool = True
    shutdown: str = "prompt"
    """prompt; ignored; or held, where the guest begins and ends only when the test says."""
    shutdown_seconds: float = 0.2
    power_on_fails: bool = False
    stays_on: bool = True
    """If not, someone switches it off before whoever switched it on can look."""
    denied: list[str] = field(default_factory=list)
    """Privileges that the user lacks."""
    writes: float = 0
    """MiB a second that the guest overwrites, zeroes and discards, over all its disks."""
    writes_from: int = 0
    """The guest leaves each disk alone below this offset."""
