"""VirtualMachineImport: upstream's fields and status strings, and our additions."""

from enum import StrEnum
from typing import Literal

from pydantic import AwareDatetime, Field, NonNegativeInt, PositiveInt

from wherry.resources.conditions import Condition, Status, find_condition
from wherry.resources.findings import Finding
from wherry.resources.gates import Gate
from wherry.resources.guest import BeforeShutdown, ConversionStatus, ConvertGuest, GuestCheck
from wherry.resources.kind import MESSAGE_COLUMN, Column, Kind, Schema
from wherry.resources.models import Bandwidth, Model, Spec
from wherry.resources.objects import Object, dig, is_cancelled, is_deleting
from wherry.resources.rollback import ROLLED_BACK, Origin
from wherry.resources.sources import API_VERSION
from wherry.resources.warm import Rehearsal, Warm, WarmStatus
from wherry.util.names import DNS_LABEL

NicModel = Literal["e1000", "e1000e", "ne2k_pci", "pcnet", "rtl8139", "virtio"]
Bus = Literal["virtio", "sata", "scsi", "usb"]
Reader = Literal["ExportLease", "NFC", "NBD"]
Hold = Literal["BeforeStart", "BeforeFinish"]

UPSTREAM_FINALIZER = "wrangler.cattle.io/virtualmachine-import-controller"
DRY_RUN_REASON = "DryRunPassed"
COPYING_REASON = "CopyingWhileRunning"
AT_GATE_REASON = "AtGate"
ROLLING_BACK_REASON = "RollingBack"
ROLLED_BACK_REASON = "RolledBack"
NOT_RUNNING_REASON = "NotRunning"


def held_reason(point: Hold) -> str:
    return f"Held{point}"


class ImportStatusValue(StrEnum):
    SOURCE_NOT_READY = "sourceNotReady"
    VALID = "virtualMachineImportValid"
    SOURCE_READY = "sourceReady"
    EXPORTED = "disksExported"
    SUBMITTED = "diskImageSubmitted"
    IMAGE_FAILED = "diskImageFailed"
    IMAGES_READY = "diskImagesReady"
    CREATED = "virtualMachineCreated"
    RUNNING = "virtualMachineRunning"
    INVALID = "virtualMachineImportInvalid"
    INVALID_BEFORE_2025 = "virtualMachineInvalid"
    FAILED = "VMMigrationFailed"


class SourceRef(Spec):
    api_version: str = API_VERSION
    kind: str
    name: str = Field(min_length=1)
    namespace: str | None = None
    """Defaults to the import's namespace."""
    # Upstream's type is a whole ObjectReference; it reads none of these.
    uid: str | None = None
    resource_version: str | None = None
    field_path: str | None = None


class NetworkMapping(Spec):
    source_network: str
    destination_network: str
    """A NetworkAttachmentDefinition, as name or namespace/name."""
    network_interface_model: NicModel | None = None


class StorageMapping(Spec):
    source_datastore: str = Field(min_length=1)
    storage_class: str = Field(min_length=1)


class Overrides(Spec):
    cpus: PositiveInt | None = None
    """The total number of vCPUs."""
    cores_per_socket: PositiveInt | None = None
    memory_mib: PositiveInt | None = Field(default=None, alias="memoryMiB")
    disk_bus: Bus | None = None
    """The bus of every disk. sata needs no driver in the guest."""
    esxi_host: str | None = None
    """host or host:port to download disks from, when workers cannot reach the host's own name."""


class VolumeOptions(Spec):
    disk: NonNegativeInt | None = None
    """The disk's place in the boot order, from 0. Without it, the entry is for all disks."""
    storage_class: str | None = None
    volume_mode: Literal["Block", "Filesystem"] | None = None
    """By default, what CDI's StorageProfile prefers. Longhorn gets Block, others Filesystem."""
    access_mode: Literal["ReadWriteOnce", "ReadWriteMany"] | None = None
    """A VM can be live-migrated only with ReadWriteMany."""


