"""The activities that give a Vino's VMs their addresses, their domains and their BareMetalHosts.

A problem with one node is collected and reported, and the other nodes are served all the same.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.vino.libvirt import applied_result
from wherry.contracts import vino_hosts as contracts
from wherry.contracts.base import Failure
from wherry.contracts.vino import NO_MATCHING_NODES, Rollout, VinoTarget
from wherry.contracts.vino_hosts import Allocation, Builders, Hosts, HostsInput
from wherry.errors import Permanent
from wherry.kube.events import record_event
from wherry.resources.external import NAMESPACE, POD
from wherry.resources.ippools import IP_POOL
from wherry.resources.objects import Object, annotations, is_deleting
from wherry.resources.vino import BARE_METAL_HOST, DAEMON_SET
from wherry.vino import ownership, rollout
from wherry.vino.gotemplate.parse import Template
from wherry.vino.hosts import adoption, bare_metal, builders, network_data, nodes, secrets
from wherry.vino.hosts.inventory import (
    NODE_ANNOTATION,
    Inventory,
    current_spec,
    is_installed,
    take_inventory,
)
from wherry.vino.hosts.ipam import Ipam
from wherry.vino.hosts.marks import Marks
from wherry.vino.hosts.pool_store import change_pools, create_missing
from wherry.vino.hosts.spec import Vm

_LONGEST_LABEL = 63


class _Problems:
    def __init__(self) -> None:
        self.by_subject: dict[str, Permanent] = {}

    @contextmanager
    def of(self, subject: str) -> Iterator[None]:
        try:
            yield
        except Permanent as error:
            # Not the latest, which would change from pass to pass.
            self.by_subject[subject] = min(self.by_subject.get(subject, error), error, key=str)

    def summary(self) -> Failure | None:
        if not (found := sorted(self.by_subject.items())):
            return None
        message = rollout.some(f"{subject}: {error.message}" for subject, error in found)
        return Failure(reason=found[0][1].reason, message=message)


@implements(contracts.CHECK)
async def check(ctx: ActivityContext, request: HostsInput) -> None:
    """All that can be known to fail, before anything is made."""
    if len(request.name) > _LONGEST_LABEL:
        message = f"the name of a Vino with hosts has at most {_LONGEST_LABEL} characters"
        raise Permanent("NameTooLong", message)
    seen = await take_inventory(ctx.kube, request)
    marks = seen.marks
    for kind, remedy in ((BARE_METAL_HOST, "install Metal3"), (IP_POOL, "apply `wherry crds`")):
        if not await is_installed(ctx.kube, kind):
            raise Permanent("NotInstalled", f"the cluster has no CRD {kind.resource}; {remedy}")
    if await ctx.kube.get(NAMESPACE, None, marks.namespace) is None:
        message = f"namespace {marks.namespace} does not exist; create it"
        raise Permanent("NotInstalled", f"{message}, or set WHERRY_VINO_NAMESPACE")
    await ownership.refuse_rival(ctx.kube, request, outside=marks.namespace)
    live = await ctx.kube.get(DAEMON_SET, marks.namespace, marks.prefix)
    if live and not marks.has_daemon_set(live):
        raise marks.refusal(live)
    await builders.load_template(ctx.kube, ctx.settings, seen)
    await secrets.wanted_login(ctx.kube, ctx.settings, request, seen.spec)
    await network_data.load_templates(ctx.kube, ctx.settings, seen)
    _require_pools_intact(seen)
    _check_selector(seen, live)


def _check_selector(seen: Inventory, live: Object | None) -> None:
    if seen.our_hosts and not seen.selected:
        # More likely a typo than a wish to have every host wiped.
        message = "no node matches the selector, so all hosts were left as they are"
        raise Permanent(NO_MATCHING_NODES, f"{message}; to remove them, delete the Vino")
    # With no host to lose, a Vino that runs serves its other nodes, and `allocate` reports these.
    if live and seen.occupied <= set(seen.selected):
        return
    for name in seen.selected:
        if holder := nodes.other_holder(seen, seen.nodes[name]):
            message = f"node {name} belongs to {holder}, and a node can run only one libvirt"
            raise Permanent("NodeTaken", f"{message}; change the selector")


def _require_pools_intact(seen: Inventory) -> None:
    """Or the addresses of running VMs would be given to others."""
    hosts = set(seen.our_hosts)
    # A pool that we would create may be one that another Vino has lost.
    if not all(map(seen.ipam.find, seen.layout.networks)):
        marked = (name for name, host in seen.hosts.items() if NODE_ANNOTATION in annotations(host))
        hosts |= {name for name in marked if not is_deleting(seen.hosts[name])}
    if lost := sorted(hosts - seen.hosts_from_pools):
        raise Permanent(
            "PoolLost",
            f"no IPPool has the boot MAC of BareMetalHost {rollout.some(lost)}; "
            "restore the pool from a backup, or delete these hosts",
        )


@implements(contracts.APPLY_CREDENTIALS)
async def apply_credentials(ctx: ActivityContext, request: HostsInput) -> None:
    spec = await current_spec(ctx.kube, request)
    login = await secrets.wanted_login(ctx.kube, ctx.settings, request, spec)
    await secrets.apply_builder_secret(ctx.kube, Marks.of(request), login)


@implements(contracts.ALLOCATE)
async def allocate(ctx: ActivityContext, request: HostsInput) -> Allocation:
    seen, unclaimed = await take_inventory(ctx.kube, request), _Problems()
    _require_pools_intact(seen)
    base, claimed = await builders.load_template(ctx.kube, ctx.settings, seen), []
    for name in seen.selected:
        node = seen.nodes[name]
        if seen.marks.holds(node) or seen.our_builders(name) or not rollout.exclusion(node, base):
            with unclaimed.of(f"node {name}"):
                for vm in seen.vms(name):
                    bare_metal.check_possible(seen, vm)
                await nodes.claim(ctx.kube, seen, name)
                claimed.append(name)

    if not seen.selected:
        message = rollout.no_match(seen.spec.node_selector.match_labels)
        unclaimed.by_subject["spec.nodeSelector"] = Permanent(NO_MATCHING_NODES, message)

    def serve(ipam: Ipam) -> Allocation:
        problems = _Problems()
        problems.by_subject |= unclaimed.by_subject
        for network in seen.layout.networks:
            ipam.add_range(network)
        for name in claimed:
            with problems.of(f"node {name}"):
                ipam.allocate(seen.layout, name)
        pools = [ipam.usage(seen.layout, network) for network in seen.layout.networks]
        warnings = [
            f"IPPool {pool.name} is nearly full: network {pool.network} has {pool.free_addresses} "
            f"of {pool.addresses} addresses and {pool.free_blocks} DHCP blocks left"
            for pool in pools
            if pool.nearly_full
        ]
        return Allocation(pools=pools, warnings=warnings, problem=problems.summary())

    await create_missing(ctx.kube, seen.marks, seen.layout.networks)
    allocation = await change_pools(ctx.kube, seen.marks, serve)
    for warning in allocation.warnings:
        if request.owner:
            await record_event(ctx.kube, request.owner, "Warning", "PoolNearlyFull", warning)
    return allocation


@implements(contracts.ANNOTATE_NODES)
async def annotate_nodes(ctx: ActivityContext, request: HostsInput) -> None:
    seen = await take_inventory(ctx.kube, request)
    secret = await secrets.read_builder_secret(ctx.kube, seen.marks)
    for name in seen.served:
        # A domain must keep the MAC that its host has. `apply_hosts` reports a mismatch.
        with suppress(bare_metal.Mismatch):
            for vm in seen.vms(name):
                if vm.host in seen.hosts:
                    bare_metal.confirm_boot_mac(seen, vm, seen.hosts[vm.host])
            await nodes.annotate(ctx.kube, seen, name, secret.vnc_password)


@implements(contracts.APPLY_BUILDERS)
async def apply_builders(ctx: ActivityContext, request: HostsInput) -> Builders:
    seen = await take_inventory(ctx.kube, request)
    marks, base = seen.marks, await builders.load_template(ctx.kube, ctx.settings, seen)
    secret = await secrets.read_builder_secret(ctx.kube, marks)
    # The Vino may have begun with libvirt alone, and a node can run only one.
    plain = await ctx.kube.get(DAEMON_SET, request.namespace, request.name)
    if plain and ownership.is_ours(plain, request):
        await ctx.kube.delete(DAEMON_SET, plain)
    # First, so that a DaemonSet which is taken over keeps its nodes.
    await builders.place(ctx.kube, seen, base)
    before = await ctx.kube.get(DAEMON_SET, marks.namespace, marks.prefix)
    fill = partial(builders.fill, seen, base, secret.revision)
    applied = await ctx.kube.ensure(DAEMON_SET, marks.namespace, marks.prefix, fill)
    result = await applied_result(ctx, before, applied, builders.ignored_fields(seen, applied))
    target = VinoTarget(namespace=marks.namespace, name=marks.prefix)
    return Builders(**dict(result), daemon_set=target)


@implements(contracts.APPLY_HOSTS)
async def apply_hosts(ctx: ActivityContext, request: HostsInput) -> Hosts:
    marks = Marks.of(request)
    daemon_set = await ctx.kube.get(DAEMON_SET, marks.namespace, marks.prefix)
    if daemon_set is None:
        return Hosts(rollout=Rollout(message="the DaemonSet was deleted"))
    # Before the inventory, so that a complete rollout has no pod that the inventory lacks.
    pods = await rollout.inspect(ctx.kube, daemon_set)
    seen, problems = await take_inventory(ctx.kube, request), _Problems()
    secret = await secrets.read_builder_secret(ctx.kube, marks)
    templates = await network_data.load_templates(ctx.kube, ctx.settings, seen)
    ready = rollout.ready_pods(seen.pods, daemon_set)
    behind: list[str] = []
    written: set[str] = set()

    async def serve(vm: Vm, is_defined: bool) -> None:
        with problems.of(f"node {vm.node}"):
            if await _apply_host(ctx, seen, vm, secret, templates.get(vm.set.name), is_defined):
                written.add(vm.host)

    for name in seen.served:
        running = seen.our_builders(name)
        stale = [pod for pod in running if nodes.is_stale(pod, seen.nodes[name])]
        is_annotated = nodes.is_annotated(seen, name, secret.vnc_password)
        is_defined = is_annotated and not stale and any(pod in ready for pod in running)
        await asyncio.gather(*(serve(vm, is_defined) for vm in seen.vms(name)))
        if running and not is_defined:
            # One node at a time, and only those that the rollout has not replaced by itself.
            if stale and pods.complete and len(ready) == pods.desired and not behind:
                await ctx.kube.delete(POD, stale[0])
            behind.append(name)

    # The builders have one login for all BMCs, those of surplus and left-over hosts included.
    unmarked, present = adoption.unmarked_hosts(seen).keys(), seen.our_hosts.keys() | written
    for host in sorted((present | unmarked) - written):
        await secrets.update_login(ctx.kube, marks, host, secret.login)

    expected = (name for name in seen.selected if builders.is_expected(seen, daemon_set, name))
    desired = {vm.host for name in expected for vm in seen.vms(name)}
    leaving = {name for name, host in seen.our_hosts.items() if is_deleting(host)}
    desired |= seen.our_hosts.keys() - seen.surplus.keys()
    return Hosts(
        rollout=pods,
        desired=len(desired),
        created=len(desired & present - leaving),
        in_use=sum(bool(bare_metal.used_by(seen.hosts.get(name, {}))) for name in present),
        restarting=next(iter(behind), None),
        problem=problems.summary(),
        left_over=len(unmarked - desired),
    )


async def _apply_host(
    ctx: ActivityContext,
    seen: Inventory,
    vm: Vm,
    secret: secrets.BuilderSecret,
    template: Template | None,
    is_defined: bool,
) -> bool:
    """Returns whether it exists. Metal3 boots a new host at once, so its domain comes first."""
    marks, host = seen.marks, seen.hosts.get(vm.host)
    if host:
        bare_metal.confirm(seen, vm, host)
    if is_deleting(host) if host else not is_defined:
        return False
    data = {"networkData": network_data.network_data(seen, vm, template, secret.vnc_password)}
    await secrets.apply_host_secret(ctx.kube, marks, secrets.network_data_name(vm.host), data)
    await secrets.apply_host_secret(
        ctx.kube, marks, secrets.credentials_name(vm.host), secret.login
    )
    fill = partial(bare_metal.fill, seen, vm)
    await ctx.kube.ensure(BARE_METAL_HOST, marks.namespace, vm.host, fill)
    return True
