"""What preflight checks of `convertGuest`, `guestCheck` and `beforeShutdown`."""

from collections.abc import Iterator

from wherry.contracts.imports import ResolvedImport
from wherry.contracts.sources import SourceVm
from wherry.errors import Permanent
from wherry.imports import drivers
from wherry.imports.direct.checks import refusal_of
from wherry.imports.guest.jobs import job_manifest
from wherry.imports.guest.pod import ConversionPod
from wherry.imports.guest.proof import source_addresses
from wherry.kube.client import Kube
from wherry.kube.errors import Forbidden
from wherry.resources.external import JOB, POD, PVC, SECRET
from wherry.resources.findings import Finding
from wherry.resources.imports import ImportSpec
from wherry.settings import Settings


def spec_findings(spec: ImportSpec, settings: Settings) -> Iterator[Finding]:
    if spec.convert_guest and not spec.is_direct:
        message = "convertGuest needs transfer: Direct"
        yield Finding.error("ConflictingOptions", message, "leave transfer out")
    if spec.convert_guest and (bus := spec.overrides.disk_bus) not in (None, "virtio"):
        message = f"convertGuest prepares the guest for the bus virtio, and not for {bus}"
        yield Finding.error("ConflictingOptions", message, "leave overrides.diskBus out")
    if spec.convert_guest and not settings.conversion_image:
        message = "the worker does not know the image of the conversion pod"
        remedy = "have the operator build Dockerfile.conversion, and set WHERRY_CONVERSION_IMAGE"
        yield Finding.error("NoConversionImage", message, remedy)
    if spec.convert_guest and spec.warm and not spec.rehearsal:
        message = "the conversion adds to the downtime, and only a rehearsal tells by how much"
        yield Finding.warning("ConversionNotRehearsed", message, "rehearse before the cutover")
    if spec.guest_check and spec.leave_halted:
        message = "guestCheck needs a running guest, and leaveHalted forbids that"
        yield Finding.error("ConflictingOptions", message, "leave one of them out")


def vm_findings(resolved: ResolvedImport, settings: Settings) -> Iterator[Finding]:
    spec, vm = resolved.spec, resolved.vm
    if spec.convert_guest and drivers.is_windows(vm):
        yield from _windows_findings(vm, settings)
    if spec.guest_check and spec.guest_check.source_addresses and not source_addresses(resolved):
        message = f"the source reports no static IPv4 address on a mapped NIC of {vm.name}"
        remedy = "start the VM and VMware Tools, or list guestCheck.addresses"
        yield Finding.error("NoSourceAddresses", message, remedy)


def _windows_findings(vm: SourceVm, settings: Settings) -> Iterator[Finding]:
    if not settings.conversion_pod.virtio_win:
        nic = drivers.emulated_nic_model(vm.guest_os)
        message = f"converting {vm.guest_os} takes virtio-win, which the operator has not supplied"
        remedy = f"leave convertGuest out, and Windows gets SATA disks and {nic} NICs"
        yield Finding.error("NoVirtioWin", message, remedy)
    message = "a volume that BitLocker has encrypted cannot be converted without its key"
    yield Finding.warning("BitLocker", message, "decrypt it before the import")
    message = "with fast startup, a shutdown leaves Windows hibernated, and the conversion fails"
    yield Finding.warning("FastStartup", message, "run powercfg /hibernate off in the guest")
    if not any(nic.addresses for nic in vm.nics):
        message = "the source reports no static address, so Windows will use DHCP on its new NICs"
        remedy = "if it has one, import it while VMware Tools runs"
        yield Finding.warning("NoSourceAddresses", message, remedy)


async def cluster_findings(
    kube: Kube, settings: Settings, resolved: ResolvedImport, key: str, *, is_first: bool
) -> list[Finding]:
    spec, namespace, findings = resolved.spec, resolved.namespace, []
    for asked in (spec.before_shutdown, spec.guest_check):
        if asked and asked.job:
            findings += await _job_findings(kube, resolved, key, asked.job)
    if not (spec.convert_guest and settings.conversion_image):
        return findings
    if (name := spec.convert_guest.luks_secret) and not await kube.get(SECRET, namespace, name):
        message = f"Secret {namespace}/{name} does not exist"
        findings.append(Finding.error("SecretNotFound", message, "create it, or fix luksSecret"))
    for files in (settings.conversion_pod.packages, settings.conversion_pod.virtio_win):
        if files and files.claim_name and not await kube.get(PVC, namespace, files.claim_name):
            message = f"the conversion pod needs the claim {namespace}/{files.claim_name}"
            findings.append(Finding.error("VolumeNotFound", message, "ask the operator for it"))
    # Later, a quota would count the transfer pod too, which is gone before this one comes.
    if is_first:
        pod = ConversionPod(kube, settings, resolved, key)
        if why := await refusal_of(kube, POD, await pod.manifest()):
            message = f"the cluster would refuse the conversion pod: {why}"
            findings.append(Finding.error("ConversionPodRefused", message, "fix what it names"))
    return findings


async def _job_findings(
    kube: Kube, resolved: ResolvedImport, key: str, cron_job: str
) -> list[Finding]:
    try:
        job = await job_manifest(kube, resolved, key, cron_job, resolved.target, "", seconds=1)
    except Forbidden:
        message = "the worker may not run Jobs"
        return [Finding.error("JobRefused", message, "have the operator set imports.jobs")]
    except Permanent as error:
        return [Finding.of(error)]
    if why := await refusal_of(kube, JOB, job):
        message = f"the cluster would refuse a Job made from {cron_job}: {why}"
        return [Finding.error("JobRefused", message, "fix what it names")]
    return []