class Timeouts(Spec):
    source_seconds: PositiveInt = 900
    """For the source object to exist and be ready."""
    queue_seconds: PositiveInt = 86400
    """For a free export slot."""
    volume_seconds: PositiveInt = 21600
    """For the destination to fetch one disk, and again for Longhorn to attach the volumes."""
    transfer_pod_seconds: PositiveInt = 900
    """For a transfer pod or a conversion pod to start, and again for it to go."""
    conversion_seconds: PositiveInt = 3600
    """For the conversion of the guest, once its pod runs."""
    boot_seconds: PositiveInt = 900
    """For the new VM to become ready, once its volumes are attached."""
    hold_seconds: PositiveInt = 86400
    """For a hold to be lifted. The source is off meanwhile."""
    overrun_seconds: NonNegativeInt = 60
    """For a warm import's last pass, beyond maxDowntimeSeconds."""
    source_off_seconds: PositiveInt | None = None
    """From the request to shut down until the new VM is ready. Then the import rolls back."""


class ImportControls(Spec):
    """The fields whose edits still count after preflight."""

    gate: Gate = Gate()
    """When the source may be shut down."""
    paused: bool = False
    """Keeps the gate shut. No effect once the source is shut down."""
    hold: Hold | None = None
    """Stop, still able to roll back, before starting the new VM or before finishing."""
    cancelled: bool = False
    """Rolls an unfinished import back, and keeps the object."""
    rollback: bool = False
    """Takes a finished import back: halts the new VM, keeps its volumes, and starts the source.
    What was written since the cutover does not return. An unfinished import is cancelled."""
    rehearsal: Rehearsal | None = None
    """Boot an isolated, throwaway copy of a warm import's VM."""

    def holds(self, point: Hold) -> bool:
        return self.hold in ("BeforeStart", point)


class ImportOptions(Spec):
    """How a VM is imported: what the imports of a plan can share."""

    network_mapping: list[NetworkMapping] = []
    default_network_interface_model: NicModel = "virtio"
    default_disk_bus_type: str = "virtio"
    """Used when the source's controller is of no known type."""
    storage_class: str = ""
    storage_mapping: list[StorageMapping] = []
    """The storage class for the disks on a datastore. Other disks get storageClass."""
    destination: Literal["Harvester", "KubeVirt"] | None = None
    """Harvester images, or CDI DataVolumes. By default Harvester, where the cluster serves it."""
    target_namespace: str | None = Field(default=None, pattern=DNS_LABEL)
    """The new VM's namespace, in which you must be allowed to create VMs. By default, this one."""
    labels: dict[str, str] = {}
    """Labels for the new VM."""
    force_power_off: bool = False
    graceful_shutdown_timeout_seconds: int = 60
    """How long the guest may take to shut down."""
    on_shutdown_timeout: Literal["PowerOff", "Fail"] = "PowerOff"
    """Fail never cuts power: the import ends, and the guest goes on running."""
    skip_preflight_checks: bool = False
    """Skips the checks for a misspelt sourceNetwork, VMware Tools, the ESXi licence, the files of
    CD-ROM images, and OpenStack's quotas."""

    allow_second_copy: bool = False
    """Import the VM even if the cluster already has a VM that was made of it."""
    leave_halted: bool = False
    """Create the new VM but do not start it."""
    on_failure: Literal["Rollback", "Keep"] = "Rollback"
    """Keep leaves everything as it is for inspection, so the source may stay off."""
    transfer: Literal["Image", "Direct"] | None = None
    """Image has the cluster fetch each disk from a worker's spool. Direct writes it straight into
    its volume. The default is Image, unless the operator has changed it."""
    warm: Warm | None = None
    """Copy while the VM runs, and shut it down only for the last changes. Write {} for the
    defaults. It needs a VmwareSource, and implies the transfer Direct."""
    reader: Reader | None = None
    """How the disks of a VmwareSource are read. The default is NFC for a warm import, and
    ExportLease for any other. NFC and NBD imply the transfer Direct."""
    convert_guest: ConvertGuest | None = None
    """Make the guest fit for KVM with virt-v2v, and keep its NICs' names and addresses. Write {}
    for the defaults. It implies the transfer Direct."""
    guest_check: GuestCheck | None = None
    """Succeed only once the guest is seen to be up, and else roll back."""
    before_shutdown: BeforeShutdown | None = None
    volumes: list[VolumeOptions] = []
    """The claims of a Direct transfer. An entry for one disk goes before an entry for all."""
    bandwidth_limit: Bandwidth | None = None
    """The bytes a second that this import may read from its source, such as 50M."""
    image_format: Literal["qcow2", "raw"] = "qcow2"
    """The format in which the destination fetches the disks."""
    overrides: Overrides = Overrides()
    timeouts: Timeouts = Timeouts()


