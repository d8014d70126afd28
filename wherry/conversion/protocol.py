"""What the worker asks of a conversion pod, and what the pod answers.

The pod has no network. The request is a file of a Secret, and each answer is a line of its log.
"""

from dataclasses import dataclass, field

REQUEST_FILE = "request.json"


@dataclass(frozen=True)
class Nic:
    """As the source described it before the shutdown."""

    mac: str
    likely_name: str | None = None
    """What systemd calls a NIC in its place."""
    addresses: list[str] = field(default_factory=list)
    """Each with the length of its prefix. None is known to come from DHCP."""
    gateway: str | None = None
    name_servers: list[str] = field(default_factory=list)
    is_mapped: bool = True
    """Otherwise it joins the pod network, where only DHCP works."""


@dataclass(frozen=True)
class Request:
    nics: list[Nic]
    is_uefi: bool
    is_windows: bool = False
    """As the source says. The disks have the last word."""
    root: str | None = None


@dataclass(frozen=True)
class Caveat:
    reason: str
    message: str
    remedy: str


@dataclass(kw_only=True)
class Report:
    guest_os: str
    is_uefi: bool
    has_virtio_disk: bool = True
    has_virtio_nic: bool = True
    has_agent: bool = False
    nic_names: dict[str, str] = field(default_factory=dict)
    """By MAC."""
    changes: list[str] = field(default_factory=list)
    """Empty if the guest needed nothing, and nothing was written."""
    caveats: list[Caveat] = field(default_factory=list)
    copy_seconds: float = 0
    """Spent on a rehearsal's copy of the disks, which a cutover does not make."""


@dataclass
class Refusal(Exception):
    """Another try would end the same way."""

    reason: str
    message: str


@dataclass(frozen=True)
class Line:
    """Has one of these."""

    progress: str | None = None
    report: Report | None = None
    refusal: Refusal | None = None
