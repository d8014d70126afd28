"""What the commands act on: a custom resource, or a run that has none."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import datetime
from typing import Protocol

from wherry.contracts.signals import APPROVAL, CANCELLATION, rehearsal_patch
from wherry.contracts.updates import Transfer, Update
from wherry.errors import Permanent
from wherry.kube.client import Kube
from wherry.kube.errors import Conflict, Forbidden
from wherry.kube.specs import amend_spec, merge
from wherry.kube.watch import Listed, Selection, list_and_watch
from wherry.resources.conditions import find_condition
from wherry.resources.external import KUBEVIRT_VM
from wherry.resources.imports import DRY_RUN_REASON, IMPORT, has_moved
from wherry.resources.kind import ObjectRef
from wherry.resources.models import Model
from wherry.resources.objects import FINALIZER, Object, annotations, dig, finalizers, labels
from wherry.resources.plans import PLAN, PLAN_LABEL
from wherry.resources.registry import kind_of
from wherry.resources.warm import Rehearsal, WarmStatus
from wherry.temporal.links import ui_link


class Summary(Model):
    name: str
    namespace: str | None = None
    state: str
    """Reconciling, Ready or Stalled."""
    reason: str
    message: str = ""
    progress: str = ""
    started: datetime
    workflow_id: str | None = None
    url: str | None = None


class Job(Protocol):
    @property
    def name(self) -> str:
        """What the commands call it."""

    async def summary(self) -> Summary: ...

    async def document(self) -> object:
        """What -o json prints."""

    def updates(self) -> AsyncIterator[Update]: ...

    async def approve(self) -> None: ...

    async def cancel(self) -> None: ...

    async def retry(self) -> None: ...

    async def warm(self) -> WarmStatus | None:
        """None unless it is a warm import."""

    async def rehearse(self, rehearsal: Rehearsal) -> None: ...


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
        message = dig(obj, "status", "message", default="waiting for the starter and a worker")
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
        ready = find_condition(self.obj, "Ready")
        try:
            vm = await self._kube.get(KUBEVIRT_VM, self.obj["metadata"]["namespace"], name)
        except Forbidden:
            return None
        when = f" at {ready['lastTransitionTime']}" if ready else ""
        if vm is None and ready.get("reason") != DRY_RUN_REASON:
            message = f"{name} was imported{when}, but that VirtualMachine is gone"
            return Update(state="Stalled", reason="TargetDeleted", message=message)
        if ready.get("reason") == "Running" and not dig(vm, "status", "ready"):
            message = f"{name} was imported{when}, and is not running now"
            return Update(state="Ready", reason="NotRunning", message=message)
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
            yield await self.since() or self.update

    async def approve(self) -> None:
        # Only a failed cutover gives a plan's import an approval of its own.
        if not dig(self.obj, "spec", "gate", "requireApproval"):
            if self.plan:
                raise _mistake(f"{self.name} is part of a plan; approve plan/{self.plan}")
            raise _mistake(f"{self.name} needs no approval")
        if self.kind != PLAN:
            self._require_open()
        await self.amend(APPROVAL)

    async def cancel(self) -> None:
        self._require_open()
        await self.amend(CANCELLATION)

    async def retry(self) -> None:
        spec = self.obj["spec"]
        if self.plan:
            raise _mistake(f"{self.name} is part of a plan; retry plan/{self.plan}")
        if self.kind == PLAN:
            return await self.amend({"retries": spec.get("retries", 0) + 1, "cancelled": None})
        if dig(self.obj, "status", "warm", "failedCutovers") and not self._has_ended:
            raise _mistake(f"{self.name} has kept its copy; approve it to try the cutover again")
        if (state := self.update.state) != "Stalled":
            raise _mistake(f"{self.name} {'succeeded' if state == 'Ready' else 'is still running'}")
        # A finished object never runs again, so a new one takes its name. An approval was for
        # the attempt that failed.
        forget = {"cancelled": None, "gate": {"approved": None} if "gate" in spec else None}
        forget["rehearsal"] = None
        ref = ObjectRef.of(self.obj)
        metadata: Object = {"name": ref.name, "namespace": ref.namespace}
        metadata |= {"labels": labels(self.obj), "annotations": annotations(self.obj)}
        again = {"metadata": metadata, "spec": merge(merge({}, spec), forget)}
        # A refusal must come while the old object still exists.
        with suppress(Conflict):
            await self._kube.create(self.kind, again, dry_run=True)
        await self._kube.delete(self.kind, self.obj)
        while await self._kube.resolve(ref):
            await asyncio.sleep(0.2)
        self.obj = await self._kube.create(self.kind, again)
        return None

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
    def _has_ended(self) -> bool:
        obj = self.obj
        if FINALIZER in finalizers(obj):
            return self.kind == IMPORT and has_moved(obj)
        going = find_condition(obj, "Reconciling")
        stopped = going.get("status") == "False"
        if stopped and going.get("observedGeneration") == obj["metadata"]["generation"]:
            return True
        return self.kind.is_finished(obj)

    def _require_open(self) -> None:
        if self._has_ended:
            raise _mistake(f"{self.name} has already ended: {self.update.reason}")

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
