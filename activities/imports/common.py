"""What the import's steps share."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from activities.common.context import Attempt
from wherry.contracts.imports import Plan
from wherry.contracts.sources import SourceAddress, SourceVm
from wherry.imports.destination import Destination, Volume, volume_of
from wherry.imports.journal import Journal
from wherry.imports.source import Source, SourceContext, credentials_of, open_source
from wherry.kube.client import Kube
from wherry.kube.errors import NotServed
from wherry.kube.locks import Lock
from wherry.kube.secrets import Credentials, SecretMissing
from wherry.resources.objects import dig
from wherry.resources.sources import SOURCE_KINDS
from wherry.settings import Settings
from wherry.vendors.destinations import destination

_PLACE = ("endpoint", "region", "url")


def journal_of(at: Attempt) -> Journal:
    return Journal(at.kube, at.settings.system_namespace, at.holder.workflow_id)


async def source_context(at: Attempt, plan: Plan) -> SourceContext:
    """The source as it is now, so that a fix takes effect.

    If it was deleted, or now leads to another server, then as it was: the VM is still there.
    """
    address, credentials = await current_source(at.kube, at.settings, plan.source)
    if credentials is None and (entry := await journal_of(at).read()):
        credentials = Credentials(f"the earlier Secret of {address}", entry.credentials)
    credentials = credentials or await credentials_of(at.kube, at.settings, address)
    return SourceContext(address, credentials, at.settings)


async def current_source(
    kube: Kube, settings: Settings, address: SourceAddress
) -> tuple[SourceAddress, Credentials | None]:
    """No credentials if its Secret is gone, or is now for another server."""
    live = None
    with suppress(NotServed):
        live = await kube.get(SOURCE_KINDS[address.kind.lower()], address.namespace, address.name)
    if live and any(live["spec"].get(name) != address.spec.get(name) for name in _PLACE):
        return address, None
    if live and dig(live, "status", "status") == "clusterReady":
        address = SourceAddress.of(live)
    with suppress(SecretMissing):
        return address, await credentials_of(kube, settings, address)
    return address, None


@asynccontextmanager
async def source_of(at: Attempt, plan: Plan) -> AsyncIterator[Source]:
    async with open_source(await source_context(at, plan)) as source:
        yield source


def source_claim(at: Attempt, vm: SourceVm) -> Lock | None:
    return at.lock(f"vm {vm.identity}") if vm.identity else None


def volumes_of(at: Attempt, plan: Plan) -> tuple[Destination, list[Volume]]:
    volumes = [volume_of(plan, index, journal_of(at).key) for index in range(len(plan.disks))]
    return destination(plan.destination, at.kube), volumes
