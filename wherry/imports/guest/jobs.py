"""A user's Jobs, which stop an application before the shutdown or check it after the boot.

Each is made from a CronJob that says it may be. A pod's template in the import itself would let
whoever may create an import run anything under any service account. For the same reason a Job
stays in the import's namespace: the right to create VMs in another is not the right to run Jobs.
"""

from datetime import datetime
from typing import Literal

from wherry.contracts.imports import ResolvedImport
from wherry.errors import Permanent
from wherry.imports.guest.proof import expected_addresses, source_addresses
from wherry.kube.client import Kube
from wherry.resources.conditions import find_condition
from wherry.resources.external import CRON_JOB, JOB
from wherry.resources.models import Model
from wherry.resources.objects import OWNER_LABEL, Object, is_deleting, labels

TEMPLATE_LABEL = "wherry.dev/import-job"
# So long, a person can read its log.
_KEPT_SECONDS = 86400

Occasion = Literal["before-shutdown", "guest-check"]


class JobRecord(Model):
    name: str
    started_at: datetime
    has_succeeded: bool = False
    is_void: bool = False
    """The gate has shut since, and someone may have started the application again."""


async def job_manifest(
    kube: Kube,
    resolved: ResolvedImport,
    key: str,
    cron_job: str,
    name: str,
    occasion: str,
    *,
    seconds: int,
) -> Object:
    found = await kube.get(CRON_JOB, resolved.home, cron_job)
    if not found or labels(found).get(TEMPLATE_LABEL) != "true":
        message = f"there is no CronJob {resolved.home}/{cron_job} that imports may run"
        raise Permanent("JobNotFound", f"{message}; give one the label {TEMPLATE_LABEL}=true")
    addresses = expected_addresses(resolved) or source_addresses(resolved)
    variables = {
        "WHERRY_OCCASION": occasion,
        "WHERRY_SOURCE_VM": resolved.vm.name,
        "WHERRY_VIRTUAL_MACHINE": resolved.target,
        "WHERRY_VIRTUAL_MACHINE_NAMESPACE": resolved.namespace,
        "WHERRY_ADDRESSES": " ".join(addresses),
    }
    # Kubernetes would expand $(NAME) in a VM's name.
    env = [{"name": one, "value": text.replace("$", "$$")} for one, text in variables.items()]
    template = found["spec"]["jobTemplate"]
    for container in template["spec"]["template"]["spec"]["containers"]:
        container["env"] = env + container.get("env", [])
    own_labels = template.get("metadata", {}).get("labels", {}) | {OWNER_LABEL: key}
    limits = {"activeDeadlineSeconds": seconds, "ttlSecondsAfterFinished": _KEPT_SECONDS}
    return {
        "metadata": {"namespace": resolved.home, "name": name, "labels": own_labels},
        "spec": template["spec"] | limits,
    }


def has_succeeded(job: Object) -> bool:
    """Raises if it has failed."""
    if (failed := find_condition(job, "Failed")).get("status") == "True":
        name = job["metadata"]["name"]
        message = f"Job {name} has failed: {failed.get('message')}; see kubectl logs job/{name}"
        raise Permanent("JobFailed", message)
    return find_condition(job, "Complete").get("status") == "True"


async def stop_jobs(kube: Kube, namespace: str, key: str) -> None:
    """Those that have ended stay, for their logs."""
    for job in await kube.list(JOB, namespace, labels=f"{OWNER_LABEL}={key}"):
        ends = [find_condition(job, name).get("status") for name in ("Complete", "Failed")]
        if "True" not in ends and not is_deleting(job):
            await kube.delete(JOB, job)
