"""The checks that ask Temporal."""

import time
from dataclasses import replace

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

from starter.cli.doctor.verdict import Verdict, some
from wherry.settings import Settings
from wherry.temporal.start import SEARCH_ATTRIBUTES

# An idle worker polls once a minute, and Temporal lists a dead one for five.
_SILENT_SECONDS = 90
_REFUSED = (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED)


async def namespace(client: Client, _: Settings) -> Verdict:
    request = DescribeNamespaceRequest(namespace=client.namespace)
    try:
        await client.workflow_service.describe_namespace(request)
    except RPCError as error:
        remedy = f"check TEMPORAL_NAMESPACE and the credentials, or create {client.namespace}"
        return Verdict.failed(error.message, remedy)
    return Verdict.ok(f"namespace {client.namespace} at {client.service_client.config.target_host}")


async def access(client: Client, _: Settings) -> Verdict:
    """Asks as a stranger would. Having credentials does not show that the server checks them."""
    config = client.service_client.config
    tls = config.tls if config.tls is not None else bool(config.api_key)
    if isinstance(tls, TLSConfig):
        tls = replace(tls, client_cert=None, client_private_key=None)
    try:
        stranger = await Client.connect(config.target_host, namespace=client.namespace, tls=tls)
        await stranger.count_workflows("WorkflowId = 'none'")
    except RuntimeError:
        return Verdict.ok("a connection without credentials is refused")
    except RPCError as error:
        if error.status not in _REFUSED:
            raise
        return Verdict.ok("a call without credentials is refused")
    return Verdict(
        "warning",
        "it is open, so anyone who can reach it can shut down and copy VMs",
        "require mutual TLS or API keys; see docs/temporal.md",
    )


async def search_attributes(client: Client, _: Settings) -> Verdict:
    # By a query, because Temporal Cloud refuses to list them.
    try:
        await client.count_workflows(" AND ".join(f"{name} = 'x'" for name in SEARCH_ATTRIBUTES))
    except RPCError as error:
        if error.status != RPCStatusCode.INVALID_ARGUMENT:
            raise
        names = " ".join(f"--name {name} --type Keyword" for name in SEARCH_ATTRIBUTES)
        remedy = f"temporal operator search-attribute create {names}"
        return Verdict("warning", "not registered, so runs cannot be found by object", remedy)
    return Verdict.ok("registered")


async def workers(client: Client, settings: Settings) -> Verdict:
    request = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=settings.task_queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
    )
    queue = await client.workflow_service.describe_task_queue(request)
    since = time.time() - _SILENT_SECONDS
    seen = sorted(
        poller.identity for poller in queue.pollers if poller.last_access_time.seconds > since
    )
    if not seen:
        return Verdict.failed(
            f"none polls the task queue {settings.task_queue}",
            "start `wherry worker`, or compare its WHERRY_TASK_QUEUE and TEMPORAL_NAMESPACE",
        )
    return Verdict.ok(f"seen in the last {_SILENT_SECONDS} s: {some(seen)}")


CHECKS = {
    "Temporal": namespace,
    "access to Temporal": access,
    "search attributes": search_attributes,
    "workers": workers,
}
