"""Creating, finding and deleting Temporal Schedules. Each call is safe to repeat."""

import dataclasses

from temporalio.client import Client, Schedule, ScheduleAlreadyRunningError, ScheduleUpdate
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


async def has_schedule(client: Client, id: str) -> bool:
    try:
        await client.get_schedule_handle(id).describe()
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return False
    return True


async def delete_schedule(client: Client, id: str) -> None:
    try:
        await client.get_schedule_handle(id).delete()
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
