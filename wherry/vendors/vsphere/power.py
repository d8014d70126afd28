"""A vSphere VM's power. Blocking."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pyVmomi import vim

from wherry.errors import Transient
from wherry.imports.source import Power
from wherry.vendors.vsphere.session import result_of

_TOOLS_RUNNING = ("guestToolsRunning", "guestToolsExecutingScripts")


def power_of(found: Any) -> Power:
    runtime = found.runtime
    # vCenter reports the last state that it saw for a VM on a host that it has lost.
    if runtime.connectionState != "connected":
        raise Transient("SourceVmInaccessible", f"the VM is {runtime.connectionState} in vSphere")
    if runtime.powerState == "poweredOff":
        return Power.OFF
    guest = found.guest
    answers = guest.toolsRunningStatus in _TOOLS_RUNNING and guest.guestState != "shuttingDown"
    return Power.ON if answers else Power.STOPPING


def switch(begin: Callable[[], Any]) -> None:
    """Run a power task. One that finds the VM already in that state has succeeded."""
    with suppress(vim.fault.InvalidPowerState):
        result_of(begin())
