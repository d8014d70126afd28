"""`timeouts.sourceOffSeconds`: the limit on how long the VM may run nowhere."""

import asyncio
from collections.abc import Coroutine
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypeVar

from wherry.contracts.imports import OFF_TOO_LONG, ResolvedImport
from workflows.common.cancellation import wait_until_deadline
from workflows.common.failures import failure

T = TypeVar("T")


@dataclass(frozen=True)
class DowntimeLimit:
    resolved: ResolvedImport
    off_since: datetime | None
    """None unless this import keeps a VM off that used to run."""

    async def enforce(self, work: Coroutine[Any, Any, T]) -> T:
        """Stops `work` at the limit, and then fails."""
        seconds, name = self.resolved.spec.timeouts.source_off_seconds, self.resolved.vm.name
        if not (seconds and self.off_since):
            return await work
        task = asyncio.create_task(work)
        if not await wait_until_deadline(self.off_since + timedelta(seconds=seconds), task):
            message = f"{name} has been off for {seconds} s, which is timeouts.sourceOffSeconds"
            raise failure(OFF_TOO_LONG, message)
        return task.result()
