"""Proving that the guest is up, which a running instance does not."""

import math
from functools import partial

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.imports.common import journal_of
from activities.imports.guard import Guard
from activities.imports.guest.jobs import run_job
from wherry.contracts import guest as contracts
from wherry.contracts.imports import ImportInput
from wherry.errors import Permanent, WherryError
from wherry.imports.guest import proof
from wherry.imports.safety import GuardedAction
from wherry.kube.wakeups import WatchTarget
from wherry.net.addresses import guarded_connection
from wherry.resources.external import KUBEVIRT_VMI
from wherry.util.threads import in_thread
from wherry.util.waiting import Waiting, WaitTimedOut

_CONNECT_SECONDS = 3
# The guest names its own addresses, and may name any number.
_MOST_ADDRESSES = 8


@implements(contracts.CHECK_GUEST)
async def check_guest(ctx: ActivityContext, request: ImportInput) -> list[str]:
    """Returns what was proved."""
    resolved, check = request.resolved, request.resolved.spec.guest_check
    assert check
    # A run that resumes another must not roll back a VM that has served since its check.
    if recorded := (await journal_of(ctx).update_unless_failed()).proved:
        return recorded
    expected, began = proof.expected_addresses(resolved), ctx.elapsed
    guard = Guard(ctx, resolved)

    async def proved() -> list[str] | Waiting:
        instance = await ctx.kube.get(KUBEVIRT_VMI, resolved.namespace, resolved.target)
        if instance is None:
            await guard.require(GuardedAction.REPORT_RUNNING)
        facts = proof.proved_by_agent(instance, expected) if check.needs_agent else []
        if isinstance(facts, Waiting):
            return facts
        # Without an agent, KubeVirt knows no address on a network that assigns none.
        reported = proof.reported_addresses(instance, by_agent=False)
        addresses = expected or proof.source_addresses(resolved) + reported
        for port in check.tcp_ports:
            accepting = partial(_accepting, ctx, addresses[:_MOST_ADDRESSES], port)
            if isinstance(address := await in_thread(accepting), Waiting):
                return address
            facts.append(f"{address} accepts connections on port {port}")
        return facts

    try:
        # From now: a worker's outage is not the guest's fault.
        facts = await ctx.wait_until(
            proved,
            seconds=check.timeout_seconds,
            on=[WatchTarget(KUBEVIRT_VMI, resolved.namespace, resolved.target)],
            poll=ctx.settings.poll_seconds if check.tcp_ports else None,
            from_now=True,
        )
        if check.job:
            # A source that someone has started would answer the Job in the new VM's place.
            await guard.require(GuardedAction.REPORT_RUNNING)
            left = max(1, math.ceil(check.timeout_seconds - (ctx.elapsed - began)))
            name = await run_job(ctx, resolved, "guest-check", check.job, left)
            facts.append(f"Job {name} has succeeded")
    except WaitTimedOut as error:
        message = f"the guest is not up after {check.timeout_seconds} s of waiting for {error.what}"
        raise Permanent("GuestCheckFailed", message) from None
    await journal_of(ctx).update_unless_failed(proved=facts)
    return facts


def _accepting(ctx: ActivityContext, addresses: list[str], port: int) -> str | Waiting:
    why, loopback = "no address of the guest is known", ctx.settings.allow_loopback_urls
    for address in addresses:
        try:
            guarded_connection(
                address, port, timeout=_CONNECT_SECONDS, allow_loopback=loopback
            ).close()
        except WherryError as error:
            why = error.message
        else:
            return address
    return Waiting(f"port {port} to accept connections: {why}")
