"""Start and follow wherry's workflows from a program, with no custom resource.

It needs Temporal alone: the workers reach Kubernetes and the hypervisors.
"""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self, TypeVar, overload

from temporalio.client import Client
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from wherry import contracts
from wherry.client.rollback import finished_import, past_rollbacks, rollback_id, was_rolled_back
from wherry.client.run import Run, RunFailed, RunInfo, translated
from wherry.contracts.base import In, Owned, WorkflowDef
from wherry.contracts.imports import IMPORT_VM, ImportResult, ResolvedDisk, ResolvedImport
from wherry.contracts.machines import CREATE_MACHINE, DELETE_MACHINE, MachineDefinition, Vm
from wherry.contracts.migrations import EVACUATE_NODE, MIGRATE_VM, EvacuationResult, MigrationResult
from wherry.contracts.proxmox import SNAPSHOT_MACHINE, Snapshot
from wherry.contracts.rollback import ROLL_BACK_IMPORT, RollbackRequest, RollbackResult
from wherry.contracts.sources import SourceAddress, SourceDisk, SourceNic, SourceVm
from wherry.contracts.updates import Transfer, Update
from wherry.contracts.vino import DEPLOY_VINO, REMOVE_VINO, VinoResult
from wherry.errors import Permanent, WherryError
from wherry.resources.findings import Finding
from wherry.resources.gates import Gate
from wherry.resources.guest import BeforeShutdown, ConversionStatus, ConvertGuest, GuestCheck
from wherry.resources.imports import (
    ImportSpec,
    NetworkMapping,
    Overrides,
    SourceRef,
    Timeouts,
    VolumeOptions,
)
from wherry.resources.migrations import EvacuatedVm, LiveMigrationSpec, NodeEvacuationSpec
from wherry.resources.models import Model, parse
from wherry.resources.openshift import NutanixConfig
from wherry.resources.proxmox import GuestSpec
from wherry.resources.proxmox_containers import ContainerSpec
from wherry.resources.proxmox_images import TemplateSpec
from wherry.resources.rollback import Origin, OriginDisk
from wherry.resources.vino import (
    BmcCredentials,
    Configuration,
    DaemonSetOptions,
    NamespacedName,
    NodeSelector,
    VinoSpec,
)
from wherry.resources.warm import Rehearsal, RehearsalStatus, Warm, WarmStatus
from wherry.temporal.connection import connect_to_temporal
from wherry.temporal.converter import DATA_CONVERTER
from wherry.temporal.start import StartOptions, start_workflow
from wherry.util.discovery import members
from wherry.util.names import digest

__all__ = [
    "BeforeShutdown",
    "BmcCredentials",
    "Configuration",
    "ConversionStatus",
    "ConvertGuest",
    "DaemonSetOptions",
    "EvacuatedVm",
    "EvacuationResult",
    "Finding",
    "Gate",
    "GuestCheck",
    "ImportResult",
    "ImportSpec",
    "LiveMigrationSpec",
    "MachineDefinition",
    "MigrationResult",
    "NamespacedName",
    "NetworkMapping",
    "NodeEvacuationSpec",
    "NodeSelector",
    "Origin",
    "OriginDisk",
    "Overrides",
    "Rehearsal",
    "RehearsalStatus",
    "ResolvedDisk",
    "ResolvedImport",
    "RollbackResult",
    "Run",
    "RunFailed",
    "RunInfo",
    "Snapshot",
    "SourceAddress",
    "SourceDisk",
    "SourceNic",
    "SourceRef",
    "SourceVm",
    "Timeouts",
    "Transfer",
    "Update",
    "VinoResult",
    "VinoSpec",
    "Vm",
    "VolumeOptions",
    "Warm",
    "WarmStatus",
    "Wherry",
    "WherryError",
]

T = TypeVar("T")
Fields = Mapping[str, Any]
"""A spec as it is written in a manifest."""

WORKFLOWS: dict[str, WorkflowDef[Any, Any]] = {
    workflow.name: workflow
    for workflow in members(
        contracts, lambda value: isinstance(value, WorkflowDef) and value.is_job
    )
}

_MACHINE_SPECS: dict[str, type[Model]] = {
    "proxmox": GuestSpec,
    "proxmox-container": ContainerSpec,
    "proxmox-template": TemplateSpec,
    "nutanix": NutanixConfig,
}

