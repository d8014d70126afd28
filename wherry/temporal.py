"""Connecting to Temporal and starting runs that read well in its UI."""

import dataclasses
import logging
import re
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError
from temporalio.api.common.v1 import Payload
from temporalio.api.enums.v1 import IndexedValueType, WorkflowTaskFailedCause
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest
from temporalio.client import (
    Client,
    WorkflowExecutionDescription,
    WorkflowExecutionStatus,
    WorkflowHandle,
)
from temporalio.common import (
    SearchAttributeKey,
    SearchAttributePair,
    TypedSearchAttributes,
    WorkflowIDConflictPolicy,
    WorkflowIDReusePolicy,
)
from temporalio.contrib.pydantic import PydanticPayloadConverter, pydantic_data_converter
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import ApplicationError
from temporalio.runtime import Runtime
from temporalio.service import RPCError, RPCStatusCode

from wherry.contracts.base import Flow, Owned
from wherry.errors import Permanent, Transient, explain
from wherry.resources.base import Model

# Enough for a newer worker to have had its turn, during an upgrade.
_REPLAYS = 5
_NONDETERMINISM = WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_NON_DETERMINISTIC_ERROR
# Temporal sets this after five failures of a workflow task.
_PROBLEMS = SearchAttributeKey.for_keyword_list("TemporalReportedProblems")

log = logging.getLogger(__name__)

SEARCH_ATTRIBUTES = ("WherryKind", "WherryNamespace", "WherryName")

# The SDK gives only the debug text of a Rust error.
_CAUSES = (
    ("InvalidCertificate", "its certificate is not trusted: check TEMPORAL_TLS_SERVER_*"),
    ("Unauthenticated|PermissionDenied", "it refuses the credentials: check TEMPORAL_API_KEY"),
    ("ConnectionRefused|dns error", "check TEMPORAL_ADDRESS"),
)
_NO_ANSWER = "check TEMPORAL_ADDRESS, TEMPORAL_TLS and TEMPORAL_TLS_CLIENT_*"


class _Converter(PydanticPayloadConverter):
    def to_payloads(self, values: Sequence[Any]) -> list[Payload]:
        return super().to_payloads(
            [one.stored() if isinstance(one, Model) else one for one in values]
        )

    def from_payloads(
        self, payloads: Sequence[Payload], type_hints: list[type] | None = None
    ) -> list[Any]:
        try:
            return super().from_payloads(payloads, type_hints)
        except ValidationError as error:
            if any(isinstance(hint, type) and issubclass(hint, Owned) for hint in type_hints or ()):
                # Fails a run, which would else retry its first task for ever. The SDK retries a
                # step whose input it cannot read, whatever is raised here.
                raise ApplicationError(
                    explain(error), type="BadInput", non_retryable=True
                ) from None
            # Not an ApplicationError: only the workflow task fails, and a newer worker goes on.
            message = (
                f"cannot read what a newer release of wherry may have written: {explain(error)}"
            )
            raise Permanent("UpgradeNeeded", message) from None


DATA_CONVERTER = dataclasses.replace(pydantic_data_converter, payload_converter_class=_Converter)


async def connect(runtime: Runtime | None = None) -> Client:
    """Connect as Temporal's standard environment variables and profiles say."""
    try:
        config = ClientConfig.load_client_connect_config()
    except OSError as error:
        message = f"cannot read {error.filename}: {error.strerror}; check TEMPORAL_TLS_*"
        raise Permanent("BadTemporalConfig", message) from None
    except (ValueError, RuntimeError) as error:
        raise Permanent("BadTemporalConfig", f"Temporal's settings: {error}") from None
    address = config.setdefault("target_host", "localhost:7233")
    try:
        return await Client.connect(**config, data_converter=DATA_CONVERTER, runtime=runtime)
    except ValueError as error:
        raise Permanent("BadTemporalConfig", f"Temporal's settings: {error}") from None
    except RuntimeError as error:
        cause = next((text for sign, text in _CAUSES if re.search(sign, str(error))), _NO_ANSWER)
        message = f"cannot reach Temporal at {address}; {cause}"
        raise Transient("TemporalUnreachable", message) from error


