"""The Source protocol for OpenStack."""

import asyncio
import secrets
import time
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import Field

from wherry.contracts.sources import ListedVm, SourceVm
from wherry.disks.writer import DiskWriter
from wherry.errors import BadTransfer, Permanent, Transient
from wherry.imports.source import Notes, Power, SourceContext
from wherry.net.addresses import parse_url
from wherry.net.dialer import Dialer
from wherry.net.tls import tls_context
from wherry.resources.imports import ImportSpec
from wherry.resources.models import Model, parse
from wherry.resources.sources import OpenstackSourceSpec
from wherry.util.threads import in_thread
from wherry.util.units import GIB
from wherry.vendors.openstack import hardware, servers
from wherry.vendors.openstack.cloud import OVER_QUOTA, REFUSED, Cloud, translated
from wherry.vendors.openstack.download import download_image
from wherry.vendors.openstack.staging import FAILED, Pending, Staging

T = TypeVar("T")

# After this long a step is retried, which shows in status what it is waiting for.
_QUIET_SECONDS = 120


class _Export(Model):
    """The note on one disk's temporary objects."""

    name: str
    of_volume: bool
    disk_revision: str = Field(alias="epoch")
    since: float


class OpenstackSource:
    def __init__(self, context: SourceContext) -> None:
        self._spec = parse(OpenstackSourceSpec, context.address.spec, context.address)
        self._host = parse_url(self._spec.endpoint, "spec.endpoint").netloc
        self._credentials, self._settings = context.credentials, context.settings
        self._cloud: Cloud | None = None

    async def probe(self) -> None:
        def ask_each(cloud: Cloud) -> None:
            next(cloud.nova.servers(False, limit=1), None)
            next(cloud.glance.images(limit=1), None)
            next(cloud.neutron.networks(limit=1), None)

        await self._call(ask_each)

    async def list_vms(self) -> list[ListedVm]:
        return await self._call(lambda cloud: list(hardware.listing(cloud)))

    async def describe(self, spec: ImportSpec) -> SourceVm:
        name = spec.virtual_machine_name
        return await self._call(
            lambda cloud: hardware.describe(cloud, servers.find(cloud, name), spec)
        )

    async def power(self, vm: SourceVm) -> Power:
        return await self._call(lambda cloud: servers.power(servers.resolve(cloud, vm)))

    async def shut_down(self, vm: SourceVm) -> None:
        await self._call(lambda cloud: servers.stop(cloud, vm))

    # Nova has one way to stop a server, and cuts power by itself if the guest takes too long.
    power_off = shut_down

    async def power_on(self, vm: SourceVm) -> None:
        def started(cloud: Cloud) -> Pending | None:
            server = servers.resolve(cloud, vm)
            if server.status == "SHUTOFF" and server.task_state is None:
                cloud.nova.start_server(server)
            if server.status == "ACTIVE":
                return None
            return Pending(f"Nova to start it: {servers.busy(server).message}")

        await self._settle(started)

    async def has_disks(self, vm: SourceVm) -> bool:
        return await self._call(
            lambda cloud: hardware.has_disks(cloud, servers.resolve(cloud, vm), vm.disks)
        )

    async def disk_revision(self, vm: SourceVm, earlier: str | None = None) -> str:
        def read(cloud: Cloud) -> str:
            server = servers.resolve(cloud, vm)
            if not hardware.has_disks(cloud, server, vm.disks):
                raise Permanent("SourceChanged", f"the disks of {vm.name} changed after preflight")
            return servers.last_run(cloud, server)

        return await self._call(read)

    async def export(
        self, vm: SourceVm, index: int, spec: ImportSpec, writer: DiskWriter, notes: Notes
    ) -> str | None:
        key, disk_revision = f"disk-{index}", await self.disk_revision(vm)
        export = (await _exports(notes)).get(key)
        if export and export.disk_revision != disk_revision:
            await self._remove(vm, key, export, notes)
            export = None
        if export is None:
            export = _Export(
                name=f"wherry-{vm.id[:8]}-disk-{index}-{secrets.token_hex(6)}",
                of_volume=vm.disks[index].id != hardware.ROOT_DISK,
                disk_revision=disk_revision,
                since=time.time(),
            )
            await notes.note(key, export.model_dump_json())
        try:
            image = await self._stage(vm, index, export)
        except Transient as error:
            if error.reason == OVER_QUOTA and not await self._quota_may_return(vm, export):
                raise Permanent(error.reason, error.message) from None
            if error.reason not in (FAILED, REFUSED):
                raise
            await self._remove(vm, key, export, notes)
            raise BadTransfer(error.reason, error.message) from None
        # The objects stay until `tidy`: deleting them takes time, and the VM is off meanwhile.
        return await self._call(lambda cloud: download_image(cloud, image, writer), writer.stop)

    async def end_exports(self, vm: SourceVm, notes: Notes) -> None:
        def is_busy(cloud: Cloud) -> bool:
            return bool(servers.resolve(cloud, vm).task_state)

        # Nova does not start a server while it uploads its root disk. Any other image is left
        # for `tidy`, so that an outage of Glance does not keep the server off.
        for key, export in (await _exports(notes)).items():
            if not export.of_volume and await self._call(is_busy):
                await self._remove(vm, key, export, notes)

    async def tidy(self, vm: SourceVm, notes: Notes) -> None:
        for key, export in (await _exports(notes)).items():
            await self._remove(vm, key, export, notes)

    async def close(self) -> None:
        cloud, self._cloud = self._cloud, None
        if cloud:
            cloud.close()

    async def _staging(self, vm: SourceVm, export: _Export) -> Staging:
        return await self._call(lambda cloud: Staging(cloud, export.name, vm.id))

    async def _quota_may_return(self, vm: SourceVm, export: _Export) -> bool:
        staging = await self._staging(vm, export)
        return export.of_volume and await self._call(lambda _: staging.others_are_exporting())

    async def _stage(self, vm: SourceVm, index: int, export: _Export) -> Any:
        staging, disk = await self._staging(vm, export), vm.disks[index]

        def advance(cloud: Cloud) -> Any:
            if not export.of_volume:
                return staging.image_of_root(servers.resolve(cloud, vm))
            size, disk_format = disk.capacity // GIB, self._spec.upload_image_format
            return staging.image_of_volume(disk.id, size, disk_format)

        seconds = self._spec.upload_seconds
        image = await self._poll(advance, export.since + seconds)
        if isinstance(image, Pending):
            message = f"gave up after {seconds} s of waiting for {image.what}"
            raise Permanent("TimedOut", f"{message}; raise uploadImageTimeoutSeconds")
        return image

    async def _remove(self, vm: SourceVm, key: str, export: _Export, notes: Notes) -> None:
        staging = await self._staging(vm, export)
        remove = staging.remove_with_volumes if export.of_volume else staging.remove_images
        await self._settle(lambda _: remove())
        await notes.note(key, None)

    async def _settle(self, check: Callable[[Cloud], Pending | None]) -> None:
        if pending := await self._poll(check, time.time() + _QUIET_SECONDS):
            raise Transient("OpenstackBusy", f"still waiting for {pending.what}")

    async def _poll(self, check: Callable[[Cloud], T], deadline: float) -> T:
        """The first result that is not Pending, or the last before the deadline."""
        pause, before = 0.0, None
        while isinstance(result := await self._call(check), Pending) and time.time() < deadline:
            pause = pause * 1.2 if result == before else self._settings.poll_seconds
            pause, before = min(pause, self._spec.longest_pause), result
            await asyncio.sleep(pause)
        return result

    async def _call(
        self, work: Callable[[Cloud], T], interrupt: Callable[[], object] | None = None
    ) -> T:
        def call() -> T:
            with translated(self._host):
                return work(self._cloud or self._connect())

        return await in_thread(call, interrupt)

    def _connect(self) -> Cloud:
        insecure = self._spec.insecure_skip_tls_verify
        context = tls_context(self._credentials.values.get("ca_cert"), insecure=insecure)
        dialer = Dialer(context, self._settings.allow_loopback_urls, "ca_cert")
        self._cloud = Cloud(self._spec, self._credentials, dialer)
        self._cloud.log_in()
        return self._cloud


async def _exports(notes: Notes) -> dict[str, _Export]:
    noted = await notes.read_notes()
    return {key: _Export.model_validate_json(note) for key, note in noted.items()}
