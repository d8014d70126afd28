"""What the worker and the starter share as processes: logs, signals and the first connection."""

import asyncio
import json
import logging
import signal
import sys
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.runtime import Runtime

from wherry.errors import Transient
from wherry.settings import Settings
from wherry.temporal.connection import connect_to_temporal

_EXTRAS = ("object", "workflowId")

logged_object: ContextVar[str] = ContextVar("logged_object", default="")
"""The custom resource that the current activity works for."""


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if activity.in_activity():
            info = activity.info()
            line |= {"workflowId": info.workflow_id or "", "step": info.activity_type}
        elif workflow.in_workflow():
            line["workflowId"] = workflow.info().workflow_id
        if logged_object.get():
            line["object"] = logged_object.get()
        line |= {name: str(getattr(record, name)) for name in _EXTRAS if hasattr(record, name)}
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, ensure_ascii=False)


def run_service(serve: Callable[[Settings], Coroutine[Any, Any, None]]) -> None:
    """Run `serve` until SIGTERM or SIGINT, which reach it as a cancel."""
    settings = Settings()
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines())
    logging.basicConfig(level=settings.log_level, handlers=[handler])
    # The SDK would log a traceback for each retry that an activity has already reported in a line.
    logging.getLogger("temporalio.activity").setLevel(logging.ERROR)
    # Its warning of a malformed header quotes the URL, which may be a credential.
    logging.getLogger("urllib3.connection").setLevel(logging.ERROR)

    async def main() -> None:
        task = asyncio.create_task(serve(settings))
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()
        logging.getLogger(__name__).info("stopped; open runs go on elsewhere, or after a restart")

    asyncio.run(main())


async def connect_with_retries(runtime: Runtime | None = None, attempts: int = 10) -> Client:
    """Temporal may be starting beside us. A wrong address should still end in an error."""
    for _ in range(attempts - 1):
        try:
            return await connect_to_temporal(runtime)
        except Transient:
            await asyncio.sleep(1)
    return await connect_to_temporal(runtime)
