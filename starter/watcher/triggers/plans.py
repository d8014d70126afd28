"""Import plans."""

from starter.watcher.trigger import Trigger
from wherry.contracts.plans import RUN_PLAN, PlanRequest
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import FINALIZER, Object, dig, finalizers, is_deleting
from wherry.resources.plans import PLAN


def _needs_run(obj: Object) -> bool:
    """A plan that has ended runs again when it is edited, and finds what is left to do."""
    edited = dig(obj, "status", "observedGeneration") != obj["metadata"]["generation"]
    return FINALIZER in finalizers(obj) or (edited and not is_deleting(obj))


PLANS = Trigger(
    PLAN,
    "plan",
    RUN_PLAN,
    request=lambda obj: PlanRequest(owner=ObjectRef.of(obj)),
    summary=lambda obj: f"Import the VMs of plan {obj['metadata']['name']}",
    needs_run=_needs_run,
)
