"""Creating, finding and deleting Temporal Schedules. Each call is safe to repeat."""

import dataclasses

from temporalio.client import (
    Client,
    Schedule,
    ScheduleAlreadyRunningError,
    ScheduleDescription,
    ScheduleUpdate,
)
from temporalio.service import RPCError, RPCStatusCode


async def put_schedule(client: Client, id: str, schedule: Schedule) -> None:
    """Create the Schedule, or bring it up to date. One that an operator paused stays paused."""
    try:
        await client.create_schedule(id, schedule)
    except ScheduleAlreadyRunningError:
        await client.get_schedule_handle(id).update(
            lambda old: ScheduleUpdate(
                dataclasses.replace(schedule, state=old.description.schedule.state)
            )
        )


async def _describe(client: Client, id: str) -> ScheduleDescription | None:
    try:
        return await client.get_schedule_handle(id).describe()
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return None


async def has_schedule(client: Client, id: str) -> bool:
    return await _describe(client, id) is not None


async def interval_for(client: Client, id: str, workflow_id: str) -> float | None:
    """The seconds between the Schedule's ticks, while it is not paused and that run is its own."""
    found = await _describe(client, id)
    if not found or found.schedule.state.paused:
        return None
    is_own = any(
        run.workflow_id == workflow_id for run in found.raw_description.info.running_workflows
    )
    intervals = found.schedule.spec.intervals
    return intervals[0].every.total_seconds() if is_own and intervals else None


async def delete_schedule(client: Client, id: str) -> None:
    try:
        await client.get_schedule_handle(id).delete()
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
