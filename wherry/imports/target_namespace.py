"""Whether an import may put its VM into another namespace than its own."""

from contextlib import suppress

from wherry.kube.client import Kube
from wherry.kube.errors import Forbidden, NotServed
from wherry.resources.external import ADMISSION_POLICY, ADMISSION_POLICY_BINDING, NAMESPACE
from wherry.resources.findings import Finding
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import OWNER_LABEL, Object, dig, labels
from wherry.resources.plans import PLAN
from wherry.resources.target_policy import POLICY_NAME
from wherry.settings import Settings
from wherry.util.names import did_you_mean

_UNCHECKED = "TargetNamespaceNotAllowed"


async def target_namespace_finding(
    kube: Kube, settings: Settings, owner: ObjectRef | None, home: str, target: str
) -> Finding | None:
    if target == home:
        return None
    # Without an owner the caller is a program, which may name any namespace anyway.
    if owner and (refusal := await _unless_admitted(kube, owner, target)):
        return refusal
    if await kube.get(NAMESPACE, None, target):
        return None
    names = (namespace["metadata"]["name"] for namespace in await kube.list(NAMESPACE))
    hint = did_you_mean(target, [name for name in names if settings.may_name(name, home)])
    message = f"the target namespace {target} does not exist"
    return Finding.error("NamespaceNotFound", message, hint or "create it, or fix targetNamespace")


async def _unless_admitted(kube: Kube, owner: ObjectRef, target: str) -> Finding | None:
    """Fails closed: the admission policy must have seen whatever named the namespace."""
    if not (since := await _checked_since(kube)):
        message = f"nothing checks who may import into {target}: the admission policy "
        remedy = "have the operator install it, which takes Kubernetes 1.30, or import from there"
        return Finding.error(_UNCHECKED, f"{message}{POLICY_NAME} is not in force", remedy)
    authors = [obj := await kube.resolve(owner)]
    if obj and OWNER_LABEL in labels(obj):
        # The worker wrote this import, and may create VMs anywhere.
        authors.append(plan := await _plan_of(kube, obj))
        if target not in dig(plan, "spec", "targetNamespaces", default=[]):
            message = f"the import's plan is gone, or does not list {target} in targetNamespaces"
            return Finding.error(_UNCHECKED, message, "list it there")
    for author in authors:
        if not author or author["metadata"]["creationTimestamp"] <= since:
            what = ObjectRef.of(author) if author else owner
            message = f"{what} is older than the policy that checks who may import into {target}"
            return Finding.error(_UNCHECKED, message, "delete it and create it again")
    return None


async def _checked_since(kube: Kube) -> str | None:
    with suppress(NotServed, Forbidden):
        policy = await kube.get(ADMISSION_POLICY, None, POLICY_NAME)
        binding = await kube.get(ADMISSION_POLICY_BINDING, None, POLICY_NAME)
        if policy and binding and "Deny" in binding["spec"]["validationActions"]:
            return str(max(one["metadata"]["creationTimestamp"] for one in (policy, binding)))
    return None


async def _plan_of(kube: Kube, obj: Object) -> Object | None:
    meta, uid = obj["metadata"], labels(obj)[OWNER_LABEL]
    for reference in meta.get("ownerReferences", []):
        plan = await kube.get(PLAN, meta["namespace"], reference["name"])
        if plan and plan["metadata"]["uid"] == uid:
            return plan
    return None
