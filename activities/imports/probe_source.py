"""Probing a source until it works."""

import time

from activities.common.context import Attempt, Waiting
from activities.common.implementation import implements
from wherry.contracts.base import StatusUpdate
from wherry.contracts.sources import PROBE, ProbeRequest, SourceAddress
from wherry.errors import WherryError
from wherry.imports.source import SourceContext, credentials_of, open_source
from wherry.kube.status import write_status
from wherry.kube.wakeups import On
from wherry.resources.conditions import condition, find_condition
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import Object, is_deleting
from wherry.resources.sources import SOURCE_KINDS

# Directory services lock an account after a few bad logins, so wait for a new password.
REFUSED_LOGIN_PAUSE = 600
_LONGEST_PAUSE = 60


@implements(PROBE)
async def probe_until_ready(at: Attempt, request: ProbeRequest) -> None:
    tried: SourceContext | None = None
    problem: WherryError | None = None
    pause, due = 0.5, 0.0

    async def check() -> Waiting | None:
        nonlocal tried, problem, pause, due
        obj = await at.kube.resolve(request.owner)
        if obj is None or is_deleting(obj):
            return None
        address = SourceAddress.of(obj)
        try:
            credentials = await credentials_of(at.kube, at.settings, address)
            context = SourceContext(address, credentials, at.settings)
            if context != tried or time.monotonic() >= due:
                tried, pause = context, min(pause * 2, _LONGEST_PAUSE)
                async with open_source(context) as source:
                    await source.probe()
                problem = None
        except WherryError as error:
            problem = error
            due = time.monotonic() + (
                REFUSED_LOGIN_PAUSE if error.reason == "LoginFailed" else pause
            )
        await _report(at, obj, problem, at.holder.workflow_id)
        return Waiting(f"a fix: {problem.message}") if problem else None

    # Polls as well: watching Secrets would need the right to list them all.
    await at.until(
        check, seconds=None, on=On.owner(request.owner), poll=at.settings.poll_seconds, quiet=True
    )


async def mark_if_broken(at: Attempt, context: SourceContext) -> None:
    """For a step that a ready source has failed. The fault may lie with that one request."""
    address = context.address
    try:
        async with open_source(context) as source:
            await source.probe()
    except WherryError as problem:
        kind = SOURCE_KINDS[address.kind.lower()]
        if obj := await at.kube.get(kind, address.namespace, address.name):
            # The watcher then has it probed again.
            await _report(at, obj, problem)


async def _report(
    at: Attempt, obj: Object, problem: WherryError | None, probe_id: str | None = None
) -> None:
    reason, message = (problem.reason, problem.message) if problem else ("Probed", "ready")
    update = StatusUpdate(
        owner=ObjectRef.of(obj),
        state="Stalled" if problem else "Ready",
        reason=reason,
        message=message,
        generation=obj["metadata"]["generation"],
        fields={
            "status": "clusterNotReady" if problem else "clusterReady",
            "conditions": [
                condition("ClusterReady", not problem, reason, message),
                condition("ClusterError", bool(problem), reason, message),
            ],
        },
    )
    if find_condition(obj, "Ready").get("message") != message:
        update = update.model_copy(update={"event": "Warning" if problem else "Normal"})
    await write_status(at.kube, update, probe_id)
