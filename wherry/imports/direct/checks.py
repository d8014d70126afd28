"""What preflight checks of a `Direct` transfer, besides all that it checks of any import."""

from collections.abc import Collection
from contextlib import suppress

from wherry.contracts.sources import SourceVm
from wherry.errors import Permanent
from wherry.imports.direct.claims import Claims
from wherry.imports.direct.pod import TransferPod
from wherry.kube.client import Kube
from wherry.kube.errors import Conflict, Forbidden
from wherry.resources.external import POD, PVC
from wherry.resources.findings import Finding
from wherry.resources.imports import ImportSpec
from wherry.resources.kind import Kind
from wherry.resources.objects import Object
from wherry.settings import Settings
from wherry.util.units import human_size


def spec_findings(spec: ImportSpec, settings: Settings) -> list[Finding]:
    if spec.volumes and not spec.is_direct:
        message = "volumes has an effect only with transfer: Direct"
        return [Finding.error("ConflictingOptions", message, "set that, or use storageClass")]
    if spec.is_direct and not settings.transfer_image:
        message = "the worker does not know the image of the transfer pod"
        remedy = "have the operator set WHERRY_TRANSFER_IMAGE to wherry's own image"
        return [Finding.error("NoTransferImage", message, remedy)]
    return []


def disk_findings(vm: SourceVm, spec: ImportSpec, scratch_room: int) -> list[Finding]:
    findings = [
        Finding.error(
            "NoSuchDisk",
            f"volumes names disk {options.disk}, and {vm.name} has {len(vm.disks)}",
            "count the disks from 0, in the order that a dry run shows",
        )
        for options in spec.volumes
        if options.disk is not None and options.disk >= len(vm.disks)
    ]
    if (needed := sum(disk.scratch for disk in vm.disks)) > scratch_room:
        message = (
            f"the disks' format cannot be streamed, and needs about {human_size(needed)} of "
            f"scratch, but the worker has room for {human_size(scratch_room)}"
        )
        remedy = "enlarge the worker's spool, or supply raw or streamOptimized VMDK disks"
        findings.append(Finding.error("NoSpoolRoom", message, remedy))
    return findings


async def admission_findings(
    claims: Claims, existing: Collection[str], pod: TransferPod
) -> list[Finding]:
    """What exists is not tried again, since a quota would count it twice."""
    kube, findings = claims.kube, []
    for name, claim in claims.manifests().items():
        if name not in existing and (why := await refusal_of(kube, PVC, claim)):
            message = f"the cluster would refuse a volume: {why}"
            findings = [Finding.error("VolumeRefused", message, "fix what it names")]
    may_try = pod.settings.transfer_image and not await pod.find()
    if may_try and (why := await refusal_of(kube, POD, pod.manifest())):
        message = f"the cluster would refuse the transfer pod: {why}"
        findings.append(Finding.error("TransferPodRefused", message, "fix what it names"))
    return findings


async def refusal_of(kube: Kube, kind: Kind, obj: Object) -> str | None:
    try:
        with suppress(Conflict):
            await kube.create(kind, obj, dry_run=True)
    except (Permanent, Forbidden) as error:
        if "error looking up service account" in error.message:
            raise  # A new namespace gets its default account within moments.
        return error.message
    return None
