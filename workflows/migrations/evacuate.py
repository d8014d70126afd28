"""The runbook of an evacuation: cordon a node, and move each of its VMs in a child run."""

import asyncio
from collections import deque
from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import (
    ApplicationError,
    ChildWorkflowError,
    FailureError,
    TerminatedError,
    WorkflowAlreadyStartedError,
)

from wherry.contracts import migrations as contracts
from wherry.contracts.base import Failure, Owned, shortened
from wherry.contracts.migrations import (
    AwaitRunInput,
    EarlierEvacuation,
    EvacuationLimits,
    EvacuationRequest,
    EvacuationResult,
    MigratableVm,
    MigrationRequest,
    MigrationResult,
    NodeInput,
)
from wherry.resources.migrations import (
    EvacuatedVm,
    EvacuatedVmState,
    LiveMigrationSpec,
    NodeEvacuationSpec,
)
from wherry.resources.objects import Object
from workflows.common import patches
from workflows.common.activity import run_activity
from workflows.common.failures import failure_of
from workflows.common.finite import FiniteWorkflow

_UNFINISHED = ("Waiting", "Moving")


@workflow.defn(name=contracts.EVACUATE_NODE.name)
class EvacuateNode(FiniteWorkflow[EvacuationRequest, EarlierEvacuation, EvacuationResult]):
    spec: NodeEvacuationSpec

    def __init__(self) -> None:
        super().__init__()
        self.vms: dict[str, EvacuatedVm] = {}
        self.movers: list[asyncio.Task[None]] = []
        self.stopping = False

    @workflow.run
    async def run(self, request: EvacuationRequest) -> EvacuationResult:
        self.spec = request.spec
        return await self.run_to_end(request)

    async def recover(self, request: EvacuationRequest) -> EarlierEvacuation:
        owned = Owned(owner=request.owner)
        earlier = await run_activity(contracts.RECOVER_EVACUATION, owned, "Look for a run")
        self.spec = self.spec.model_copy(update={"node_name": earlier.node or self.spec.node_name})
        self.vms = {vm.id: vm for vm in earlier.vms}
        return earlier

    async def perform(
        self, request: EvacuationRequest, earlier: EarlierEvacuation
    ) -> EvacuationResult:
        if earlier.finished:
            return EvacuationResult(outcome="AlreadyFinished", vms=list(self.vms.values()))
        await self._evacuate()
        vms = list(self.vms.values())
        return EvacuationResult(outcome="Incomplete" if _staying(vms) else "Evacuated", vms=vms)

    async def _evacuate(self) -> None:
        if self.spec.cancelled:
            raise asyncio.CancelledError
        node = self.spec.node_name
        await self.report("Cordoning", f"cordoning {node}", {"phase": "Running", "nodeName": node})
        await run_activity(contracts.CORDON_NODE, self._node_input(), f"Cordon {node}")
        # Until a listing finds nothing new: a VM may have been on its way here at the cordon.
        while True:
            listed = await run_activity(
                contracts.LIST_RESIDENTS, self._node_input(), "List its VMs"
            )
            guests = listed.guests
            self.vms = {_id(guest): _evacuated_vm(guest) for guest in guests} | self.vms
            if not (todo := [vm for vm in self.vms.values() if vm.state in _UNFINISHED]):
                break
            await self.report("Evacuating", f"{len(todo)} to move off {node}", self._summary())
            await self._move_all(todo)
        here = {_id(guest) for guest in guests}
        for vm in list(self.vms.values()):
            if vm.id not in here and vm.state != "Moved":
                self.vms[vm.id] = vm.model_copy(update={"state": "Gone"})
            elif vm.id in here and vm.state == "Moved":
                self.vms[vm.id] = _in_state(vm, "Failed", "Returned", f"it is on {node} again")

    async def _move_all(self, todo: list[EvacuatedVm]) -> None:
        queue = deque(sorted(todo, key=lambda vm: (vm.state != "Moving", vm.id)))

        async def mover() -> None:
            while queue and not self.stopping:
                await self._move(queue.popleft())

        width = min(self.spec.max_parallel, self.spec.max_parallel_per_node)
        self.movers = [asyncio.create_task(mover()) for _ in range(width)]
        await self._await_movers()

    async def _await_movers(self) -> None:
        await workflow.wait_condition(lambda: all(mover.done() for mover in self.movers))
        for mover in self.movers:
            mover.result()

    async def _move(self, vm: EvacuatedVm) -> None:
        # A terminated evacuation leaves its moves running.
        result = await self._await_earlier_run(vm) if vm.state == "Moving" else None
        try:
            if result is None and not self.stopping:
                await self._report_vm(_in_state(vm, "Moving"), f"moving {vm.id}")
            while result is None and not self.stopping:
                result = await self._run_child(vm)
        except ChildWorkflowError as error:
            state, cause = _state_after(error)
            await self._report_vm(_in_state(vm, state, cause.reason, cause.message), cause.message)
        else:
            if result:
                moved = EvacuatedVm(
                    id=vm.id, state="Moved", target_node_name=result.target_node or ""
                )
                await self._report_vm(moved, f"moved {vm.id} to {result.target_node}")
            else:
                self.vms[vm.id] = _in_state(vm, "Cancelled")

    async def _run_child(self, vm: EvacuatedVm) -> MigrationResult | None:
        backend, namespace, name = vm.id.split("/")
        retry_options = self.spec.model_dump(include={"timeout_seconds", "retries"})
        request = MigrationRequest(
            namespace=namespace,
            spec=LiveMigrationSpec.model_validate(
                retry_options | {"vmName": name, "backend": backend}
            ),
            evacuation=EvacuationLimits(
                node=self.spec.node_name,
                max_parallel=self.spec.max_parallel,
                max_parallel_per_node=self.spec.max_parallel_per_node,
            ),
        )
        try:
            child = await workflow.start_child_workflow(
                contracts.MIGRATE_VM.name,
                request,
                id=_child_id(vm),
                result_type=MigrationResult,
                static_summary=f"Move {namespace}/{name} off {self.spec.node_name}",
                # A move that is terminated with its parent could not release its VM.
                parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            )
        except WorkflowAlreadyStartedError:
            return await self._await_earlier_run(vm)
        if self.stopping:
            await _cancel(vm)
        try:
            result: MigrationResult = await child
        except ChildWorkflowError as error:
            # A new run has the same id, so it takes over whatever this one held.
            if isinstance(error.cause, TerminatedError) and patches.evacuation_resumes_migration():
                return None
            raise
        return result

    async def _await_earlier_run(self, vm: EvacuatedVm) -> MigrationResult | None:
        other = AwaitRunInput(workflow_id=_child_id(vm))
        return (
            await run_activity(contracts.AWAIT_RUN, other, f"Wait for the move of {vm.id}")
        ).result

    async def give_up(self, error: BaseException, earlier: EarlierEvacuation | None) -> None:
        if earlier and earlier.finished:
            return
        cause, self.stopping = failure_of(error), True
        for vm in self._having("Moving"):
            await _cancel(vm)
        await run_activity(
            contracts.RELEASE_NODE, self._node_input(uncordon=True), "Restore the cordon"
        )
        with suppress(ApplicationError):
            await self._await_movers()
        for vm in self._having("Moving"):
            await self._move(vm)
        for vm in self._having("Waiting"):
            self.vms[vm.id] = _in_state(vm, "Cancelled")
        phase = "Cancelled" if cause.reason == "Cancelled" else "Failed"
        fields = self._summary() | {"phase": phase}
        await self.report(cause.reason, cause.message, fields, state="Stalled")

    async def finish(self, result: EvacuationResult) -> None:
        node = self.spec.node_name
        if result.outcome == "Incomplete":
            names = ", ".join(f"{vm.id} ({vm.reason})" for vm in _staying(result.vms))
            fields = self._summary() | {"phase": "Incomplete"}
            await self.report("VMsRemain", f"still on {node}: {names}", fields, state="Stalled")
        elif result.outcome == "Evacuated":
            message, fields = f"{node} is cordoned and has no VMs", self._summary()
            await self.report("Evacuated", message, fields | {"phase": "Succeeded"}, state="Ready")
        await run_activity(contracts.RELEASE_NODE, self._node_input(), f"Leave {node} cordoned")

    def _having(self, state: EvacuatedVmState) -> list[EvacuatedVm]:
        return [vm for vm in self.vms.values() if vm.state == state]

    async def _report_vm(self, vm: EvacuatedVm, message: str) -> None:
        self.vms[vm.id] = vm
        fields = self._summary() | {"vms": [_row(vm)]}
        await self.report(vm.reason or vm.state, message, fields, warning=vm.state == "Failed")

    def _summary(self) -> Object:
        moved = sum(vm.state == "Moved" for vm in self.vms.values())
        vms = [_row(vm) for vm in self.vms.values()]
        return {"progress": f"{moved}/{len(vms)}", "vms": vms}

    def _node_input(self, *, uncordon: bool = False) -> NodeInput:
        return NodeInput(owner=self.owner, node=self.spec.node_name, uncordon=uncordon)

    def details(self) -> list[str]:
        rows = [
            f"| {vm.id} | {vm.state} | {vm.target_node_name or vm.message} |"
            for vm in self.vms.values()
        ]
        return ["| VM | State | |", "|---|---|---|", *rows]


