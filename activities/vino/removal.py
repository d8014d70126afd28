"""The activities that take hosts away: some when a Vino shrinks, and all when it is deleted.

Metal3 wipes a host and powers it off before the host goes. It needs the host's Secrets and its BMC
for that, so those go only after the host has been seen gone.
"""

import yaml

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from wherry.contracts import vino_hosts as contracts
from wherry.contracts.vino_hosts import AwaitDeletionInput, HostsInput, Surplus
from wherry.errors import Permanent
from wherry.kube.wakeups import WatchTarget
from wherry.resources.external import CONFIG_MAP
from wherry.resources.objects import Object, annotations, dig, finalizers, is_deleting
from wherry.resources.vino import BARE_METAL_HOST, DAEMON_SET
from wherry.util.waiting import Waiting
from wherry.vino import manifests, ownership, rollout
from wherry.vino.hosts import adoption, bare_metal, nodes, secrets
from wherry.vino.hosts.inventory import Inventory, take_inventory
from wherry.vino.hosts.ipam import Ipam, subject_of
from wherry.vino.hosts.marks import Marks, has_hosts
from wherry.vino.hosts.pool import Pool
from wherry.vino.hosts.pool_store import change_pools


@implements(contracts.BEGIN_REMOVAL)
async def begin_removal(ctx: ActivityContext, request: HostsInput) -> bool:
    """Returns whether there are hosts to remove."""
    if request.owner is None:
        return await _begin_without_owner(ctx, request)
    vino = await ctx.kube.resolve(request.owner)
    # Read second: the garbage collector cuts the ConfigMap loose, and then drops its finalizer.
    record = await ctx.kube.get(CONFIG_MAP, request.namespace, request.name)
    if vino is None or "orphan" in finalizers(vino):
        return False
    if record and ownership.is_ours(record, request) and ownership.was_orphaned(record, request):
        return False
    await adoption.adopt(ctx.kube, await take_inventory(ctx.kube, request))
    return True


async def _begin_without_owner(ctx: ActivityContext, request: HostsInput) -> bool:
    record = await ctx.kube.get(CONFIG_MAP, request.namespace, request.name)
    ours = record is not None and ownership.is_ours(record, request)
    if record and ours and manifests.REMOVING_ANNOTATION in annotations(record):
        return True
    spec = yaml.safe_load(dig(record, "data", manifests.SPEC_KEY, default="")) if ours else None
    if not await has_hosts(ctx.kube, request, {"metadata": {}, "spec": spec}):
        return False

    def stop_deploying(obj: Object) -> None:
        obj["metadata"]["annotations"] = annotations(obj) | {manifests.REMOVING_ANNOTATION: "true"}

    if ours:
        await ctx.kube.change(CONFIG_MAP, request.namespace, request.name, stop_deploying)
    return True


@implements(contracts.DELETE_HOSTS)
async def delete_hosts(ctx: ActivityContext, request: HostsInput) -> Surplus:
    seen, deleting, in_use = await take_inventory(ctx.kube, request), [], []
    # A Node that registers anew has lost its label, and a removal has no other step to restore it.
    for node in sorted(seen.occupied & seen.nodes.keys()):
        await nodes.start_builder(ctx.kube, seen, node)
    for name, host in seen.surplus.items():
        if is_deleting(host):
            deleting.append(name)
        elif user := bare_metal.used_by(host):
            in_use.append(f"{name} is in use by {user}")
        else:
            # Only as it was seen, since a consumer may take it at any moment.
            await ctx.kube.delete(BARE_METAL_HOST, host, if_unchanged=True)
            deleting.append(name)
    message = f"waiting for Metal3 to delete {rollout.some(deleting)}" if deleting else ""
    if in_use:
        message = f"BareMetalHost {rollout.some(in_use)}; release or delete such a host to go on"
    return Surplus(deleting=len(deleting), in_use=len(in_use), message=message)


@implements(contracts.AWAIT_DELETION)
async def await_deletion(ctx: ActivityContext, request: AwaitDeletionInput) -> None:
    """Returns when no host is being deleted, or the time is up."""
    marks = Marks.of(request)

    async def check() -> Waiting | None:
        hosts = await ctx.kube.list(BARE_METAL_HOST, marks.namespace)
        going = [one["metadata"]["name"] for one in hosts if marks.is_on(one) and is_deleting(one)]
        if going and ctx.elapsed < request.seconds:
            return Waiting(f"Metal3 to delete {rollout.some(going)}")
        return None

    on = [WatchTarget(BARE_METAL_HOST, marks.namespace)]
    poll = min(request.seconds, ctx.settings.resync_seconds)
    await ctx.wait_until(check, seconds=None, on=on, poll=poll, quiet=True)


@implements(contracts.RELEASE)
async def release(ctx: ActivityContext, request: HostsInput) -> None:
    """The addresses go last, because the pools are the record of which hosts there were."""
    seen = await take_inventory(ctx.kube, request)
    marks = seen.marks
    if request.removing and seen.our_hosts:
        raise Permanent(contracts.SUPERSEDED, f"{request.path} has hosts again")
    occupied = adoption.nodes_with_hosts(seen)
    unneeded = {pool.name: _unneeded(seen, pool, occupied) for pool in seen.ipam.pools}
    subjects = {subject_of(key) for keys in unneeded.values() for key in keys}
    for host in sorted(subjects - seen.nodes.keys()):
        for name in (secrets.credentials_name(host), secrets.network_data_name(host)):
            await secrets.delete_if_ours(ctx.kube, marks, name)
    for name in sorted(seen.nodes.keys() - {*seen.selected, *occupied}):
        if marks.holds(seen.nodes[name]) or marks.selects(seen.nodes[name]):
            await nodes.release(ctx.kube, marks, name)
    if request.removing:
        daemon_set = await ctx.kube.get(DAEMON_SET, marks.namespace, marks.prefix)
        if daemon_set and marks.has_daemon_set(daemon_set):
            await ctx.kube.delete(DAEMON_SET, daemon_set)
        await secrets.delete_if_ours(ctx.kube, marks, secrets.builders_name(marks))

    def give_back(ipam: Ipam) -> None:
        for pool in ipam.pools:
            pool.release(unneeded.get(pool.name, set()) & pool.held_by(marks.holder))

    if subjects:
        await change_pools(ctx.kube, marks, give_back)


def _unneeded(seen: Inventory, pool: Pool, occupied: set[str]) -> set[str]:
    """A host keeps all its addresses while it exists: its VM may still be using any of them."""
    needed = {
        need.key
        for node in seen.selected
        for need in seen.ipam.needs(seen.layout, node)
        if seen.ipam.find(need.network) is pool
    }
    existing = seen.our_hosts.keys() | seen.hosts_from_pools | occupied
    held = pool.held_by(seen.marks.holder)
    return {key for key in held - needed if subject_of(key) not in existing}
