"""One reservation's request for a VM, which makes at most one however often it is repeated.

Nutanix does not say how it answers a request id that it has seen, nor for how long it keeps one.
So the task is put on record, and a refused repeat is not taken to mean that nothing was made.
"""

import asyncio
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress

from wherry.errors import Permanent, Transient, WherryError
from wherry.machines.marker import marked_owner
from wherry.machines.provider import Machine, MachineContext, edit_object
from wherry.machines.record import MachineRecordStore
from wherry.machines.reservation import swap_reservation
from wherry.resources.objects import Object, annotations, is_deleting
from wherry.util.threads import await_despite_cancel
from wherry.vendors.nutanix.api import vms
from wherry.vendors.nutanix.api.catalog import VMS_WITH_PROJECTS
from wherry.vendors.nutanix.api.session import NoSuchPath, Session, failure_of, odata

_TASK = "wherry.dev/create-task"
_SENT, _REFUSED = "sent", "refused"


async def search(session: Session, machine: Machine) -> Object | None:
    """The VM that bears the machine's marker, if it is listed yet."""
    for row in await session.all(vms.VMS, f"name eq {odata(machine.name)}"):
        marked = marked_owner(row.get("description")) == machine.key
        if marked and (found := await vms.get(session, row["extId"])):  # It may be gone again.
            return dict(found.data)
    return None


def _is_task(recorded: str | None) -> bool:
    return recorded not in (None, _SENT, _REFUSED)


class Creation:
    def __init__(self, context: MachineContext, session: Session, machine: Machine) -> None:
        self._context, self._session, self._machine = context, session, machine
        # Bound to the owner: a copied annotation must not lead to another Machine's VM.
        seed = f"{machine.key}/{machine.reservation}"
        self._request_id = str(uuid.uuid5(uuid.NAMESPACE_OID, seed))
        namespace = context.settings.system_namespace
        self._record = MachineRecordStore(context.kube, namespace, "nutanix", machine.key)

    async def complete(self, body: Callable[[], Awaitable[Object]]) -> str:
        """Returns the VM's id."""
        task_id = await self._recorded_task()
        if task := await self._outcome(task_id):
            return await self._vm_of(task, is_first=False)
        # Listing VMs is the scarcest call, and a first request has nothing to look for.
        is_first = self._is_unsent(task_id)
        if not is_first and (found := await search(self._session, self._machine)):
            return str(found["extId"])
        if _is_task(task_id) and (vm_id := await self._await_listing()):
            return vm_id
        request = await body()
        await self._record_task(_SENT)
        self._session.unsent.discard(self._machine.reservation or "")
        try:
            task_id = await await_despite_cancel(asyncio.create_task(self._submit(request)))
        except Permanent as refusal:
            if not is_first and (vm_id := await self._await_listing(f"; {refusal.message}")):
                return vm_id
            await self._record_task(_REFUSED)
            raise await self._given_up(refusal.message) from None
        if task := await self._outcome(task_id):
            return await self._vm_of(task, is_first=is_first)
        raise Transient("Busy", f"Prism Central does not show task {task_id}")

    async def trace(self) -> str | None:
        """The VM that an earlier request has made, if any. Sends none itself."""
        task_id = await self._recorded_task()
        if task := await self._outcome(task_id):
            return vms.created_by(task) or await self._await_listing()
        made_nothing = task_id == _REFUSED or self._is_unsent(task_id)
        return None if made_nothing else await self._await_listing()

    def _is_unsent(self, task_id: str | None) -> bool:
        # No record alone proves nothing: the first release kept none.
        return task_id is None and self._machine.reservation in self._session.unsent

    async def _submit(self, body: Object) -> str:
        path = VMS_WITH_PROJECTS if "project" in body else vms.VMS
        task_id = await self._session.submit("POST", path, body=body, request_id=self._request_id)
        # Without the record, the next attempt repeats the request. No reason to fail this one.
        with suppress(WherryError):
            await self._record_task(task_id)
        return task_id

    async def _outcome(self, task_id: str | None) -> Object | None:
        if task_id and _is_task(task_id):
            with suppress(NoSuchPath):  # Old tasks are purged.
                what = "the VM to be created"
                return await self._session.outcome(task_id, self._context.pause, what)
        return None

    async def _vm_of(self, task: Object, *, is_first: bool) -> str:
        vm_id, failure = vms.created_by(task), failure_of(task)
        if vm_id and not failure:
            return vm_id
        # The task of a repeat may have failed for being one.
        may_have_vm = not vm_id and not (failure and is_first)
        if may_have_vm and (listed := await self._await_listing()):
            return listed
        if not failure:
            raise Transient("Busy", f"task {task['extId']} does not name its VM yet")
        if vm_id:
            await vms.delete(self._session, vm_id, self._context.pause)
        raise await self._given_up(failure.message)

    async def _given_up(self, why: str) -> Permanent:
        # The same request id would only bring back the same answer.
        await swap_reservation(self._context.kube, self._machine, self._machine.reservation, None)
        return Permanent("CreateFailed", why)

    async def _await_listing(self, why: str = "") -> str | None:
        """A request whose answer was lost may still be at work, and lists lag."""
        end = time.monotonic() + self._context.options.nutanix_settle_seconds
        while not (found := await search(self._session, self._machine)) and time.monotonic() < end:
            await self._context.pause(f"any VM of an earlier request to be listed{why}")
        return str(found["extId"]) if found else None

    async def _recorded_task(self) -> str | None:
        obj = self._machine.obj
        text = annotations(obj).get(_TASK) if obj else (await self._record.read()).create_task
        request_id, _, task_id = (text or "").partition(" ")
        return task_id if request_id == self._request_id else None

    async def _record_task(self, task_id: str) -> None:
        text = f"{self._request_id} {task_id}"

        def edit(obj: Object) -> None:
            obj["metadata"]["annotations"] = annotations(obj) | {_TASK: text}

        if not self._machine.obj:
            return await self._record.write(create_task=text)
        obj = await edit_object(self._context.kube, self._machine, edit)
        if task_id == _SENT and (obj is None or is_deleting(obj)):
            raise Permanent("Gone", f"{self._machine.owner} is being deleted")
        return None
