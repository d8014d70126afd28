"""Runs that a program started, as jobs."""

from collections.abc import AsyncIterator
from typing import Any

from starter.cli.actions.jobs import Summary
from wherry.client import Rehearsal, Run, RunInfo, Update, WarmStatus, Wherry
from wherry.contracts.imports import IMPORT_VM
from wherry.contracts.plans import RUN_PLAN
from wherry.errors import Permanent
from wherry.resources.models import Model
from wherry.resources.objects import dig
from wherry.temporal.links import ui_link

_STATES = {"Running": "Reconciling", "Completed": "Ready"}


def summary_of(info: RunInfo) -> Summary:
    return Summary(
        name=info.id,
        namespace=info.namespace,
        state=_STATES.get(info.status, "Stalled"),
        reason=info.status,
        started=info.started,
        workflow_id=info.id,
        url=ui_link(info.id),
    )


class RunJob:
    def __init__(self, wherry: Wherry, run: Run[Any]) -> None:
        self._wherry, self._run, self.name = wherry, run, run.id

    async def summary(self) -> Summary:
        now = await self._run.status()
        news = {"state": now.state, "reason": now.reason, "url": self._run.url}
        news["message"] = "; ".join(filter(None, [now.message, *now.doing]))
        return summary_of(await self._run.describe()).model_copy(update=news)

    async def document(self) -> object:
        summary = await self.summary()
        result = await self._run.result() if summary.state == "Ready" else None
        return summary.wire() | ({"result": result.wire()} if isinstance(result, Model) else {})

    def updates(self) -> AsyncIterator[Update]:
        return self._run.progress()

    async def approve(self) -> None:
        if (await self._run.describe()).workflow not in (IMPORT_VM.name, RUN_PLAN.name):
            raise Permanent("NotPossible", f"{self.name} needs no approval")
        await self._run.approve()

    async def cancel(self) -> None:
        if (status := (await self._run.describe()).status) != "Running":
            raise Permanent("NotPossible", f"{self.name} has already ended: {status}")
        await self._run.cancel()

    async def warm(self) -> WarmStatus | None:
        return await self._run.warm()

    async def rehearse(self, rehearsal: Rehearsal) -> None:
        await self._run.rehearse(rehearsal)

    async def retry(self) -> None:
        if owner := dig(await self._run.request(), "owner"):
            message = f"{self.name} belongs to {owner['kind']} {owner['name']}; retry that by name"
            raise Permanent("NotPossible", message)
        if (status := (await self._run.describe()).status) in _STATES:
            raise Permanent("NotPossible", f"{self.name} is {status.lower()}")
        await self._wherry.retry(self.name)
