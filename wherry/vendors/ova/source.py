"""The Source protocol for an OVA. Nothing runs there, so there is nothing to stop or restore."""

import base64
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from wherry.contracts.sources import ListedVm, SourceVm, SurveyedDisk, SurveyedVm
from wherry.disks.writer import DiskWriter
from wherry.errors import WherryError
from wherry.imports.notes import NoteStore
from wherry.imports.source import Power, SourceContext
from wherry.net.addresses import parse_url
from wherry.net.dialer import Dialer
from wherry.net.tls import tls_context
from wherry.resources.findings import Finding
from wherry.resources.imports import ImportSpec
from wherry.resources.models import parse
from wherry.resources.sources import OvaSourceSpec
from wherry.util.names import digest
from wherry.util.threads import in_thread
from wherry.vendors.ova.descriptor import Descriptor
from wherry.vendors.ova.package import Package
from wherry.vendors.ova.remote import RemoteFile, replaced
from wherry.vendors.ova.text import BadOva

T = TypeVar("T")

# The first release exports a disk by its place in an order of its own. With this in a VM's id it
# takes the file for another and refuses it, where it would have swapped two disks.
_REORDERED = "-reordered"


class OvaSource:
    def __init__(self, context: SourceContext) -> None:
        self._spec = parse(OvaSourceSpec, context.address.spec, context.address)
        self._context = context

    async def probe(self) -> None:
        # By GET: a signed URL is good for one method only.
        await self._with_file(lambda _: None)

    async def list_vms(self) -> list[ListedVm]:
        return [*await self.survey()]

    async def survey(self) -> list[SurveyedVm]:
        def read(file: RemoteFile) -> list[SurveyedVm]:
            descriptor = Package(file, self._spec.deployment_option).descriptor
            return [_surveyed(descriptor, name) for name in descriptor.names]

        return await self._with_file(read)

    async def describe(self, spec: ImportSpec) -> SourceVm:
        def read(file: RemoteFile) -> SourceVm:
            package, name = Package(file, self._spec.deployment_option), spec.virtual_machine_name
            reordered = package.descriptor.appliance(name).reordered
            known_by = {"id": self._identify(file, package) + _REORDERED * reordered, "name": name}
            return package.describe(name).model_copy(update=known_by)

        return await self._with_file(read)

    async def power(self, vm: SourceVm) -> Power:
        return Power.OFF

    async def shut_down(self, vm: SourceVm) -> None:
        """A file is always off."""

    power_off = power_on = shut_down

    async def has_disks(self, vm: SourceVm) -> bool:
        # A web server may be gone for good, and no VM there is waiting to be switched on.
        with suppress(WherryError):
            return bool(await self._with_file(lambda file: self._same_package(file, vm)))
        return False

    async def disk_revision(self, vm: SourceVm, earlier: str | None = None) -> str:
        # Each export checks the file against this, so the server is not needed after the last.
        return vm.id

    async def export(
        self, vm: SourceVm, index: int, spec: ImportSpec, writer: DiskWriter, notes: NoteStore
    ) -> str | None:
        def copy(file: RemoteFile) -> str | None:
            writer.on_stop(file.interrupt)
            file.paced = writer.paced
            package = self._same_package(file, vm)
            ids = [disk.id for disk in package.descriptor.appliance(vm.name).disks]
            return package.export(ids.index(vm.disks[index].id), writer, vm.name)

        return await self._with_file(copy, writer.stop)

    async def end_exports(self, vm: SourceVm, notes: NoteStore) -> None:
        """A download leaves nothing at the server."""

    tidy = end_exports

    async def close(self) -> None:
        """Each call closes its own connection."""

    def _same_package(self, file: RemoteFile, vm: SourceVm) -> Package:
        package = Package(file, self._spec.deployment_option)
        if self._identify(file, package) != vm.id.removesuffix(_REORDERED):
            raise replaced()
        return package

    def _identify(self, file: RemoteFile, package: Package) -> str:
        return digest(file.version or "", package.digest, self._spec.deployment_option or "")

    async def _with_file(
        self, work: Callable[[RemoteFile], T], interrupt: Callable[[], object] | None = None
    ) -> T:
        spec, secret = self._spec, self._context.credentials.values
        parse_url(spec.url, "spec.url")
        headers = {}
        if secret.get("username") and "password" in secret:
            login = base64.b64encode(f"{secret['username']}:{secret['password']}".encode())
            headers["Authorization"] = f"Basic {login.decode()}"
        context = await in_thread(
            lambda: tls_context(secret.get("ca.crt"), insecure=spec.insecure_skip_tls_verify)
        )
        dialer = Dialer(context, self._context.settings.allow_loopback_urls)
        file = RemoteFile(dialer, spec.url, headers, spec.http_timeout_seconds or None)

        def call() -> T:
            with file:
                return work(file)

        return await in_thread(call, interrupt or file.interrupt)


def _surveyed(descriptor: Descriptor, name: str) -> SurveyedVm:
    try:
        vm = descriptor.appliance(name).vm
    except BadOva as error:
        return SurveyedVm(name=name, findings=[Finding.error(error.reason, error.message)])
    return SurveyedVm(
        name=name,
        cpus=vm.cpus,
        memory_mib=vm.memory_mib,
        capacity=sum(disk.capacity for disk in vm.disks),
        disks=[SurveyedDisk(capacity=disk.capacity) for disk in vm.disks],
        guest_os=vm.guest_os or None,
        firmware=vm.firmware,
        networks=list(dict.fromkeys(nic.network for nic in vm.nics)),
    )
