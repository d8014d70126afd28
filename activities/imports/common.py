"""What the import's steps share."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from activities.runtime import Attempt
from wherry.contracts.base import StatusUpdate
from wherry.contracts.imports import DiskJob, Plan
from wherry.contracts.sources import SourceAddress, SourceVm
from wherry.destinations import destination
from wherry.destinations.base import Destination, Volume, volume_of
from wherry.hypervisors.source import Source, SourceContext, credentials_of, open_source
from wherry.imports.journal import Journal
from wherry.kube.client import Kube
from wherry.kube.errors import NotServed
from wherry.kube.locks import Lock
from wherry.kube.secrets import Credentials, SecretMissing
from wherry.resources.base import Object, dig
from wherry.resources.sources import SOURCE_KINDS
from wherry.settings import Settings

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


async def show_percent(at: Attempt, job: DiskJob, leg: str, percent: int) -> None:
    """Report one disk's progress on the leg `exported` or `delivered`."""
    message = f"disk {job.index}: {percent}% {leg}"
    if message == at.heartbeat.message:
        return
    at.beat(message=message, item=job.disk.name, done=job.disk.capacity * percent // 100)
    at.beat(total=job.disk.capacity)
    fields = {"diskImportStatus": [{"diskName": job.disk.name, f"{leg}Percent": percent}]}
    await at.show(StatusUpdate(owner=job.owner, fields=fields), _total_progress)


def _total_progress(status: Object) -> None:
    # The export counts for four fifths: a lease is much slower than the cluster's own network.
    disks = status["diskImportStatus"]
    done = sum(
        (4 * disk.get("exportedPercent", 0) + disk.get("deliveredPercent", 0))
        * disk.get("diskSize", 0)
        for disk in disks
    )
    total = 5 * sum(disk.get("diskSize", 0) for disk in disks)
    status["progress"] = f"{min(99, done // max(total, 1))}%"
