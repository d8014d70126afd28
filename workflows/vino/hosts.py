"""The steps of a Vino that has BareMetalHosts."""

from dataclasses import dataclass

from temporalio import workflow

from wherry.contracts import vino_hosts as contracts
from wherry.contracts.base import Failure
from wherry.contracts.vino import NO_MATCHING_NODES
from wherry.contracts.vino_hosts import (
    Allocation,
    AwaitDeletionInput,
    Builders,
    Hosts,
    HostsInput,
    Surplus,
)
from wherry.resources.conditions import condition
from wherry.resources.objects import Object
from workflows.common.activity import run_activity
from workflows.vino.status import PACE_SECONDS

IN_USE = "HostsInUse"


@dataclass(frozen=True)
class HostsStatus:
    surplus: Surplus
    allocation: Allocation
    builders: Builders
    hosts: Hosts

    @property
    def problem(self) -> Failure | None:
        """What waiting will not cure."""
        in_use = Failure(reason=IN_USE, message=self.surplus.message)
        found = self.allocation.problem or self.hosts.problem
        return found or (in_use if self.surplus.in_use else None)

    @property
    def is_ready(self) -> bool:
        hosts = self.hosts
        waiting = self.surplus.deleting or hosts.restarting or hosts.created < hosts.desired
        return hosts.rollout.complete and not waiting and not self.problem

    @property
    def warnings(self) -> list[str]:
        left_over = self.hosts.left_over
        note = f"the Vino controller left hosts that the spec does not ask for: {left_over}"
        return [*self.allocation.warnings, *([note] if left_over else [])]

    @property
    def message(self) -> str:
        hosts = self.hosts
        # The DaemonSet's selector is not the one that the user wrote.
        is_empty = hosts.rollout.blocked_by == NO_MATCHING_NODES
        pods = "no node runs a builder" if is_empty else hosts.rollout.message
        parts = [f"{hosts.created} of {hosts.desired} hosts created", pods]
        if self.problem:
            parts.insert(0, self.problem.message)
        elif self.surplus.deleting:
            parts.append(self.surplus.message)
        elif hosts.restarting and hosts.rollout.complete:
            parts.append(f"waiting for a new builder on {hosts.restarting}")
        return "; ".join([*parts, *self.warnings])

    def fields(self) -> Object:
        hosts, pools = self.hosts, self.allocation
        full = bool(pools.warnings)
        reason = "NearlyFull" if full else "RoomLeft"
        return {
            "daemonSetReady": hosts.rollout.complete,
            "desiredNodes": hosts.rollout.desired,
            "readyNodes": hosts.rollout.ready,
            "desiredHosts": hosts.desired,
            "hosts": hosts.created,
            "hostsInUse": hosts.in_use,
            "pools": [pool.wire() for pool in pools.pools],
            "ignoredFields": self.builders.ignored_fields or None,
            "conditions": [condition("PoolNearlyFull", full, reason, "; ".join(pools.warnings))],
        }


async def reconcile(request: HostsInput) -> HostsStatus:
    surplus = await run_activity(contracts.DELETE_HOSTS, request, "Delete surplus hosts")
    await run_activity(contracts.RELEASE, request, "Release what deleted hosts had")
    await run_activity(contracts.APPLY_CREDENTIALS, request, "Write the builders' Secret")
    allocation = await run_activity(contracts.ALLOCATE, request, "Allocate addresses")
    # Before the DaemonSet, because a new pod reads its node's annotation only once.
    await run_activity(contracts.ANNOTATE_NODES, request, "Annotate the nodes")
    builders = await run_activity(contracts.APPLY_BUILDERS, request, "Write the DaemonSet")
    hosts = await run_activity(contracts.APPLY_HOSTS, request, "Write the hosts and their Secrets")
    return HostsStatus(surplus, allocation, builders, hosts)


async def remove(request: HostsInput) -> Surplus | None:
    """Returns the hosts that are still there, or None when all is gone."""
    if not await run_activity(contracts.BEGIN_REMOVAL, request, "Look for hosts"):
        return None
    surplus = await run_activity(contracts.DELETE_HOSTS, request, "Delete the hosts")
    if surplus.deleting or surplus.in_use:
        return surplus
    await run_activity(contracts.RELEASE, request, "Release the Secrets, nodes and addresses")
    return None


async def await_deletion(request: HostsInput, seconds: float) -> None:
    await workflow.sleep(PACE_SECONDS)
    watch = AwaitDeletionInput(**dict(request), seconds=seconds)
    await run_activity(contracts.AWAIT_DELETION, watch, "Wait for Metal3 to delete hosts")
