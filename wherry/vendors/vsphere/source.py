"""The Source protocol for vSphere."""

import asyncio
from collections.abc import AsyncIterator, Callable, Container
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, TypeVar
from urllib.parse import unquote

from pyVmomi import vim

from wherry.contracts.sources import ListedVm, SourceDisk, SourceVm, SurveyedVm
from wherry.disks.random_access import RandomAccessDisk, copy_disk
from wherry.disks.writer import DiskWriter
from wherry.errors import Permanent, Transient, WherryError
from wherry.imports.notes import DiskNotes, NoteStore
from wherry.imports.readers.cross_check import Sample, SampleComplete
from wherry.imports.source import Power, SourceContext, VmGone
from wherry.imports.warm.snapshots import Snapshots
from wherry.net.addresses import parse_url
from wherry.net.dialer import Dialer
from wherry.net.tls import tls_context
from wherry.resources.imports import ImportSpec
from wherry.resources.models import parse
from wherry.resources.sources import VmwareSourceSpec
from wherry.util.threads import in_thread
from wherry.vendors.vsphere import (
    findings,
    guest_network,
    hardware,
    inventory,
    listing,
    warm_findings,
)
from wherry.vendors.vsphere.lease import LeaseRefused, export_disk
from wherry.vendors.vsphere.lease_pool import LeasePool
from wherry.vendors.vsphere.power import power_of, switch
from wherry.vendors.vsphere.readers import Readers, Reading
from wherry.vendors.vsphere.session import Session, translated
from wherry.vendors.vsphere.snapshot import VsphereSnapshot
from wherry.vendors.vsphere.snapshots import VsphereSnapshots

T = TypeVar("T")

# For so many polls after a lease of ours has ended, it may still be why the next is refused.
_GRACE_POLLS = 5
# The cookie of the login that holds each disk's lease.
_LOGINS = DiskNotes[str]("login-", str, str)
_CROSS_CHECKED = "reader-cross-checked"


