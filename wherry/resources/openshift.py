"""OpenShift's Machine, and the Nutanix configuration that it embeds."""

import json
from typing import Annotated, Any, Literal, Self
from uuid import UUID

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from wherry.resources.kind import Kind
from wherry.resources.models import Spec
from wherry.resources.objects import Object, annotations, dig, finalizers, is_deleting, labels
from wherry.util.names import digest
from wherry.util.units import GIB, MIB, quantity

MACHINE = Kind("machine.openshift.io/v1beta1", "Machine", "machines", features=("nutanix",))
INFRASTRUCTURE = Kind(
    "config.openshift.io/v1", "Infrastructure", "infrastructures", namespaced=False
)

MACHINE_FINALIZER = "machine.machine.openshift.io"
PREFIX = "machine.openshift.io/"
CLUSTER_LABEL = f"{PREFIX}cluster-api-cluster"
SKIP_DRAIN = f"{PREFIX}exclude-node-draining"
PROVIDER_ID = "nutanix://"
DEFAULT_SECRET = "nutanix-credentials"


def _bytes(text: Any) -> int:
    """A Kubernetes quantity, rounded down to MiB."""
    return int(quantity(text)) // MIB * MIB


def _at_least(gib: int) -> BeforeValidator:
    def check(text: Any) -> int:
        if (size := _bytes(text)) < gib * GIB:
            raise ValueError(f"must be at least {gib}Gi")
        return size

    return BeforeValidator(check)


class Identifier(Spec):
    # Infrastructure spells them UUID and Name.
    type: Annotated[Literal["uuid", "name"], BeforeValidator(lambda text: str(text).lower())]
    uuid: UUID | None = None
    name: str | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not getattr(self, self.type):
            raise ValueError(f"type {self.type} needs the field {self.type}")
        return self

    def __str__(self) -> str:
        return str(getattr(self, self.type))


def _blank_is_none(value: Any) -> Any:
    return None if isinstance(value, dict) and not any(value.values()) else value


MaybeIdentifier = Annotated[Identifier | None, BeforeValidator(_blank_is_none)]


class Named(Spec):
    name: str = Field(min_length=1)


class Category(Spec):
    key: str = Field(min_length=1, max_length=64)
    value: str = Field(min_length=1, max_length=64)


class Gpu(Spec):
    type: Literal["Name", "DeviceID"]
    name: str | None = None
    device_id: int | None = Field(default=None, alias="deviceID")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.name if self.type == "Name" else self.device_id) is None:
            raise ValueError("type Name needs name, and type DeviceID needs deviceID")
        return self


class DeviceProperties(Spec):
    device_type: Literal["Disk", "CDRom", ""] = "Disk"
    adapter_type: Literal["SCSI", "IDE", "PCI", "SATA", "SPAPR", ""] = ""
    device_index: NonNegativeInt = 0

    @property
    def bus(self) -> str:
        return self.adapter_type or ("SATA" if self.device_type == "CDRom" else "SCSI")

    @model_validator(mode="after")
    def _cdrom_bus(self) -> Self:
        if self.device_type == "CDRom" and self.bus not in ("IDE", "SATA"):
            raise ValueError("a CDRom needs the adapter IDE or SATA")
        return self


class StorageConfig(Spec):
    disk_mode: Literal["Standard", "Flash", ""] = "Standard"
    storage_container: MaybeIdentifier = None

    @model_validator(mode="after")
    def _by_uuid(self) -> Self:
        if self.storage_container and self.storage_container.type != "uuid":
            raise ValueError("storageContainer must be given by uuid")
        return self


class DataDisk(Spec):
    disk_size: Annotated[int, _at_least(1)]
    data_source: MaybeIdentifier = None
    device_properties: DeviceProperties = DeviceProperties()
    storage_config: StorageConfig = StorageConfig()


class NutanixConfig(Spec):
    cluster: MaybeIdentifier = None
    image: Identifier
    subnets: list[Identifier] = Field(default=[], max_length=32)
    vcpus_per_socket: PositiveInt
    vcpu_sockets: PositiveInt
    memory_size: Annotated[int, _at_least(2)]
    system_disk_size: Annotated[int, _at_least(20)]
    boot_type: Literal["", "Legacy", "UEFI", "SecureBoot"] = ""
    project: MaybeIdentifier = None
    categories: list[Category] = []
    gpus: list[Gpu] = []
    data_disks: list[DataDisk] = []
    failure_domain: Annotated[Named | None, BeforeValidator(_blank_is_none)] = None
    credentials_secret: Named = Named(name=DEFAULT_SECRET)
    user_data_secret: Annotated[Named | None, BeforeValidator(_blank_is_none)] = None

    @model_validator(mode="before")
    @classmethod
    def _current_shape(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        data = {k: v for k, v in data.items() if k not in ("apiVersion", "kind", "metadata")}
        return _from_flat(data) if "clusterReferenceUuid" in data else data

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if not (self.failure_domain or (self.cluster and self.subnets)):
            raise ValueError("give cluster and subnets, or failureDomain")
        buses = {disk.device_properties.bus for disk in self.data_disks}
        if self.boot_type == "SecureBoot" and "IDE" in buses:
            raise ValueError("SecureBoot allows no IDE device; use SATA")
        return self


def _from_flat(old: Object) -> Object:
    """The fields of releases before March 2022."""
    by_uuid = {"type": "uuid", "uuid": old.get("imageUuid")}
    return {
        "cluster": {"type": "uuid", "uuid": old["clusterReferenceUuid"]},
        "image": by_uuid if by_uuid["uuid"] else {"type": "name", "name": old.get("imageName")},
        "subnets": [{"type": "uuid", "uuid": old.get("subnetUuid")}],
        "vcpusPerSocket": old.get("numVcpusPerSocket"),
        "vcpuSockets": old.get("numSockets"),
        "memorySize": f"{old.get('memorySizeMib')}Mi",
        "systemDiskSize": f"{old.get('diskSizeMib')}Mi",
    } | {name: old[name] for name in ("credentialsSecret", "userDataSecret") if old.get(name)}


def provider_spec(obj: Object) -> Object | None:
    """None if the Machine is another platform's."""
    value: Object = dig(obj, "spec", "providerSpec", "value", default={})
    return value if value.get("kind") == "NutanixMachineProviderConfig" else None


def authority(obj: Object) -> str | None:
    named: str | None = dig(obj, "status", "authoritativeAPI")
    return named or dig(obj, "spec", "authoritativeAPI")


def is_paused(obj: Object) -> bool:
    return authority(obj) in ("ClusterAPI", "Migrating")


def fingerprint(value: object) -> str:
    return digest(json.dumps(value, sort_keys=True))


def version_of(obj: Object) -> str:
    """Stands for what a run acts on. Not the generation, which writing providerID moves."""
    spec = {name: value for name, value in obj.get("spec", {}).items() if name != "providerID"}
    skips_drain = SKIP_DRAIN in annotations(obj)
    return fingerprint([spec, labels(obj).get(CLUSTER_LABEL), authority(obj), skips_drain])


def was_linked_by_another(obj: Object) -> bool:
    return bool(dig(obj, "status", "nodeRef")) and obj["status"].get("phase") == "Provisioned"


def needs_run(obj: Object) -> bool:
    if provider_spec(obj) is None:
        return False
    unseen = bool(dig(obj, "status", "providerStatus", "observedVersion") != version_of(obj))
    if is_paused(obj):
        return unseen
    if is_deleting(obj):
        return MACHINE_FINALIZER in finalizers(obj)
    return unseen or was_linked_by_another(obj)
