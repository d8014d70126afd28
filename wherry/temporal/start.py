"""Starting runs that are easy to find and read in the Temporal UI."""

import dataclasses
import logging
from typing import Any

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest
from temporalio.client import Client, WorkflowHandle
from temporalio.common import (
    SearchAttributeKey,
    SearchAttributePair,
    TypedSearchAttributes,
    WorkflowIDConflictPolicy,
    WorkflowIDReusePolicy,
)
from temporalio.service import RPCError, RPCStatusCode

from wherry.contracts.base import Owned, WorkflowDef
from wherry.contracts.ui import WAVE_ATTRIBUTE

log = logging.getLogger(__name__)

SEARCH_ATTRIBUTES = ("WherryKind", "WherryNamespace", "WherryName")


async def register_search_attributes(client: Client) -> None:
    """Best effort: Temporal Cloud and restricted accounts refuse, and runs work without them."""
    keyword = IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD
    request = AddSearchAttributesRequest(
        namespace=client.namespace,
        search_attributes=dict.fromkeys([*SEARCH_ATTRIBUTES, WAVE_ATTRIBUTE], keyword),
    )
    try:
        await client.operator_service.add_search_attributes(request)
    except RPCError as error:
        log.warning("cannot register search attributes: %s", error.message)


@dataclasses.dataclass(frozen=True)
class StartOptions:
    """A run to start, with all that the UI shows of it."""

    workflow: WorkflowDef[Any, Any]
    input: Owned
    id: str
    summary: str
    subject: tuple[str, str | None, str]
    """Kind, namespace and name, for searching."""
    signal: str | None = None
    wave: str | None = None
    """PLAN/WAVE, if it is a plan's import."""


async def start_workflow(
    client: Client,
    options: StartOptions,
    task_queue: str,
    reuse: WorkflowIDReusePolicy = WorkflowIDReusePolicy.ALLOW_DUPLICATE,
) -> WorkflowHandle[Any, Any]:
    """Start the run, or join it if it is open."""

    async def attempt(pairs: list[SearchAttributePair[str]]) -> WorkflowHandle[Any, Any]:
        return await client.start_workflow(
            options.workflow.name,
            options.input,
            id=options.id,
            task_queue=task_queue,
            result_type=options.workflow.result,
            id_reuse_policy=reuse,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            start_signal=options.signal,
            static_summary=options.summary,
            search_attributes=TypedSearchAttributes(pairs),
        )

    named = zip([*SEARCH_ATTRIBUTES, WAVE_ATTRIBUTE], [*options.subject, options.wave], strict=True)
    pairs = [SearchAttributePair(SearchAttributeKey.for_keyword(k), v) for k, v in named if v]
    # Whoever registered the others by hand may not have added the wave's yet.
    for wanted in [pairs, pairs[:-1]] if options.wave else [pairs]:
        try:
            return await attempt(wanted)
        except RPCError as error:
            if error.status != RPCStatusCode.INVALID_ARGUMENT or "search attribute" not in str(
                error
            ):
                raise
    return await attempt([])