class VsphereSource:
    def __init__(self, context: SourceContext) -> None:
        self._spec = parse(VmwareSourceSpec, context.address.spec, context.address)
        self._context, self._credentials = context, context.credentials
        self._allow_loopback = context.settings.allow_loopback_urls
        self._poll_seconds = context.settings.poll_seconds
        self._session: Session | None = None

    async def probe(self) -> None:
        await self._call(lambda session: inventory.datacenter(session, self._spec.dc))

    async def list_vms(self) -> list[ListedVm]:
        return await self._call(lambda session: list(listing.names(session, self._spec.dc)))

    async def survey(self) -> list[SurveyedVm]:
        return await self._call(lambda session: list(listing.survey(session, self._spec.dc)))

    async def describe(self, spec: ImportSpec) -> SourceVm:
        def read(session: Session) -> SourceVm:
            place = self._spec.dc, spec.folder, spec.virtual_machine_name
            return self._describe(session, inventory.find_vm(session, *place), spec)

        return await self._call(read)

    async def describe_again(self, vm: SourceVm, spec: ImportSpec) -> SourceVm:
        now = await self._call(lambda session: self._describe(session, _resolve(session, vm), spec))
        return now.model_copy(update={"name": vm.name})

    async def power(self, vm: SourceVm) -> Power:
        return await self._on(vm, power_of)

    async def shut_down(self, vm: SourceVm) -> None:
        def ask(found: Any) -> None:
            # Tools stop while a guest shuts down. If they never ran, the timeout cuts power.
            with suppress(vim.fault.ToolsUnavailable, vim.fault.InvalidPowerState):
                found.ShutdownGuest()

        await self._on(vm, ask)

    async def power_off(self, vm: SourceVm) -> None:
        await self._on(vm, lambda found: switch(found.PowerOffVM_Task))

    async def power_on(self, vm: SourceVm) -> None:
        await self._on(vm, lambda found: switch(found.PowerOnVM_Task))

    async def has_disks(self, vm: SourceVm) -> bool:
        now = await self._on(vm, lambda found: hardware.disks(found.config))
        capacities = {disk.id: disk.capacity for disk in now}
        return all(capacities.get(disk.id, 0) >= disk.capacity for disk in vm.disks)

    async def disk_revision(self, vm: SourceVm, earlier: str | None = None) -> str:
        def read(session: Session) -> str:
            found = _resolve(session, vm)
            now = {(disk.id, disk.capacity) for disk in hardware.disks(found.config)}
            if now != {(disk.id, disk.capacity) for disk in vm.disks}:
                raise Permanent("SourceChanged", f"the disks of {vm.name} changed after preflight")
            event = inventory.last_power_on(session, found)
            # vSphere purges its oldest events. A power-on since then would be a newer one.
            return earlier if earlier and not event else f"power-on-{event}"

        return await self._call(read)

    async def export(
        self, vm: SourceVm, index: int, spec: ImportSpec, writer: DiskWriter, notes: NoteStore
    ) -> str | None:
        if spec.disk_reader == "ExportLease":
            return await self._export_by_lease(vm, index, spec, writer, notes)
        copy = partial(copy_disk, capacity=vm.disks[index].capacity, writer=writer)
        await self.read_disk(vm, index, spec, notes, copy, writer.stop)
        return None

    async def read_disk(
        self,
        vm: SourceVm,
        index: int,
        spec: ImportSpec,
        notes: NoteStore,
        work: Callable[[RandomAccessDisk], object],
        stop: Callable[[], object],
    ) -> None:
        reading = Reading(stop)

        def read(session: Session) -> None:
            readers = self._readers(session, vm, spec)
            device = hardware.disk_devices(readers.vm.config)[vm.disks[index].id]
            with readers.open(device) as disk:
                work(reading.of(disk))

        # A download and an NFC open of one file exclude each other, so the other disks wait.
        leases = LeasePool.of(vm.identity or vm.id, self._spec.streams_for(len(vm.disks)))
        async with leases.cross_checking:
            await self._cross_check(vm, spec, notes, None)
        async with leases.slot():
            await self.close()  # The wait may outlast an idle login.
            await self._call(read, reading.interrupt)

    def snapshots(self, vm: SourceVm, spec: ImportSpec, notes: NoteStore) -> Snapshots:
        async def call(work: Callable[[Readers], T]) -> T:
            return await self._call(lambda session: work(self._readers(session, vm, spec)))

        end_exports = partial(self.end_exports, vm, notes)
        return VsphereSnapshots(
            call, notes, end_exports, partial(self._cross_check, vm, spec, notes)
        )

    async def _cross_check(
        self, vm: SourceVm, spec: ImportSpec, notes: NoteStore, snapshot: VsphereSnapshot | None
    ) -> None:
        """On the first disk that holds any data."""
        if _CROSS_CHECKED in await notes.read_notes():
            return
        ref, reading = snapshot.ref if snapshot else None, Reading()

        def compare(sample: Sample, disk: SourceDisk, session: Session) -> None:
            readers = self._readers(session, vm, spec)
            devices = snapshot.devices if snapshot else hardware.disk_devices(readers.vm.config)
            with readers.open(devices[disk.id], ref) as opened:
                name = f"{disk.name} by {spec.disk_reader}"
                sample.require_same(reading.of(opened), disk.capacity, name)

        for index, disk in enumerate(vm.disks):
            # An export ends its login, and the snapshot needs this one.
            exporter, sample = VsphereSource(self._context), Sample()
            try:
                with suppress(SampleComplete):
                    await exporter._export_by_lease(vm, index, spec, sample, notes, ref)
            finally:
                await exporter.close()
            await self.end_exports(vm, notes)
            if sample.pieces:
                await self._call(partial(compare, sample, disk), reading.interrupt)
                break
        await notes.write_note(_CROSS_CHECKED, "true")

    def _readers(self, session: Session, vm: SourceVm, spec: ImportSpec) -> Readers:
        return Readers(self._context, spec, session, _resolve(session, vm))

    async def _export_by_lease(
        self,
        vm: SourceVm,
        index: int,
        spec: ImportSpec,
        writer: DiskWriter,
        notes: NoteStore,
        snapshot: Any = None,
    ) -> str | None:
        def copy(session: Session) -> str | None:
            found = _resolve(session, vm)
            exported = vim.vm.Snapshot(snapshot._moId, session.stub) if snapshot else found
            return export_disk(session, exported, vm.disks, index, writer, spec.overrides.esxi_host)

        leases = LeasePool.of(vm.identity or vm.id, self._spec.streams_for(len(vm.disks)))
        while True:
            await self.close()  # The wait may outlast an idle login.
            async with leases.slot(), self._login_on_record(index, notes, leases):
                refusal = None
                try:
                    return await self._call(copy, writer.stop)
                except LeaseRefused as error:
                    refusal = error
                finally:
                    if refusal is None:
                        leases.lease_ended()
                if not leases.explains_refusal(_GRACE_POLLS * self._poll_seconds):
                    raise refusal.otherwise
            await asyncio.sleep(self._poll_seconds)

    async def end_exports(self, vm: SourceVm, notes: NoteStore) -> None:
        await self._end_logins(notes, but=())

    tidy = end_exports

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await in_thread(session.abandon)

    def _connect(self) -> Session:
        insecure = self._spec.insecure_skip_tls_verify
        context = tls_context(self._credentials.values.get("caCert"), insecure=insecure)
        return Session(self._spec.endpoint, Dialer(context, self._allow_loopback, "caCert"))

    async def _blocking(
        self, work: Callable[[], T], interrupt: Callable[[], object] | None = None
    ) -> T:
        def call() -> T:
            with translated(parse_url(self._spec.endpoint, "spec.endpoint", ("https",)).netloc):
                return work()

        return await in_thread(call, interrupt)

    async def _call(
        self, work: Callable[[Session], T], interrupt: Callable[[], object] | None = None
    ) -> T:
        def call() -> T:
            if self._session is None:
                login = [self._credentials.require(key) for key in ("username", "password")]
                session = self._connect()
                session.log_in(*login)
                self._session = session
            return work(self._session)

        return await self._blocking(call, interrupt)

    async def _on(self, vm: SourceVm, work: Callable[[Any], T]) -> T:
        return await self._call(lambda session: work(_resolve(session, vm)))

    @asynccontextmanager
    async def _login_on_record(
        self, index: int, notes: NoteStore, leases: LeasePool
    ) -> AsyncIterator[None]:
        """A lease belongs to a login, and keeps the VM from starting or from granting another.
        Whoever follows a crash can end it only by that login's cookie."""
        cookie = await self._call(lambda session: session.cookie)
        leases.cookies.add(cookie)
        try:
            async with leases.noting:
                await self._end_logins(notes, but=leases.cookies)
                await _LOGINS.write(notes, index, cookie)
            yield
            await self.close()
            with suppress(WherryError):  # Not worth a finished disk; `tidy` sees to the rest.
                await _LOGINS.delete(notes, index)
        finally:
            leases.cookies.remove(cookie)

    async def _end_logins(self, notes: NoteStore, but: Container[str]) -> None:
        def log_out(cookie: str) -> None:
            self._connect().log_out(cookie)

        for index, cookie in (await _LOGINS.read(notes)).items():
            if cookie not in but:
                await self._blocking(partial(log_out, cookie))
                await _LOGINS.delete(notes, index)

    def _describe(self, session: Session, found: Any, spec: ImportSpec) -> SourceVm:
        config, runtime = found.config, found.runtime
        if problem := findings.inaccessible(spec.virtual_machine_name, config, runtime):
            raise Permanent(problem.reason, f"{problem.message}; {problem.remedy}")
        skip, running = spec.skip_preflight_checks, runtime.powerState == "poweredOn"
        host = runtime.host.summary.config
        address = host.name if host.port == 443 else f"{host.name}:{host.port}"
        problems = [
            *hardware.blockers(config),
            *hardware.dropped(config),
            *findings.of_images(config, look=not skip),
            *findings.of_power(
                found, spec.virtual_machine_name, needs_tools=not (skip or spec.force_power_off)
            ),
            *findings.of_privileges(
                session,
                found,
                warm_findings.privileges(found, spec),
                running=runtime.powerState != "poweredOff",
            ),
            *([] if skip else findings.of_licence(session)),
            *findings.of_host(session, spec.overrides.esxi_host, address),
        ]
        if spec.warm:
            problems += warm_findings.of_snapshots(found, spec.virtual_machine_name)
        if spec.disk_reader == "NFC":
            problems += warm_findings.of_nfc(Readers(self._context, spec, session, found))
        nics = hardware.nics(config, inventory.network_names_of(found), running=running)
        return SourceVm(
            id=found._moId,
            name=unquote(config.name),
            identity=config.instanceUuid or config.uuid,
            host=address,
            folder=spec.folder.strip("/"),
            running=running,
            # What Tools reports is installed counts for more than what the VM was made for.
            guest_os=found.guest.guestFullName or config.guestFullName or config.guestId,
            cpus=config.hardware.numCPU,
            cores_per_socket=config.hardware.numCoresPerSocket or 1,
            memory_mib=config.hardware.memoryMB,
            firmware="efi" if config.firmware == "efi" else "bios",
            firmware_uuid=hardware.smbios_uuid(config),
            firmware_serial=hardware.smbios_serial(config),
            secure_boot=bool(config.bootOptions and config.bootOptions.efiSecureBootEnabled),
            tpm=hardware.has_tpm(config),
            disks=hardware.disks(config, found.layoutEx),
            nics=guest_network.added(nics, config, found.guest) if spec.minds_guest else nics,
            findings=problems,
        )


def _resolve(session: Session, vm: SourceVm) -> Any:
    """By id, which survives a rename; but an ESXi host may give an id to another VM."""
    found = vim.VirtualMachine(vm.id, session.stub)
    if (config := found.config) is None:
        raise Transient("SourceVmInaccessible", f"vSphere cannot reach the files of {vm.name}")
    if (config.instanceUuid or config.uuid) != vm.identity:
        raise VmGone("SourceVmNotFound", f"{vm.name} no longer exists at {session.host}")
    return found
