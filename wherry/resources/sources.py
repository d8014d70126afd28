"""Where imported VMs come from."""

from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

from pydantic import Field, NonNegativeInt, PositiveInt

from wherry.resources.conditions import Status
from wherry.resources.kind import MESSAGE_COLUMN, Column, Kind, Schema
from wherry.resources.models import Bandwidth, SecretRef, Spec

API_VERSION = "migration.harvesterhci.io/v1beta1"


class HostLimits(NamedTuple):
    """How much may be exported from one host of a source at once."""

    vms: int
    streams: int
    streams_of_this_vm: int


class SourceSpec(Spec):
    """The fields of every kind of source."""

    location_fields: ClassVar[tuple[str, ...]]
    """An edit of one of these leads to another server, where a running import's VM is not."""

    credentials: SecretRef | None = None
    insecure_skip_tls_verify: bool = Field(default=False, alias="insecureSkipTLSVerify")
    """Accept any certificate. Prefer a CA certificate in the credentials Secret."""
    max_concurrent_exports: PositiveInt = 8
    """How many VMs may be exported from this source at once, by all workers together."""
    bandwidth_limit: Bandwidth | None = None
    """The bytes a second that all imports together may read from this source, such as 200M."""

    def host_limits(self, disks: int) -> HostLimits | None:
        """For a VM with so many disks. None if the source's hosts have no limits of their own."""
        return None


class VmwareSourceSpec(SourceSpec):
    location_fields = ("endpoint",)

    endpoint: str
    """The SDK address of vCenter or ESXi, such as https://vcenter.example.com/sdk."""
    dc: str
    """The datacenter's inventory path; ha-datacenter on a bare ESXi host."""
    credentials: SecretRef
    """A Secret with the keys username and password, and optionally caCert."""
    max_concurrent_exports_per_host: PositiveInt = 4
    """How many VMs may be exported from one ESXi host at once."""
    max_streams_per_host: PositiveInt = 8
    """How many disks may be exported from one ESXi host at once, of all its VMs together."""
    max_leases_per_vm: PositiveInt = Field(default=4, alias="maxLeasesPerVM")
    """How many disks of one VM may be exported at once, each under a lease of its own."""

    def streams_for(self, disks: int) -> int:
        return min(disks, self.max_leases_per_vm, self.max_streams_per_host)

    def host_limits(self, disks: int) -> HostLimits:
        vms, streams = self.max_concurrent_exports_per_host, self.max_streams_per_host
        return HostLimits(vms, streams, self.streams_for(disks))


class OpenstackSourceSpec(SourceSpec):
    location_fields = ("endpoint", "region")

    endpoint: str
    """Keystone's address, such as https://cloud.example.com:5000/v3."""
    region: str = ""
    """May be left out if the cloud has only one."""
    credentials: SecretRef
    """A Secret with username, password, project_name and domain_name, or with
    application_credential_id and application_credential_secret; optionally ca_cert."""
    upload_image_format: Literal["qcow2", "raw"] = "qcow2"
    """The format in which Cinder hands a volume to Glance. Raw holds the zeros too."""
    upload_image_timeout_seconds: PositiveInt = 21600
    """How long OpenStack may take to make an image of one disk."""
    upload_image_retry_count: int = 0
    """Multiplied by uploadImageRetryDelay, replaces uploadImageTimeoutSeconds if that is less."""
    upload_image_retry_delay: int = 0
    """The longest pause, in seconds, between two looks at an image; 10 if unset."""

    @property
    def longest_pause(self) -> int:
        return self.upload_image_retry_delay if self.upload_image_retry_delay > 0 else 10

    @property
    def upload_seconds(self) -> int:
        retries = self.upload_image_retry_count * self.longest_pause
        return max(self.upload_image_timeout_seconds, retries)


class OvaSourceSpec(SourceSpec):
    location_fields = ("url",)

    url: str
    """The http or https address of an .ova file."""
    credentials: SecretRef | None = None
    """A Secret with any of the keys username, password and ca.crt."""
    http_timeout_seconds: NonNegativeInt = Field(default=600, le=2**31 - 1)
    """How long a download may be silent; 0 for no limit."""
    deployment_option: str | None = None
    """One of the descriptor's configurations, if not its default."""


class SourceStatus(Status):
    status: Literal["clusterReady", "clusterNotReady"] | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class SourceKind(Kind):
    spec: type[SourceSpec]


def source_kind(name: str, spec: type[SourceSpec]) -> SourceKind:
    schema = Schema(spec, SourceStatus, (Column("Status", ".status.status"), MESSAGE_COLUMN))
    plural = f"{name.lower()}s"
    return SourceKind(API_VERSION, name, plural, schema=schema, features=("import",), spec=spec)


VMWARE_SOURCE = source_kind("VmwareSource", VmwareSourceSpec)
OPENSTACK_SOURCE = source_kind("OpenstackSource", OpenstackSourceSpec)
OVA_SOURCE = source_kind("OvaSource", OvaSourceSpec)
