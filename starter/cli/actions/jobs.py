"""Custom resources, as jobs."""

from collections.abc import AsyncIterator

from starter.cli.actions.again import replace_with_new
from starter.cli.actions.job import Summary, require_no_wave
from wherry.contracts.base import workflow_id as id_of_run
from wherry.contracts.signals import APPROVAL, CANCELLATION, RELEASE, ROLLBACK, rehearsal_patch
from wherry.contracts.updates import Transfer, Update
from wherry.errors import Permanent
from wherry.kube.client import Kube
from wherry.kube.errors import Forbidden
from wherry.kube.specs import amend_spec, merge
from wherry.kube.watch import Listed, Selection, list_and_watch
from wherry.plans import requests
from wherry.resources.conditions import find_condition, holds_now
from wherry.resources.external import KUBEVIRT_VM
from wherry.resources.imports import (
    DRY_RUN_REASON,
    IMPORT,
    NOT_RUNNING_REASON,
    ROLLING_BACK_REASON,
    has_moved,
    has_succeeded,
    rollback_failure,
    wants_rollback,
)
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import FINALIZER, Object, dig, finalizers, labels
from wherry.resources.plans import PLAN, PLAN_LABEL
from wherry.resources.registry import kind_of
from wherry.resources.rollback import ROLLED_BACK, is_rolling_back
from wherry.resources.warm import Rehearsal, WarmStatus
from wherry.temporal.links import ui_link

_UNHEARD = "waiting for the starter and a worker"


