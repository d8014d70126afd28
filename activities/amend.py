"""Recording a signal in the spec of a run's custom resource, where it outlives the run."""

from activities.runtime import Attempt, implements
from wherry.contracts.signals import AMEND_SPEC, Amendment
from wherry.kube.specs import amend_spec


@implements(AMEND_SPEC)
async def amend(at: Attempt, amendment: Amendment) -> None:
    await amend_spec(at.kube, amendment.owner, amendment.patch)