async def register_search_attributes(client: Client) -> None:
    """Best effort: Temporal Cloud and restricted accounts refuse, and runs work without them."""
    keyword = IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD
    request = AddSearchAttributesRequest(
        namespace=client.namespace, search_attributes=dict.fromkeys(SEARCH_ATTRIBUTES, keyword)
    )
    try:
        await client.operator_service.add_search_attributes(request)
    except RPCError as error:
        log.warning("cannot register search attributes: %s", error.message)


@dataclasses.dataclass(frozen=True)
class Launch:
    """A run to start, with all that the UI shows of it."""

    flow: Flow[Any, Any]
    input: Owned
    id: str
    summary: str
    subject: tuple[str, str | None, str]
    """Kind, namespace and name, for searching."""
    signal: str | None = None


async def start(
    client: Client,
    launch: Launch,
    task_queue: str,
    reuse: WorkflowIDReusePolicy = WorkflowIDReusePolicy.ALLOW_DUPLICATE,
) -> WorkflowHandle[Any, Any]:
    """Start the run, or join it if it is open."""

    async def attempt(pairs: list[SearchAttributePair[str]]) -> WorkflowHandle[Any, Any]:
        return await client.start_workflow(
            launch.flow.name,
            launch.input,
            id=launch.id,
            task_queue=task_queue,
            result_type=launch.flow.result,
            id_reuse_policy=reuse,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            start_signal=launch.signal,
            static_summary=launch.summary,
            search_attributes=TypedSearchAttributes(pairs),
        )

    named = zip(SEARCH_ATTRIBUTES, launch.subject, strict=True)
    try:
        return await attempt(
            [SearchAttributePair(SearchAttributeKey.for_keyword(k), v) for k, v in named if v]
        )
    except RPCError as error:
        if error.status != RPCStatusCode.INVALID_ARGUMENT or "search attribute" not in str(error):
            raise
    return await attempt([])


async def is_open(client: Client, workflow_id: str) -> bool:
    return await status_of(client, workflow_id) == WorkflowExecutionStatus.RUNNING


async def status_of(client: Client, workflow_id: str) -> WorkflowExecutionStatus | None:
    run = await describe(client, workflow_id)
    return run.status if run else None


async def describe(client: Client, workflow_id: str) -> WorkflowExecutionDescription | None:
    """None if there was no such run, or Temporal has forgotten it."""
    try:
        return await client.get_workflow_handle(workflow_id).describe()
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            return None
        raise Transient("TemporalUnreachable", f"Temporal: {error.message}") from None


async def cannot_be_replayed(client: Client, run: WorkflowExecutionDescription) -> bool:
    """As when Temporal was restored under a worker, whose cached run then wrote into its past."""
    if run.raw_description.pending_workflow_task.attempt < _REPLAYS:
        return False
    if "NonDeterministic" in str(run.typed_search_attributes.get(_PROBLEMS)):
        return True
    # Without that attribute, the history has the cause of the first failure in a row.
    history = await client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()
    for event in reversed(history.events):
        if event.HasField("workflow_task_completed_event_attributes"):
            break
        failed = event.workflow_task_failed_event_attributes
        is_torn = "error in workflow machines" in failed.failure.message
        if is_torn or failed.cause == _NONDETERMINISM:
            return True
    return False


async def listed_as_failing(
    client: Client, flow: Flow[Any, Any], kind: str, task_queue: str
) -> set[str]:
    """The ids of the open runs for objects of one kind whose workflow task keeps failing."""
    query = (
        f"WorkflowType = '{flow.name}' AND WherryKind = '{kind}' AND TaskQueue = '{task_queue}'"
        f" AND ExecutionStatus = 'Running' AND {_PROBLEMS.name} IS NOT NULL"
    )
    try:
        return {run.id async for run in client.list_workflows(query)}
    except RPCError:
        return set()


async def listed_as_open(client: Client, flow: Flow[Any, Any]) -> set[str]:
    """The ids of a workflow's open and healthy runs, by one call for each thousand.

    Temporal's index lags, and is not restored with its histories. So this only saves questions.
    """
    query = f"WorkflowType = '{flow.name}' AND ExecutionStatus = 'Running'"
    try:
        runs = [run async for run in client.list_workflows(query)]
        return {run.id for run in runs if not run.typed_search_attributes.get(_PROBLEMS)}
    except RPCError:
        return set()
