"""Drift of all Nutanix Machines, from one listing of each Prism Central login."""

import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from wherry.contracts.machines import Vm
from wherry.errors import WherryError
from wherry.machines.provider import Machine, MachineContext, Survey
from wherry.resources.objects import annotations, dig
from wherry.resources.openshift import is_paused, needs_run
from wherry.vendors.nutanix import nodes
from wherry.vendors.nutanix.api import vms
from wherry.vendors.nutanix.api.session import Session
from wherry.vendors.nutanix.status import POWER_STATE, addresses_of, power_of

log = logging.getLogger(__name__)


async def survey(
    context: MachineContext,
    machines: Sequence[Machine],
    session_of: Callable[[Machine], Awaitable[Session]],
) -> Survey:
    result = Survey()
    groups: defaultdict[Session, list[Machine]] = defaultdict(list)
    for machine in machines:
        live = dig(machine.obj, "status", "phase") in ("Provisioned", "Running")
        with suppress(WherryError):  # The next run of such a Machine says what is wrong.
            if live and not is_paused(machine.obj):
                groups[await session_of(machine)].append(machine)
    index = await nodes.index(context) if groups else nodes.NodeIndex([])
    for session, group in groups.items():
        try:
            listed = await vms.listed(
                session, [machine.vm_id for machine in group if machine.vm_id]
            )
        except WherryError as error:
            log.warning("cannot survey Prism Central: %s", error.message)
            continue
        result.listings += 1
        for machine in group:
            vm = listed.get(machine.vm_id or "")
            result.states.append(vm.state if vm else "unknown")
            if not needs_run(machine.obj) and (news := _drift(machine, vm, index)) is not None:
                result.drifted.append((machine, news))
    return result


def _drift(machine: Machine, vm: Vm | None, index: nodes.NodeIndex) -> str | None:
    if vm is None:
        return ""  # Lists lag, so only the Machine's own run can tell that it is gone.
    if power_of(vm) != annotations(machine.obj).get(POWER_STATE):
        return f"VM {vm.id} is {vm.state}"
    node = index.of(machine, vm)
    joined = node and node["metadata"]["uid"] != dig(machine.obj, "status", "nodeRef", "uid")
    return "" if joined or addresses_of(vm) != dig(machine.obj, "status", "addresses") else None
