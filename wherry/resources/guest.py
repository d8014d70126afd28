"""The fields of an import that concern the guest: its conversion, and the proof that it is up."""

from ipaddress import ip_address
from typing import Annotated, Self

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from wherry.resources.findings import Finding
from wherry.resources.models import Model, Spec

_ObjectName = Annotated[str, Field(pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$", max_length=253)]
_Address = Annotated[str, AfterValidator(lambda text: str(ip_address(text)))]


class ConvertGuest(Spec):
    luks_secret: _ObjectName | None = None
    """A Secret in the import's namespace. Each of its values is tried as a passphrase."""
    root: str | None = Field(default=None, pattern=r"^(btrfsvol:)?/dev/\S+$")
    """The root filesystem, such as /dev/sda2, if the disks hold several operating systems."""


class GuestCheck(Spec):
    agent: bool = False
    """The QEMU guest agent answers."""
    addresses: list[_Address] = []
    """The guest agent reports each of these."""
    source_addresses: bool = False
    """It also reports the static IPv4 addresses that the source VM had on its mapped NICs."""
    tcp_ports: list[Annotated[int, Field(ge=1, le=65535)]] = []
    """The guest accepts a connection from the worker on each of these."""
    job: _ObjectName | None = None
    """A Job made from this CronJob succeeds. It runs once all else holds."""
    timeout_seconds: PositiveInt = 600
    """From the new VM being ready. Then the import rolls back."""

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if not (self.needs_agent or self.tcp_ports or self.job):
            raise ValueError("needs one of agent, addresses, sourceAddresses, tcpPorts and job")
        return self

    @property
    def needs_agent(self) -> bool:
        return bool(self.agent or self.addresses or self.source_addresses)


class BeforeShutdown(Spec):
    job: _ObjectName
    """The source VM is shut down only after a Job made from this CronJob has succeeded."""
    timeout_seconds: PositiveInt = 600


class ConversionStatus(Model):
    guest_os: str
    changes: list[str]
    """Empty if the guest needed nothing."""
    nic_names: dict[str, str]
    """The name that a Linux guest gives to each MAC."""
    has_guest_agent: bool
    seconds: int
    findings: list[Finding] | None = None

    @property
    def summary(self) -> str:
        if not self.changes:
            return f"{self.guest_os} needs no conversion"
        return f"converted {self.guest_os} in {self.seconds} s: {', '.join(self.changes)}"