def _staying(vms: list[EvacuatedVm]) -> list[EvacuatedVm]:
    return [vm for vm in vms if vm.state not in ("Moved", "Gone")]


def _id(guest: MigratableVm) -> str:
    return f"{guest.backend}/{guest.path}"


def _row(vm: EvacuatedVm) -> Object:
    """Rows are merged into status, where null removes a field."""
    return {name: value or None for name, value in vm.wire().items()}


def _child_id(vm: EvacuatedVm) -> str:
    short = shortened(whole := f"{workflow.info().workflow_id}/{vm.id}")
    return short if short == whole or patches.child_ids_are_shortened() else whole


async def _cancel(vm: EvacuatedVm) -> None:
    with suppress(FailureError):  # It has ended, or has not begun.
        await workflow.get_external_workflow_handle(_child_id(vm)).cancel()


def _in_state(
    vm: EvacuatedVm, state: EvacuatedVmState, reason: str = "", message: str = ""
) -> EvacuatedVm:
    return EvacuatedVm(id=vm.id, state=state, reason=reason, message=message)


def _evacuated_vm(guest: MigratableVm) -> EvacuatedVm:
    vm, blocker = EvacuatedVm(id=_id(guest)), guest.blocker
    if blocker and blocker.reason == "NotMigratable" and not guest.settling:
        return _in_state(vm, "Unmigratable", blocker.reason, blocker.message)
    return vm


def _state_after(error: ChildWorkflowError) -> tuple[EvacuatedVmState, Failure]:
    cause = failure_of(error.cause or error)
    states: dict[str, EvacuatedVmState] = {
        "NotMigratable": "Unmigratable",
        "Cancelled": "Cancelled",
    }
    return states.get(cause.reason, "Failed"), cause