class ObjectJob:
    """Needs Kubernetes alone, so that its users need no access to Temporal."""

    def __init__(self, kube: Kube, obj: Object) -> None:
        self._kube, self.obj = kube, obj
        self.kind = kind_of(ObjectRef.of(obj))

    @property
    def name(self) -> str:
        return f"{self.kind.cli_name}/{self.obj['metadata']['name']}"

    @property
    def plan(self) -> str | None:
        """The plan that this import belongs to."""
        owners = self.obj["metadata"].get("ownerReferences") or []
        return owners[0]["name"] if owners and PLAN_LABEL in labels(self.obj) else None

    @property
    def update(self) -> Update:
        obj, ready = self.obj, find_condition(self.obj, "Ready")
        message = dig(obj, "status", "message", default=_UNHEARD)
        if self._is_going_back:
            told = is_rolling_back(obj)
            return Update(reason=ROLLING_BACK_REASON, message=message if told else _UNHEARD)
        if not self._has_ended:
            transfers = self._transfers()
            # The bars say the same.
            if transfers and message.startswith("disk ") and "% " in message:
                message = ready.get("message", "")
            reason = ready.get("reason", "Pending")
            return Update(reason=reason, message=message, transfers=transfers)
        passed = ready.get("status") == "True" or (
            dig(obj, "status", "importStatus") == "virtualMachineRunning"
        )
        return Update(
            state="Ready" if passed else "Stalled",
            reason=ready.get("reason", "Ended"),
            message=dig(obj, "status", "message", default=""),
            transfers=self._transfers(),
        )

    async def summary(self) -> Summary:
        update, workflow_id = self.update, dig(self.obj, "status", "workflowId")
        if find_condition(self.obj, ROLLED_BACK):
            workflow_id = id_of_run("rollback", self.obj)
        return Summary(
            name=self.name,
            namespace=self.obj["metadata"].get("namespace"),
            state=update.state,
            reason=update.reason,
            message=update.message,
            progress=dig(self.obj, "status", "progress", default=""),
            started=self.obj["metadata"]["creationTimestamp"],
            workflow_id=workflow_id,
            url=workflow_id and ui_link(workflow_id),
        )

    async def since(self) -> Update | None:
        """What has become of an imported VM, if it is no longer as the import left it."""
        name = dig(self.obj, "status", "importedVirtualMachineName")
        if not (self.kind == IMPORT and self.update.state == "Ready" and name):
            return None
        ready, status = find_condition(self.obj, "Ready"), self.obj["status"]
        namespace = status.get("targetNamespace") or self.obj["metadata"]["namespace"]
        try:
            vm = await self._kube.get(KUBEVIRT_VM, namespace, name)
        except Forbidden:
            return None
        time = status.get("completionTime") or ready.get("lastTransitionTime")
        when = f" at {time}" if time else ""
        if vm is None and ready.get("reason") != DRY_RUN_REASON:
            message = f"{name} was imported{when}, but that VirtualMachine is gone"
            return Update(state="Stalled", reason="TargetDeleted", message=message)
        if ready.get("reason") == "Running" and not dig(vm, "status", "ready"):
            message = f"{name} was imported{when}, and is not running now"
            return Update(state="Ready", reason=NOT_RUNNING_REASON, message=message)
        return None

    async def document(self) -> object:
        return merge(merge({}, self.obj), {"metadata": {"managedFields": None}})

    async def updates(self) -> AsyncIterator[Update]:
        ref = ObjectRef.of(self.obj)
        only = Selection(self.kind, ref.namespace, fields=f"metadata.name={ref.name}")
        async for event in list_and_watch(self._kube, only):
            seen = event.objects if isinstance(event, Listed) else [event.obj] * (not event.deleted)
            if not seen or ObjectRef.of(seen[0]) != ref:
                yield Update(state="Stalled", reason="Deleted", message=f"{self.name} was deleted")
                return
            self.obj = seen[0]
            # Between its last words and the end of its run, it would say those words twice.
            is_closing = any(holds_now(self.obj, state) for state in ("Ready", "Stalled"))
            if self._has_ended or not (self.kind == PLAN and is_closing):
                yield await self.since() or self.update

    async def approve(self, wave: str | None = None) -> None:
        if self.kind == PLAN:
            self.obj = await requests.approve(self._kube, self.obj, self._wave(wave))
            return
        require_no_wave(self.name, wave)
        # Only a failed cutover gives a plan's import an approval of its own.
        if not dig(self.obj, "spec", "gate", "requireApproval"):
            self._require_no_plan("approve")
            raise _mistake(f"{self.name} needs no approval")
        self._require_open()
        await self.amend(APPROVAL)

    async def release(self, wave: str | None = None) -> None:
        if self.kind == PLAN:
            self.obj = await requests.release(self._kube, self.obj, self._wave(wave))
            return
        require_no_wave(self.name, wave)
        self._require_no_plan("release")
        self._require_open()
        if not self.obj["spec"].get("hold"):
            raise _mistake(f"{self.name} has no hold")
        await self.amend(RELEASE)

    def _wave(self, typed: str | None) -> str | None:
        return typed and requests.wave_meant(self.obj, typed)

    async def require_way_back(self, wave: str | None) -> None:
        if self.kind == PLAN:
            if wave := self._wave(wave):
                await requests.require_way_back(self._kube, self.obj, wave)
            return
        require_no_wave(self.name, wave)
        if self.kind != IMPORT:
            raise _mistake(f"{self.name} is not an import or a plan")
        if self._has_ended and not has_succeeded(self.obj):
            raise _mistake(f"{self.name} has moved no VM: {self.update.reason}")

    async def roll_back(self, wave: str | None = None) -> "ObjectJob":
        await self.require_way_back(wave)
        if self.kind == PLAN:
            self.obj = await requests.roll_back(self._kube, self.obj, self._wave(wave))
            return self
        if rollback_failure(self.obj):
            # It takes a new generation to try again.
            await self.amend({"rollback": None})
        await self.amend(ROLLBACK)
        if not self.obj["spec"].get("rollback"):
            raise _mistake("the cluster's CRDs know no rollback; apply those of `wherry crds`")
        return self

    async def cancel(self) -> None:
        if self._is_going_back:
            raise _mistake(f"{self.name} is being rolled back, and that cannot be cancelled")
        self._require_open("; `wherry rollback` takes it back" * self._has_moved)
        await self.amend(CANCELLATION)

    async def retry(self) -> None:
        self._require_no_plan("retry")
        if self.kind == PLAN:
            self.obj = await requests.retry(self._kube, self.obj)
            return
        if dig(self.obj, "status", "warm", "failedCutovers") and not self._has_ended:
            raise _mistake(f"{self.name} has kept its copy; approve it to try the cutover again")
        if (state := self.update.state) != "Stalled":
            raise _mistake(f"{self.name} {'succeeded' if state == 'Ready' else 'is still running'}")
        self.obj = await replace_with_new(self._kube, self.obj)

    async def warm(self) -> WarmStatus | None:
        if dig(self.obj, "spec", "warm") is None:
            return None
        return WarmStatus.model_validate(dig(self.obj, "status", "warm", default={}))

    async def rehearse(self, rehearsal: Rehearsal) -> None:
        self._require_open()
        await self.amend(rehearsal_patch(rehearsal))

    async def amend(self, patch: Object) -> None:
        if (obj := await amend_spec(self._kube, ObjectRef.of(self.obj), patch)) is None:
            raise _mistake(f"{self.name} was deleted")
        self.obj = obj

    @property
    def _has_moved(self) -> bool:
        return self.kind in (IMPORT, PLAN) and has_moved(self.obj)

    @property
    def _is_going_back(self) -> bool:
        return self.kind == IMPORT and (wants_rollback(self.obj) or is_rolling_back(self.obj))

    @property
    def _has_ended(self) -> bool:
        obj = self.obj
        if FINALIZER in finalizers(obj):
            return self.kind == IMPORT and has_moved(obj)
        going = find_condition(obj, "Reconciling")
        stopped = going.get("status") == "False"
        if stopped and going.get("observedGeneration") == obj["metadata"]["generation"]:
            return True
        return self.kind.is_finished(obj)

    def _require_open(self, hint: str = "") -> None:
        if self._has_ended:
            raise _mistake(f"{self.name} has already ended: {self.update.reason}{hint}")

    def _require_no_plan(self, verb: str) -> None:
        if self.plan:
            raise _mistake(f"{self.name} is part of a plan; {verb} plan/{self.plan}")

    def _transfers(self) -> list[Transfer]:
        status = self.obj.get("status") or {}
        done, _, total = status.get("progress", "").partition("/")
        if total and int(total):
            return [Transfer(item="moved", done=int(done), total=int(total), unit="VMs")]
        return [
            Transfer(
                item=f"disk {index} {leg}",
                done=disk["diskSize"] * disk[f"{leg}Percent"] // 100,
                total=disk["diskSize"],
            )
            for leg in ("exported", "delivered")
            for index, disk in enumerate(status.get("diskImportStatus") or [])
            if disk.get("diskSize") and f"{leg}Percent" in disk
        ]


def _mistake(message: str) -> Permanent:
    return Permanent("NotPossible", message)
