"""The Source protocol for vSphere."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import unquote

from pyVmomi import vim, vmodl

from wherry.addresses import parse_url
from wherry.contracts.sources import ListedVm, SourceVm
from wherry.disks.transfer import Transfer
from wherry.download import Dialer, tls_context
from wherry.errors import Permanent, Transient, WherryError
from wherry.hypervisors.source import Notes, Power, SourceContext, VmGone
from wherry.hypervisors.vsphere import hardware, inventory
from wherry.hypervisors.vsphere.lease import export_disk
from wherry.hypervisors.vsphere.session import Session, translated
from wherry.resources.base import parse
from wherry.resources.imports import Finding, ImportSpec
from wherry.resources.sources import VmwareSourceSpec
from wherry.threads import in_thread

T = TypeVar("T")

_TASK_SECONDS = 600
_TOOLS_RUNNING = ("guestToolsRunning", "guestToolsExecutingScripts")


class VsphereSource:
    def __init__(self, context: SourceContext) -> None:
        self._spec = parse(VmwareSourceSpec, context.address.spec, context.address)
        self._credentials = context.credentials
        self._allow_loopback = context.settings.allow_loopback_urls
        self._session: Session | None = None

    async def probe(self) -> None:
        await self._call(lambda session: inventory.datacenter(session, self._spec.dc))

    async def list_vms(self) -> list[ListedVm]:
        def read(session: Session) -> list[ListedVm]:
            found = inventory.vms(session, self._spec.dc, "config", "runtime", "guest")
            return [_listed(folder, vm) for folder, vm in found]

        return await self._call(read)

    async def describe(self, spec: ImportSpec) -> SourceVm:
        return await self._call(lambda session: self._describe(session, spec))

    async def power(self, vm: SourceVm) -> Power:
        return await self._on(vm, _power)

    async def shut_down(self, vm: SourceVm) -> None:
        def ask(found: Any) -> None:
            # Tools stop while a guest shuts down. If they never ran, the timeout cuts power.
            with suppress(vim.fault.ToolsUnavailable, vim.fault.InvalidPowerState):
                found.ShutdownGuest()

        await self._on(vm, ask)

    async def power_off(self, vm: SourceVm) -> None:
        await self._on(vm, lambda found: _switch(found.PowerOffVM_Task))

    async def power_on(self, vm: SourceVm) -> None:
        await self._on(vm, lambda found: _switch(found.PowerOnVM_Task))

    async def epoch(self, vm: SourceVm) -> str:
        def read(session: Session) -> str:
            found = _resolve(session, vm)
            now = {(disk.id, disk.capacity) for disk in hardware.disks(found.config)}
            if now != {(disk.id, disk.capacity) for disk in vm.disks}:
                raise Permanent("SourceChanged", f"the disks of {vm.name} changed after preflight")
            return f"power-on-{inventory.last_power_on(session, found)}"

        return await self._call(read)

    async def export(
        self, vm: SourceVm, index: int, spec: ImportSpec, transfer: Transfer, notes: Notes
    ) -> str | None:
        # A lease belongs to a login, and keeps the VM from starting. Whoever follows a crash
        # can end it only by that login's cookie.
        name = f"login-{index}"
        if orphan := (await notes.read_notes()).get(name):
            await self._end_login(orphan)
        await notes.note(name, await self._call(lambda session: session.cookie))
        digest = await self._call(
            lambda session: export_disk(
                session, _resolve(session, vm), vm.disks[index], transfer, spec.overrides.esxi_host
            ),
            transfer.stop,
        )
        await self.close()
        with suppress(WherryError):  # Not worth a finished disk; `tidy` sees to the rest.
            await notes.note(name, None)
        return digest

    async def end_exports(self, vm: SourceVm, notes: Notes) -> None:
        for name, cookie in (await notes.read_notes()).items():
            await self._end_login(cookie)
            await notes.note(name, None)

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

    async def _end_login(self, cookie: str) -> None:
        await self._blocking(lambda: self._connect().log_out(cookie))

    def _describe(self, session: Session, spec: ImportSpec) -> SourceVm:
        found = inventory.find_vm(session, self._spec.dc, spec.folder, spec.virtual_machine_name)
        config, runtime = found.config, found.runtime
        if problem := _inaccessible(spec.virtual_machine_name, config, runtime):
            raise Permanent(problem.reason, f"{problem.message}; {problem.remedy}")
        needs_tools = not (spec.force_power_off or spec.skip_preflight_checks)
        networks = {
            network._moId: name
            for network, name in inventory.names(session, session.content.rootFolder, vim.Network)
        }
        host = runtime.host.summary.config
        address = host.name if host.port == 443 else f"{host.name}:{host.port}"
        findings = [
            *hardware.blockers(config),
            *_power_findings(found, spec.virtual_machine_name, needs_tools=needs_tools),
            *_privilege_findings(session, found, running=runtime.powerState != "poweredOff"),
            *_network_findings(spec, set(networks.values())),
            *_host_findings(session, spec.overrides.esxi_host, address),
        ]
        return SourceVm(
            id=found._moId,
            name=unquote(config.name),
            identity=config.instanceUuid or config.uuid,
            host=address,
            folder=spec.folder.strip("/"),
            running=runtime.powerState == "poweredOn",
            guest_os=config.guestFullName or config.guestId,
            cpus=config.hardware.numCPU,
            cores_per_socket=config.hardware.numCoresPerSocket or 1,
            memory_mib=config.hardware.memoryMB,
            firmware="efi" if config.firmware == "efi" else "bios",
            firmware_uuid=config.uuid,
            secure_boot=bool(config.bootOptions and config.bootOptions.efiSecureBootEnabled),
            tpm=hardware.has_tpm(config),
            disks=hardware.disks(config, found.layoutEx),
            nics=hardware.nics(config, networks),
            findings=findings,
        )


def _listed(folder: str, found: Any) -> ListedVm:
    name, config = unquote(found.name), found.config
    if problem := _inaccessible(name, config, found.runtime):
        return ListedVm(name=name, folder=folder, findings=[problem])
    return ListedVm(
        name=name,
        folder=folder,
        running=found.runtime.powerState == "poweredOn",
        cpus=config.hardware.numCPU,
        memory_mib=config.hardware.memoryMB,
        capacity=sum(disk.capacity for disk in hardware.disks(config)),
        findings=[*hardware.blockers(config), *_power_findings(found, name, needs_tools=True)],
    )


def _inaccessible(name: str, config: Any, runtime: Any) -> Finding | None:
    if config is not None and runtime.connectionState == "connected":
        return None
    message = f"{name} is {runtime.connectionState} in vSphere"
    return Finding.error("SourceVmInaccessible", message, "bring its host and datastore back")


def _resolve(session: Session, vm: SourceVm) -> Any:
    """By id, which survives a rename; but an ESXi host may give an id to another VM."""
    found = vim.VirtualMachine(vm.id, session.stub)
    if (config := found.config) is None:
        raise Transient("SourceVmInaccessible", f"vSphere cannot reach the files of {vm.name}")
    if (config.instanceUuid or config.uuid) != vm.identity:
        raise VmGone("SourceVmNotFound", f"{vm.name} no longer exists at {session.host}")
    return found


def _power(found: Any) -> Power:
    runtime = found.runtime
    # vCenter reports the last state that it saw for a VM on a host that it has lost.
    if runtime.connectionState != "connected":
        raise Transient("SourceVmInaccessible", f"the VM is {runtime.connectionState} in vSphere")
    if runtime.powerState == "poweredOff":
        return Power.OFF
    guest = found.guest
    answers = guest.toolsRunningStatus in _TOOLS_RUNNING and guest.guestState != "shuttingDown"
    return Power.ON if answers else Power.STOPPING


def _switch(begin: Callable[[], Any]) -> None:
    """Run a power task. One that finds the VM already in that state has succeeded."""
    deadline = time.monotonic() + _TASK_SECONDS
    with suppress(vim.fault.InvalidPowerState):
        task = begin()
        while (info := task.info).state in ("queued", "running"):
            if time.monotonic() > deadline:
                raise Transient("VsphereFault", f"vSphere's task {info.key} has not finished")
            time.sleep(0.2)
        if info.error is not None:
            raise info.error


def _power_findings(found: Any, name: str, *, needs_tools: bool) -> Iterator[Finding]:
    if found.runtime.powerState == "suspended":
        yield Finding.error("Suspended", f"{name} is suspended", "resume it or shut it down")
    elif needs_tools and _power(found) is Power.STOPPING:
        message = f"VMware Tools is not running in {name}, so it cannot be shut down cleanly"
        remedy = "start Tools, shut the VM down yourself, or set forcePowerOff"
        yield Finding.error("ToolsNotRunning", message, remedy)


def _privilege_findings(session: Session, found: Any, *, running: bool) -> Iterator[Finding]:
    """Above all the one to power on, whose lack would show only in a rollback."""
    power = [f"VirtualMachine.Interact.Power{way}" for way in ("Off", "On")]
    needed = ["VApp.Export", *(power if running else [])]
    try:
        held = session.content.authorizationManager.HasPrivilegeOnEntity(found, session.key, needed)
    except (vmodl.fault.NotImplemented, vmodl.fault.NotSupported, vmodl.fault.MethodNotFound):
        return
    if lacking := [name for name, has in zip(needed, held, strict=True) if not has]:
        message = f"the vSphere user lacks {', '.join(lacking)} on the VM"
        yield Finding.error("NoPermission", message, "grant what is named")


def _network_findings(spec: ImportSpec, known: set[str]) -> Iterator[Finding]:
    for mapping in [] if spec.skip_preflight_checks else spec.network_mapping:
        name = mapping.source_network
        if not {name, name.rpartition("/")[2]} & known:
            message = f"source network '{name}' not found"
            yield Finding.error("SourceNetworkNotFound", message, "fix networkMapping")


def _host_findings(session: Session, override: str | None, address: str) -> Iterator[Finding]:
    if not override and session.content.about.apiType == "HostAgent":
        return
    address = override or address
    try:
        parts = parse_url(f"https://{address}", "overrides.esxiHost", ("https",))
        session.dialer.dial(parts.hostname or "", parts.port or 443, tls=False).close()
    except WherryError as error:
        message = f"disks come from the ESXi host {address}, which is out of reach: {error.message}"
        remedy = "open the way from the workers, or set overrides.esxiHost"
        yield Finding.error("HostUnreachable", message, remedy)
