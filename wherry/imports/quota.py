"""Whether a namespace's ResourceQuotas have room for the new VM. Pure.

No dry run shows this: a halted VM has no pod, and its claims are made after the copy.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from decimal import Decimal

from wherry.contracts.imports import ResolvedImport
from wherry.resources.findings import Finding
from wherry.resources.objects import Object, dig
from wherry.util.units import MIB, human_size, quantity

# KubeVirt's pod asks for at least this much beside the guest's memory.
_OVERHEAD = 200 * MIB
# KubeVirt's default cpuAllocationRatio.
VCPUS_PER_CORE = 10
_SHORT_NAMES = {"cpu": "requests.cpu", "memory": "requests.memory", "count/pods": "pods"}


def caps_limits(quotas: list[Object]) -> bool:
    """Such a quota refuses a pod that states no limits."""
    return any(name.startswith("limits.") for quota in quotas for name in _hard(quota))


def quota_findings(
    quotas: list[Object], resolved: ResolvedImport, admitted: Object, made: Collection[str]
) -> Iterator[Finding]:
    """`admitted` is the VM as the cluster would store it, with the requests that it adds.

    `made` names the import's claims that exist already, which the quotas count as used.
    """
    storage = _claims(resolved, made) if resolved.spec.is_direct else _storage(resolved)
    compute = _compute(admitted["spec"]["template"]["spec"]["domain"])
    for quota in quotas:
        for name, hard in _hard(quota).items():
            resource = _SHORT_NAMES.get(name, name)
            needed = (storage | compute).get(resource, 0)
            left = quantity(hard) - quantity(dig(quota, "status", "used", name, default=0))
            if needed and needed > left:
                message = (
                    f"the VM needs {_shown(name, needed)} of {name}, and ResourceQuota "
                    f"{quota['metadata']['name']} has {_shown(name, max(left, Decimal()))} left"
                )
                only_later = resolved.spec.leave_halted and resource in compute
                make = Finding.warning if only_later else Finding.error
                yield make("QuotaExceeded", message, "raise the quota, or free some of it")


def _hard(quota: Object) -> Object:
    """Nothing for a quota with scopes, which may not count this VM at all."""
    spec = quota["spec"]
    return {} if spec.get("scopes") or spec.get("scopeSelector") else spec.get("hard", {})


def _claims(resolved: ResolvedImport, made: Collection[str]) -> dict[str, Decimal | int]:
    needs: dict[str, Decimal | int] = defaultdict(int)
    for claim in (disk.claim for disk in resolved.disks if disk.claim and disk.volume not in made):
        for prefix in ("", _class_prefix(claim["storageClassName"])):
            needs[f"{prefix}requests.storage"] += quantity(
                claim["resources"]["requests"]["storage"]
            )
            needs[f"{prefix}persistentvolumeclaims"] += 1
    return needs


def _class_prefix(storage_class: str) -> str:
    return f"{storage_class}.storageclass.storage.k8s.io/"


def _storage(resolved: ResolvedImport) -> dict[str, Decimal | int]:
    # A claim cloned from a Longhorn image has that image's own class.
    by_cdi = [disk for disk in resolved.disks if resolved.destination_of(disk) != "Harvester"]
    # CDI's scratch claim. Its importers can take turns.
    scratch = sorted(by_cdi, key=lambda disk: disk.capacity)[-1:]
    needs: dict[str, Decimal | int] = defaultdict(int)
    for disk in (*resolved.disks, *scratch):
        name = resolved.class_of(disk) if disk in by_cdi else ""
        for prefix in ("", _class_prefix(name)) if name else ("",):
            needs[f"{prefix}requests.storage"] += disk.capacity
            needs[f"{prefix}persistentvolumeclaims"] += 1
    return needs


def _compute(domain: Object) -> dict[str, Decimal | int]:
    vcpus = Decimal(domain["cpu"]["sockets"] * domain["cpu"]["cores"])
    limits = dig(domain, "resources", "limits", default={})
    defaults = {"cpu": vcpus / VCPUS_PER_CORE, "memory": domain["memory"]["guest"]}
    requests = defaults | limits | dig(domain, "resources", "requests", default={})
    return {"pods": 1} | {
        f"{side}.{name}": quantity(amount) + _OVERHEAD * (name == "memory")
        for side, amounts in (("requests", requests), ("limits", limits))
        for name, amount in amounts.items()
    }


def _shown(name: str, amount: Decimal | int) -> str:
    return human_size(int(amount)) if name.endswith(("memory", "storage")) else f"{float(amount):g}"