class ImportSpec(ImportControls, ImportOptions):
    source_cluster: SourceRef
    virtual_machine_name: str = Field(min_length=1)
    folder: str = ""
    """The VM's folder, below the datacenter's vm folder."""
    target_name: str | None = Field(default=None, pattern=DNS_LABEL)
    """The new VM's name. By default it is derived from virtualMachineName."""
    dry_run: bool = False
    """Stop after preflight and show the plan in status."""

    @property
    def is_direct(self) -> bool:
        return self.transfer == "Direct" or (self.transfer is None and self.needs_direct)

    @property
    def needs_direct(self) -> bool:
        return self.needs_vsphere or self.convert_guest is not None

    @property
    def needs_vsphere(self) -> bool:
        return self.warm is not None or self.disk_reader != "ExportLease"

    @property
    def minds_guest(self) -> bool:
        """Whether the guest's addresses are to be learned from the source."""
        return bool(self.convert_guest or self.guest_check or self.before_shutdown)

    @property
    def disk_reader(self) -> Reader:
        return self.reader or ("NFC" if self.warm else "ExportLease")

    def volume_options(self, disk: int, datastore: str | None = None) -> VolumeOptions:
        """What is said of this disk goes before its datastore, and that before all disks."""
        fields: Object = {"storageClass": self.storage_class or None}
        mapped = [
            VolumeOptions(storage_class=mapping.storage_class)
            for mapping in self.storage_mapping
            if mapping.source_datastore == datastore
        ]
        for_all = [entry for entry in self.volumes if entry.disk is None]
        for entry in (*for_all, *mapped, *(one for one in self.volumes if one.disk == disk)):
            fields |= entry.wire()
        return VolumeOptions.model_validate(fields)

    @property
    def shutdown_seconds(self) -> int:
        given = self.graceful_shutdown_timeout_seconds
        return given if given > 0 else 60


class DiskStatus(Model):
    disk_name: str
    disk_size: int | None = None
    disk_local_path: str | None = None
    disk_route: str | None = None
    virtual_machine_image: str | None = Field(default=None, alias="VirtualMachineImage")
    disk_conditions: list[Condition] | None = None
    bus_type: str | None = None
    exported_percent: int | None = None
    delivered_percent: int | None = None
    source_digest: str | None = None
    """The digest of the bytes received, which matched the one that the source gave."""
    checksum: str | None = None
    """The digest of the image, as given to the destination."""
    volume_state: Literal["copied", "converting", "converted"] | None = None
    """Only with convertGuest. A VM is started on no volume but a converted one."""