_Subject = tuple[str, str | None, str]


class Wherry:
    """Each method checks its request, starts a run, and returns at once.

    The same request gives the same run. A move that has ended is repeated only with `again`.
    """

    def __init__(self, client: Client, task_queue: str | None = None) -> None:
        """`client` may be the program's own. Its connection is shared, and it is not changed."""
        config = client.config()
        config["data_converter"] = DATA_CONVERTER
        self._client = Client(**config)
        self._task_queue = task_queue or os.environ.get("WHERRY_TASK_QUEUE") or "wherry"

    @classmethod
    async def connect(cls, task_queue: str | None = None) -> Self:
        """Connect as TEMPORAL_ADDRESS and Temporal's other standard settings say."""
        return cls(await connect_to_temporal(), task_queue)

    async def import_vm(
        self, spec: ImportSpec | Fields, *, namespace: str = "default", again: bool = False
    ) -> Run[ImportResult]:
        request = _request(IMPORT_VM, namespace=namespace, spec=spec)
        subject = "import", namespace, request.spec.virtual_machine_name
        id = await past_rollbacks(self._client, _id_of(request, subject), again)
        return await self._once(IMPORT_VM, request, subject, again or request.spec.dry_run, id)

    async def roll_back(self, id: str) -> Run[RollbackResult]:
        """Take the finished import with this id back. What its new VM wrote does not return."""
        finished = await finished_import(self._client, await self.attach(id, ImportResult))
        subject = "rollback", finished.namespace, finished.virtual_machine_name
        request, run = (
            RollbackRequest(finished=finished),
            Run(self._client, rollback_id(id), RollbackResult),
        )
        options = _start_options(ROLL_BACK_IMPORT, request, subject, run.id)
        if not await self._start(options, again=False) and not await self.is_rolled_back(id):
            await self._start(options, again=True)
        return run

    async def is_rolled_back(self, id: str) -> bool:
        """Whether `roll_back` has taken the import with this id back."""
        return await was_rolled_back(self._client, id)

    async def migrate(
        self, spec: LiveMigrationSpec | Fields, *, namespace: str = "default", again: bool = False
    ) -> Run[MigrationResult]:
        request = _request(MIGRATE_VM, namespace=namespace, spec=spec)
        subject = "migrate", namespace, request.spec.vm_name
        return await self._once(MIGRATE_VM, request, subject, again)

    async def evacuate(
        self, spec: NodeEvacuationSpec | Fields, *, again: bool = False
    ) -> Run[EvacuationResult]:
        request = _request(EVACUATE_NODE, spec=spec)
        subject = "evacuate", None, request.spec.node_name
        return await self._once(EVACUATE_NODE, request, subject, again)

    async def create_machine(self, machine: MachineDefinition | Fields) -> Run[Vm]:
        given = parse(MachineDefinition, machine, "machine")
        parse(_MACHINE_SPECS[given.provider], given.spec, "machine.spec")
        return await self._on_machine(CREATE_MACHINE, machine)

    async def delete_machine(self, machine: MachineDefinition | Fields) -> Run[None]:
        return await self._on_machine(DELETE_MACHINE, machine)

    async def snapshot_machine(
        self, machine: MachineDefinition | Fields, name: str
    ) -> Run[Snapshot]:
        return await self._on_machine(SNAPSHOT_MACHINE, machine, name=name)

    async def deploy_vino(
        self, name: str, spec: VinoSpec | Fields, *, namespace: str = "default"
    ) -> Run[VinoResult]:
        request = _request(DEPLOY_VINO, namespace=namespace, name=name, spec=spec)
        return await self._alone(DEPLOY_VINO, request, ("vino", namespace, name))

    async def remove_vino(self, name: str, *, namespace: str = "default") -> Run[VinoResult]:
        request = _request(REMOVE_VINO, namespace=namespace, name=name)
        return await self._alone(REMOVE_VINO, request, ("vino", namespace, name))

    @overload
    async def attach(self, id: str) -> Run[Any]: ...

    @overload
    async def attach(self, id: str, result_type: type[T]) -> Run[T]: ...

    async def attach(self, id: str, result_type: type[T] | None = None) -> Run[Any]:
        """Any run of wherry's, also one that belongs to a custom resource."""
        found = await Run(self._client, id, object).describe()
        workflow = WORKFLOWS.get(found.workflow)
        if workflow is None or result_type not in (None, workflow.result):
            raise Permanent("WrongWorkflow", f"{id} is a run of {found.workflow}")
        return Run(self._client, id, workflow.result)

    async def retry(self, id: str) -> Run[Any]:
        """Start a run that has ended again, with the same request."""
        run = await self.attach(id)
        found = await run.describe()
        workflow = WORKFLOWS[found.workflow]
        request = parse(workflow.input, await run.request(), id)
        subject = workflow.name, found.namespace, found.name or id
        id = await past_rollbacks(self._client, id, again=True)
        await self._start(StartOptions(workflow, request, id, f"Retry {id}", subject), again=True)
        return Run(self._client, id, workflow.result)

    async def list(
        self, *, namespace: str | None = None, running: bool = False, limit: int = 1000
    ) -> list[RunInfo]:
        """The latest run of each id, newest first. Temporal's index may lag by a moment."""
        status = "= 'Running'" if running else "!= 'ContinuedAsNew'"
        query = f"WorkflowType IN ({', '.join(map(repr, WORKFLOWS))}) AND ExecutionStatus {status}"
        latest: dict[str, RunInfo] = {}

        async def read() -> None:
            async for run in self._client.list_workflows(query):
                info = RunInfo.of(run)
                if namespace is None or info.namespace in (None, namespace):
                    latest.setdefault(info.id, info)
                if len(latest) >= limit:
                    return

        await translated(read())
        return sorted(latest.values(), key=lambda info: info.started, reverse=True)

    async def _on_machine(
        self, workflow: WorkflowDef[Any, T], given: MachineDefinition | Fields, **fields: object
    ) -> Run[T]:
        request = _request(workflow, machine=given, **fields)
        machine = request.machine
        subject = "machine", machine.namespace, machine.name
        id = f"machine/{machine.provider}/{machine.identity.removeprefix('/')}"
        return await self._alone(workflow, request, subject, id)

    async def _once(
        self,
        workflow: WorkflowDef[Any, T],
        request: Owned,
        subject: _Subject,
        again: bool,
        id: str | None = None,
    ) -> Run[T]:
        """A move: its id holds a digest of the request."""
        id = id or _id_of(request, subject)
        options = _start_options(workflow, request, subject, id)
        run = Run(self._client, id, workflow.result)
        # Nothing else resumes a terminated run that has no custom resource.
        if not await self._start(options, again) and (await run.describe()).status == "Terminated":
            await self._start(options, again=True)
        return run

    async def _alone(
        self,
        workflow: WorkflowDef[Any, T],
        request: Owned,
        subject: _Subject,
        id: str | None = None,
    ) -> Run[T]:
        """A run that makes something so. One id for each thing keeps two from acting at once."""
        run = Run(self._client, id or _path(subject), workflow.result)
        await self._start(_start_options(workflow, request, subject, run.id), again=True)
        joined = (await run.describe()).workflow
        # As it was sent, which is without any password.
        sent = parse(workflow.input, request.stored(), run.id)
        if joined != workflow.name or parse(workflow.input, await run.request(), run.id) != sent:
            message = f"{run.id} is busy with another {joined}; await or cancel that first"
            raise Permanent("Busy", message)
        return run

    async def _start(self, options: StartOptions, again: bool) -> bool:
        """False if a run with that id has ended, and stands."""
        policy = WorkflowIDReusePolicy
        reuse = policy.ALLOW_DUPLICATE if again else policy.REJECT_DUPLICATE
        with suppress(WorkflowAlreadyStartedError):
            await translated(start_workflow(self._client, options, self._task_queue, reuse))
            return True
        return False


def _request(workflow: WorkflowDef[In, Any], **fields: object) -> In:
    return parse(workflow.input, fields, workflow.name)


def _path(subject: _Subject) -> str:
    return "/".join(filter(None, subject))


def _id_of(request: Owned, subject: _Subject) -> str:
    # Without defaults, so that a release which adds a field gives the same id.
    return f"{_path(subject)}/{digest(json.dumps(request.stored(), sort_keys=True))}"


def _start_options(
    workflow: WorkflowDef[Any, Any], request: Owned, subject: _Subject, id: str
) -> StartOptions:
    _, namespace, name = subject
    summary = f"{workflow.name} {name}"[:200]
    return StartOptions(workflow, request, id, summary, (workflow.name, namespace, name))
