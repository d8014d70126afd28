"""The activities that write to a run's own custom resource."""

import logging

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from wherry.contracts.base import CHANGE_FINALIZERS, WRITE_STATUS, FinalizerChange, StatusUpdate
from wherry.contracts.signals import AMEND_SPEC, AmendSpecInput
from wherry.errors import Permanent
from wherry.kube.finalizers import change_finalizers
from wherry.kube.specs import amend_spec
from wherry.kube.status import write_status

log = logging.getLogger(__name__)


@implements(WRITE_STATUS)
async def report(ctx: ActivityContext, update: StatusUpdate) -> None:
    if update.message:
        log.info("%s: %s", update.reason, update.message)
    try:
        await write_status(ctx.kube, update, ctx.lock_owner.workflow_id)
    except Permanent as error:
        # A refused status must not hold up a rollback.
        log.error("the status of %s was refused: %s", update.owner, error.message)


@implements(CHANGE_FINALIZERS)
async def finalizers(ctx: ActivityContext, change: FinalizerChange) -> bool:
    if change.owner is None:
        return True
    return await change_finalizers(ctx.kube, change.owner, add=change.add, remove=change.remove)


@implements(AMEND_SPEC)
async def amend(ctx: ActivityContext, amendment: AmendSpecInput) -> None:
    await amend_spec(ctx.kube, amendment.owner, amendment.patch)
