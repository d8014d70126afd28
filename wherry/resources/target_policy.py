"""The admission policy that lets people name only target namespaces where they may create VMs.

The worker acts with its own rights and never learns who wrote an object. The API server does.
"""

from typing import Any

from wherry.resources.objects import OWNER_LABEL

POLICY_NAME = "wherry-target-namespaces"

# CEL's budget allows two questions to the authorizer in an expression, and 28 in a policy. A plan
# lists at most 20 namespaces, and an edit is also checked for those that it drops.
_MOST_CHECKED = 26


def _named_by(obj: str) -> str:
    one = f"(has({obj}.spec.targetNamespace) ? [{obj}.spec.targetNamespace] : [])"
    return f"{one} + (has({obj}.spec.targetNamespaces) ? {obj}.spec.targetNamespaces : [])"


def _may_create_vms(index: int) -> dict[str, str]:
    namespace = f"variables.foreign[{index}]"
    vms = "authorizer.group('kubevirt.io').resource('virtualmachines')"
    return {
        "expression": f"size(variables.foreign) <= {index}"
        f" || {vms}.namespace({namespace}).check('create').allowed()",
        "messageExpression": "'you may not create VirtualMachines in the target namespace '"
        f" + string({namespace})",
        "reason": "Forbidden",
    }


def target_policy(labels: dict[str, str]) -> list[dict[str, Any]]:
    """The policy and its binding."""
    kinds = {"migration.harvesterhci.io": "virtualmachineimports", "wherry.dev": "importplans"}
    rules = [
        {
            "apiGroups": [group],
            "apiVersions": ["*"],
            "operations": ["CREATE", "UPDATE"],
            "resources": [plural],
        }
        for group, plural in kinds.items()
    ]
    # By this label the worker knows that a plan's author answers for an import.
    plan = f"metadata.?labels[?'{OWNER_LABEL}'].orValue('')"
    changed = (
        f"oldObject == null || object.spec != oldObject.spec || object.{plan} != oldObject.{plan}"
    )
    variables = {
        "named": _named_by("object"),
        # An import that has begun goes on in its old namespace, where an edit can still act.
        "former": f"oldObject == null ? [] : {_named_by('oldObject')}",
        "foreign": "(variables.named + variables.former.filter(one, !(one in variables.named)))"
        ".filter(one, one != request.namespace)",
    }
    few_enough = {
        "expression": f"size(variables.foreign) <= {_MOST_CHECKED}",
        "message": "there are too many target namespaces to check; change fewer at a time",
    }
    names_any = " || ".join(
        f"({obj} != null && has({obj}.spec) && has({obj}.spec.{field}))"
        for obj in ("object", "oldObject")
        for field in ("targetNamespace", "targetNamespaces")
    )
    policy = {
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": rules},
        "matchConditions": [
            {"name": "has-a-target", "expression": names_any},
            {"name": "changed", "expression": changed},
        ],
        "variables": [{"name": name, "expression": text} for name, text in variables.items()],
        "validations": [few_enough, *map(_may_create_vms, range(_MOST_CHECKED))],
    }
    binding = {"policyName": POLICY_NAME, "validationActions": ["Deny"]}
    return [
        {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": f"ValidatingAdmission{kind}",
            "metadata": {"name": POLICY_NAME, "labels": dict(labels)},
            "spec": spec,
        }
        for kind, spec in (("Policy", policy), ("PolicyBinding", binding))
    ]
