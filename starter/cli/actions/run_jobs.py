"""Runs that a program started, as jobs."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from starter.cli.actions.job import Summary, require_no_wave
from wherry.client import Rehearsal, Run, RunInfo, Update, WarmStatus, Wherry
from wherry.contracts.imports import IMPORT_VM
from wherry.contracts.migrations import MIGRATE_VM
from wherry.contracts.plans import RUN_PLAN
from wherry.contracts.rollback import ROLL_BACK_IMPORT
from wherry.errors import Permanent, WherryError
from wherry.resources.models import Model
from wherry.resources.objects import dig
from wherry.temporal.links import ui_link

_STATES = {"Running": "Reconciling", "Completed": "Ready"}
_SUCCESS = {IMPORT_VM.name: "Moved", MIGRATE_VM.name: "Moved", ROLL_BACK_IMPORT.name: "Rolled back"}
_NAMES = (
    ("spec", "virtualMachineName"),
    ("spec", "vmName"),
    ("spec", "nodeName"),
    ("machine", "name"),
    ("finished", "virtualMachineName"),
    ("name",),
)


async def summary_of(wherry: Wherry, info: RunInfo) -> Summary:
    """Only a run's request tells what it is about, if it was started by hand, or is a dry run."""
    request = None
    if not info.name or (info.workflow, info.status) == (IMPORT_VM.name, "Completed"):
        with suppress(WherryError):
            request = await (await wherry.attach(info.id)).request()
    names = (dig(request, *path) for path in _NAMES)
    subject = " ".join(map(str, filter(None, [info.workflow, next(filter(None, names), None)])))
    return Summary(
        name=info.id,
        namespace=info.namespace,
        state=_STATES.get(info.status, "Stalled"),
        reason=info.status,
        started=info.started,
        workflow_id=info.id,
        url=ui_link(info.id),
        subject=None if info.name else subject,
        success="Checked"
        if dig(request, "spec", "dryRun")
        else _SUCCESS.get(info.workflow, "Done"),
    )


class RunJob:
    def __init__(self, wherry: Wherry, run: Run[Any]) -> None:
        self._wherry, self._run, self.name = wherry, run, run.id

    async def summary(self) -> Summary:
        now = await self._run.status()
        news = {"state": now.state, "reason": now.reason, "url": self._run.url}
        news["message"] = "; ".join(filter(None, [now.message, *now.doing]))
        return (await summary_of(self._wherry, await self._run.describe())).model_copy(update=news)

    async def document(self) -> object:
        summary = await self.summary()
        result = await self._run.result() if summary.state == "Ready" else None
        return summary.wire() | ({"result": result.wire()} if isinstance(result, Model) else {})

    def updates(self) -> AsyncIterator[Update]:
        return self._run.progress()

    async def release(self, wave: str | None = None) -> None:
        require_no_wave(self.name, wave)
        is_import = (await self._run.describe()).workflow == IMPORT_VM.name
        if not (is_import and dig(await self._run.request(), "spec", "hold")):
            raise Permanent("NotPossible", f"{self.name} has no hold")
        await self._run.release()

    async def require_way_back(self, wave: str | None) -> None:
        require_no_wave(self.name, wave)
        run = await self._run.describe()
        if (run.workflow, run.status) != (IMPORT_VM.name, "Completed"):
            raise Permanent("NotPossible", f"{self.name} is not an import that has succeeded")

    async def roll_back(self, wave: str | None = None) -> "RunJob":
        return RunJob(self._wherry, await self._wherry.roll_back(self.name))

    async def approve(self, wave: str | None = None) -> None:
        require_no_wave(self.name, wave)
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
        status = (await self._run.describe()).status
        if status in _STATES and not await self._wherry.is_rolled_back(self.name):
            raise Permanent("NotPossible", f"{self.name} is {status.lower()}")
        self._run = await self._wherry.retry(self.name)
        self.name = self._run.id
