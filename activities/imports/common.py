"""What the import's activities share."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import get_args
from weakref import WeakKeyDictionary

from activities.common.context import ActivityContext
from wherry.contracts.imports import ResolvedImport
from wherry.contracts.sources import SourceAddress, SourceVm
from wherry.imports.destination import Destination, Volume, volume_of
from wherry.imports.direct.claims import Claims
from wherry.imports.direct.pod import TransferPod
from wherry.imports.guest.pod import ConversionPod, Role
from wherry.imports.journal import Journal
from wherry.imports.source import Source, SourceContext, credentials_of
from wherry.imports.vm_index import VmIndex
from wherry.imports.warm.rehearsal import RehearsalVm
from wherry.kube.client import Kube
from wherry.kube.errors import NotServed
from wherry.kube.locks import Lock
from wherry.kube.secrets import Credentials, SecretMissing
from wherry.kube.wakeups import WatchTarget
from wherry.resources.objects import dig
from wherry.resources.registry import source_kind_named
from wherry.settings import Settings
from wherry.util.waiting import Waiting
from wherry.vendors.destinations import ClusterDestinations
from wherry.vendors.registry import open_source

_JOURNALS: WeakKeyDictionary[ActivityContext, Journal] = WeakKeyDictionary()


def journal_of(ctx: ActivityContext) -> Journal:
    journal = Journal(ctx.kube, ctx.settings.system_namespace, ctx.lock_owner.workflow_id)
    return _JOURNALS.setdefault(ctx, journal)


async def source_context(ctx: ActivityContext, resolved: ResolvedImport) -> SourceContext:
    """The source as it is now, so that a fix takes effect.

    If it was deleted, or now leads to another server, then as it was: the VM is still there.
    """
    address, credentials = await current_source(ctx.kube, ctx.settings, resolved.source)
    if credentials is None and (entry := await journal_of(ctx).read()):
        credentials = Credentials(f"the earlier Secret of {address}", entry.credentials)
    credentials = credentials or await credentials_of(ctx.kube, ctx.settings, address)
    return SourceContext(address, credentials, ctx.settings)


async def current_source(
    kube: Kube, settings: Settings, address: SourceAddress
) -> tuple[SourceAddress, Credentials | None]:
    """No credentials if its Secret is gone, or is now for another server."""
    kind, live = source_kind_named(address.kind), None
    with suppress(NotServed):
        live = await kube.get(kind, address.namespace, address.name)
    location = kind.spec.location_fields
    if live and any(live["spec"].get(name) != address.spec.get(name) for name in location):
        return address, None
    if live and dig(live, "status", "status") == "clusterReady":
        address = SourceAddress.of(live)
    with suppress(SecretMissing):
        return address, await credentials_of(kube, settings, address)
    return address, None


@asynccontextmanager
async def source_of(ctx: ActivityContext, resolved: ResolvedImport) -> AsyncIterator[Source]:
    async with open_source(await source_context(ctx, resolved)) as source:
        yield source


def source_lock(ctx: ActivityContext, vm: SourceVm) -> Lock | None:
    return ctx.lock(f"vm {vm.identity}") if vm.identity else None


def vm_index(ctx: ActivityContext) -> VmIndex:
    return ctx.env.shared(lambda: VmIndex(ctx.kube), key=VmIndex)


def volumes_of(ctx: ActivityContext, resolved: ResolvedImport) -> tuple[Destination, list[Volume]]:
    """The volumes that the destination fills. A `Direct` transfer has only claims."""
    indices = range(0 if resolved.spec.is_direct else len(resolved.disks))
    volumes = [volume_of(resolved, index, journal_of(ctx).key) for index in indices]
    return ClusterDestinations(ctx.kube), volumes


def claims_of(ctx: ActivityContext, resolved: ResolvedImport) -> Claims:
    return Claims(ctx.kube, resolved, journal_of(ctx).key)


def transfer_pod_of(ctx: ActivityContext, resolved: ResolvedImport) -> TransferPod:
    return TransferPod(ctx.kube, ctx.settings, resolved, journal_of(ctx).key)


def conversion_pod_of(
    ctx: ActivityContext, resolved: ResolvedImport, role: Role = "convert"
) -> ConversionPod:
    return ConversionPod(ctx.kube, ctx.settings, resolved, journal_of(ctx).key, role)


async def remove_pods(ctx: ActivityContext, resolved: ResolvedImport) -> Waiting | None:
    """Take the next step in deleting the transfer pod, and each conversion pod."""
    left = [await transfer_pod_of(ctx, resolved).remove()]
    for role in get_args(Role) if resolved.spec.convert_guest else ():
        left.append(await conversion_pod_of(ctx, resolved, role).remove())
    return next(filter(None, left), None)


def pod_changes(ctx: ActivityContext, resolved: ResolvedImport) -> list[WatchTarget]:
    roles = get_args(Role) if resolved.spec.convert_guest else ()
    changes = [conversion_pod_of(ctx, resolved, role).changes for role in roles]
    return [transfer_pod_of(ctx, resolved).changes, *changes]


def rehearsal_vm_of(ctx: ActivityContext, resolved: ResolvedImport) -> RehearsalVm:
    return RehearsalVm(ctx.kube, ctx.settings, resolved, journal_of(ctx).key)


async def remove_rehearsal_vm(ctx: ActivityContext, resolved: ResolvedImport) -> None:
    vm, seconds = rehearsal_vm_of(ctx, resolved), resolved.spec.timeouts.transfer_pod_seconds
    await ctx.wait_until(vm.remove, seconds=seconds, on=vm.changes, from_now=True)
