"""A source's inventory."""

from wherry.contracts.sources import SourceAddress
from wherry.imports.source import SourceContext
from wherry.kube.secrets import Credentials
from wherry.settings import Settings
from wherry.vendors.registry import open_source
from wherry_lab.guest import MIB


async def test_vsphere_lists_folders_sizes_power_and_blockers(bare_site):
    site, top = bare_site, bare_site.namespace
    site.vm(f"{top} 50%/a", disks=[{}, {}], folder=f"{top}/prod")
    site.vm(f"{top}-off", disks=[{"rdm": True}], folder=top, running=False)
    site.vm(f"{top}-mute", tools=False)
    address = SourceAddress(kind="VmwareSource", namespace=top, name="x", spec=site.source["spec"])
    login = Credentials("the test", site.secret["stringData"])
    context = SourceContext(address, login, Settings(allow_loopback_urls=True))
    async with open_source(context) as source:
        listed = await source.survey()
    assert {
        vm.name: (vm.folder, vm.running, vm.capacity, [one.reason for one in vm.findings])
        for vm in listed
        if vm.name.startswith(top)
    } == {
        f"{top} 50%/a": (f"{top}/prod", True, 16 * MIB, []),
        f"{top}-off": (top, False, 8 * MIB, ["RawDeviceMapping"]),
        f"{top}-mute": ("", True, 8 * MIB, ["ToolsNotRunning"]),
    }