class ImportStatus(Status):
    import_status: str | None = None
    import_conditions: list[Condition] | None = None
    imported_virtual_machine_name: str | None = None
    target_namespace: str | None = None
    """The new VM's namespace, if it is not this one."""
    new_virtual_machine: str | None = None
    disk_import_status: list[DiskStatus] | None = None
    progress: str | None = None
    findings: list[Finding] | None = None
    plan: Object | None = None
    """What a dry run would have done."""
    bytes_to_copy: int | None = None
    """What preflight expects to copy."""
    start_time: AwareDatetime | None = None
    """When the import began, not counting a dry run."""
    shutdown_time: AwareDatetime | None = None
    """When the source was asked to shut down, or was found off."""
    completion_time: AwareDatetime | None = None
    """When the import succeeded or failed."""
    rollback_time: AwareDatetime | None = None
    """When the rollback of the finished import ended."""
    downtime_seconds: int | None = None
    warm: WarmStatus | None = None
    conversion: ConversionStatus | None = None
    proved: list[str] | None = None
    """What was seen of the new VM before the import reported success."""
    origin: Origin | None = None
    """The source VM of an import that has succeeded, by which a rollback finds it."""


def has_moved(obj: Object) -> bool:
    """Whether the import has succeeded. Its run may still be tidying up at the source."""
    ready = find_condition(obj, "Ready")
    return ready.get("status") == "True" and ready.get("reason") != DRY_RUN_REASON


def is_rolled_back(obj: Object) -> bool:
    """Whether the import had succeeded, and has been taken back to the source."""
    return find_condition(obj, ROLLED_BACK).get("status") == "True"


def rollback_failure(obj: Object) -> Object | None:
    """The condition that says why the rollback that this spec asks for did not happen."""
    found = find_condition(obj, ROLLED_BACK)
    is_current = found.get("observedGeneration") == obj["metadata"]["generation"]
    return found if is_current and found["status"] == "False" else None


def has_succeeded(obj: Object) -> bool:
    """Whether it ever did, also under upstream's controller, and whatever a rollback has done."""
    is_running = dig(obj, "status", "importStatus") == ImportStatusValue.RUNNING
    return has_moved(obj) or is_running or bool(find_condition(obj, ROLLED_BACK))


def wants_rollback(obj: Object) -> bool:
    """Whether the spec asks for a rollback of the finished import that has yet to end."""
    if not dig(obj, "spec", "rollback") or is_deleting(obj):
        return False
    return has_succeeded(obj) and not (is_rolled_back(obj) or rollback_failure(obj))


def wants_cancel(obj: Object) -> bool:
    """To an import that is still under way, a rollback is a cancel."""
    return is_cancelled(obj) or bool(dig(obj, "spec", "rollback"))


def is_finished(obj: Object) -> bool:
    """Whether the import has ended. One that touched nothing is open again after an edit."""
    if find_condition(obj, ROLLED_BACK):
        return True
    phase = dig(obj, "status", "importStatus")
    ready = find_condition(obj, "Ready")
    if phase == ImportStatusValue.INVALID or ready.get("reason") == DRY_RUN_REASON:
        generation = obj["metadata"]["generation"]
        return bool(dig(obj, "status", "observedGeneration", default=generation) == generation)
    ended = (
        ImportStatusValue.RUNNING,
        ImportStatusValue.FAILED,
        ImportStatusValue.INVALID_BEFORE_2025,
    )
    return phase in ended or ready.get("status") == "True"


def _is_final(obj: Object) -> bool:
    is_idle = find_condition(obj, "Reconciling").get("status") != "True"
    return bool(find_condition(obj, ROLLED_BACK)) or (is_finished(obj) and is_idle)


IMPORT = Kind(
    API_VERSION,
    "VirtualMachineImport",
    "virtualmachineimports",
    schema=Schema(
        ImportSpec,
        ImportStatus,
        columns=(
            Column("Status", ".status.importStatus"),
            Column("Progress", ".status.progress"),
            Column("Passes", ".status.warm.passes", "integer", wide=True),
            Column("Lag", ".status.warm.lagSeconds", "integer", wide=True),
            Column("Estimate", ".status.warm.estimatedDowntimeSeconds", "integer", wide=True),
            Column("Downtime", ".status.downtimeSeconds", "integer", wide=True),
            MESSAGE_COLUMN,
        ),
    ),
    features=("import",),
    cli_name="import",
    is_finished=is_finished,
    list_keys={"diskImportStatus": "diskName"},
    is_final=_is_final,
)
