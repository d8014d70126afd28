"""What a plan's activities share."""

from contextlib import AbstractContextManager

from activities.common.context import ActivityContext
from wherry.plans.follower import PlanFollower, PlanFollowers
from wherry.resources.kind import ObjectRef


def following(ctx: ActivityContext, plan: ObjectRef) -> AbstractContextManager[PlanFollower]:
    return ctx.env.shared(lambda: PlanFollowers(ctx.kube), key=PlanFollowers).lend(plan)
