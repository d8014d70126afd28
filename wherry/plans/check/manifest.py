"""A plan's manifest as a user gives it, and the harmless copy that is checked in its place."""

import json
from datetime import date
from typing import Any

import yaml

from wherry.errors import Permanent
from wherry.resources.models import parse
from wherry.resources.objects import Object, dig
from wherry.resources.plans import PLAN, PlanSpec
from wherry.util.names import dns_label, suffixed

CHECK_LABEL = "wherry.dev/check-of"
LARGEST_MANIFEST = 32 << 20
_STEERING = ("paused", "cancelled", "retries", "approvals", "rollback", "waveControls")
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def read_manifest(data: bytes) -> Object:
    """The one ImportPlan among the documents, which may also be the items of a List."""
    if len(data) > LARGEST_MANIFEST:
        raise _bad("it is too large to be a plan")
    documents = [
        item
        for document in _documents(data)
        for item in (document["items"] if _is_list(document) else [document])
        if item is not None
    ]
    plans = [document for document in documents if dig(document, "kind") == PLAN.kind]
    if len(plans) > 1:
        raise _bad(f"it has {len(plans)} ImportPlans; check one at a time")
    if not plans:
        kinds = sorted({str(kind) for one in documents if (kind := dig(one, "kind"))})
        hint = f", only {', '.join(kinds)}" if kinds else "; `wherry plan from-csv` makes one"
        raise _bad(f"it has no ImportPlan{hint}")
    plan: Object = plans[0]
    if plan.get("apiVersion") != PLAN.api_version:
        raise _bad(f"an ImportPlan's apiVersion must be {PLAN.api_version}")
    if not (isinstance(name := dig(plan, "metadata", "name"), str) and name):
        raise _bad("the plan has no metadata.name")
    if not isinstance(dig(plan, "metadata", "namespace", default=""), str):
        raise _bad("metadata.namespace must be text")
    parse(PlanSpec, plan.get("spec"), "spec")
    return plan | {"spec": json.loads(json.dumps(plan["spec"], default=_as_text))}


def copy_to_check(plan: Object, namespace: str, token: str) -> Object:
    """A dry run. Should anyone clear that flag, it still waits for an approval."""
    name = dns_label(plan["metadata"]["name"])
    spec = {field: value for field, value in plan["spec"].items() if field not in _STEERING}
    return {
        "metadata": {
            "namespace": namespace,
            "name": suffixed(name, f"check-{token}"),
            "labels": {CHECK_LABEL: name},
        },
        "spec": spec | {"dryRun": True, "gate": {"requireApproval": True}},
    }


def _documents(data: bytes) -> list[Any]:
    try:
        return list(yaml.load_all(data, _Loader))
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise _bad(f"it is not YAML: {line}{error.problem}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise _bad(f"it is not YAML: {str(error).splitlines()[0]}") from None
    except (AttributeError, KeyError):  # PyYAML's answers to `!!timestamp x` and `!!bool x`.
        raise _bad("it is not YAML: a value does not fit its tag") from None


def _is_list(document: object) -> bool:
    return dig(document, "kind") == "List" and isinstance(dig(document, "items"), list)


def _as_text(value: object) -> str:
    """YAML makes a time of what Kubernetes wants as text."""
    if isinstance(value, date):
        return value.isoformat()
    raise _bad(f"the spec has a value of the type {type(value).__name__}, which JSON cannot hold")


def _bad(message: str) -> Permanent:
    return Permanent("BadManifest", message)
