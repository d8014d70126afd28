"""The Source protocol for OpenStack."""

import secrets
import time
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import Field

from wherry.contracts.sources import ListedVm, SourceVm, SurveyedVm
from wherry.disks.writer import DiskWriter
from wherry.errors import BadTransfer, Permanent, Transient
from wherry.imports.notes import DiskNotes, NoteStore
from wherry.imports.source import Power, SourceContext
from wherry.net.addresses import parse_url
from wherry.net.dialer import Dialer
from wherry.net.tls import tls_context
from wherry.resources.imports import ImportSpec
from wherry.resources.models import Model, parse
from wherry.resources.sources import OpenstackSourceSpec
from wherry.util.threads import in_thread
from wherry.util.units import GIB
from wherry.util.waiting import Wait, Waiting, WaitTimedOut
from wherry.vendors.openstack import hardware, servers
from wherry.vendors.openstack.cloud import OVER_QUOTA, REFUSED, Cloud, translated
from wherry.vendors.openstack.download import download_image
from wherry.vendors.openstack.staging import FAILED, Staging

T = TypeVar("T")

# After this long an activity is retried, which shows in status what it is waiting for.
_QUIET_SECONDS = 120


class _Export(Model):
    """The note on one disk's temporary objects."""

    name: str
    of_volume: bool
    disk_revision: str = Field(alias="epoch")
    since: float


_EXPORTS = DiskNotes[_Export]("disk-", _Export.model_dump_json, _Export.model_validate_json)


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
        return [*await self.survey()]

    async def survey(self) -> list[SurveyedVm]:
        return await self._call(lambda cloud: list(hardware.listing(cloud)))

    async def describe(self, spec: ImportSpec) -> SourceVm:
        name, upload_format = spec.virtual_machine_name, self._spec.upload_image_format
        return await self._call(
            lambda cloud: hardware.describe(cloud, servers.find(cloud, name), spec, upload_format)
        )

    async def power(self, vm: SourceVm) -> Power:
        return await self._call(lambda cloud: servers.power(servers.resolve(cloud, vm)))

    async def shut_down(self, vm: SourceVm) -> None:
        await self._call(lambda cloud: servers.stop(cloud, vm))

    # Nova has one way to stop a server, and cuts power by itself if the guest takes too long.
    power_off = shut_down

    async def power_on(self, vm: SourceVm) -> None:
        def started(cloud: Cloud) -> Waiting | None:
            server = servers.resolve(cloud, vm)
            if server.status == "SHUTOFF" and server.task_state is None:
                cloud.nova.start_server(server)
            if server.status == "ACTIVE":
                return None
            return Waiting(f"Nova to start it: {servers.busy(server).message}")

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
        self, vm: SourceVm, index: int, spec: ImportSpec, writer: DiskWriter, notes: NoteStore
    ) -> str | None:
        disk_revision = await self.disk_revision(vm)
        export = (await _EXPORTS.read(notes)).get(index)
        if export and export.disk_revision != disk_revision:
            await self._remove(vm, index, export, notes)
            export = None
        if export is None:
            export = _Export(
                name=f"wherry-{vm.id[:8]}-disk-{index}-{secrets.token_hex(6)}",
                of_volume=vm.disks[index].id != hardware.ROOT_DISK,
                disk_revision=disk_revision,
                since=time.time(),
            )
            await _EXPORTS.write(notes, index, export)
        try:
            image = await self._stage(vm, index, export)
        except Transient as error:
            if error.reason == OVER_QUOTA and not await self._quota_may_return(vm, export):
                raise Permanent(error.reason, error.message) from None
            if error.reason not in (FAILED, REFUSED):
                raise
            await self._remove(vm, index, export, notes)
            raise BadTransfer(error.reason, error.message) from None
        # The objects stay until `tidy`: deleting them takes time, and the VM is off meanwhile.
        return await self._call(lambda cloud: download_image(cloud, image, writer), writer.stop)

    async def end_exports(self, vm: SourceVm, notes: NoteStore) -> None:
        def is_busy(cloud: Cloud) -> bool:
            return bool(servers.resolve(cloud, vm).task_state)

        # Nova does not start a server while it uploads its root disk. Any other image is left
        # for `tidy`, so that an outage of Glance does not keep the server off.
        for index, export in (await _EXPORTS.read(notes)).items():
            if not export.of_volume and await self._call(is_busy):
                await self._remove(vm, index, export, notes)

    async def tidy(self, vm: SourceVm, notes: NoteStore) -> None:
        for index, export in (await _EXPORTS.read(notes)).items():
            await self._remove(vm, index, export, notes)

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

        try:
            return await self._wait(advance, self._spec.upload_seconds, since=export.since)
        except WaitTimedOut as error:
            message = f"{error.message}; raise uploadImageTimeoutSeconds"
            raise Permanent(error.reason, message) from None

    async def _remove(self, vm: SourceVm, index: int, export: _Export, notes: NoteStore) -> None:
        staging = await self._staging(vm, export)
        remove = staging.remove_with_volumes if export.of_volume else staging.remove_images
        await self._settle(lambda _: remove())
        await _EXPORTS.delete(notes, index)

    async def _settle(self, check: Callable[[Cloud], Waiting | None]) -> None:
        try:
            await self._wait(check, _QUIET_SECONDS, since=time.time())
        except WaitTimedOut as error:
            raise Transient("OpenstackBusy", f"still waiting for {error.what}") from None

    async def _wait(self, check: Callable[[Cloud], T | Waiting], seconds: int, since: float) -> T:
        wait = Wait(
            first_interval=self._settings.poll_seconds,
            backoff=1.2,
            interval=self._spec.longest_pause,
            timeout=seconds,
            elapsed=lambda: time.time() - since,
        )
        return await wait.until(lambda: self._call(check))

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
