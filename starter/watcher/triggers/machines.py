"""Machines, and the connections that they use."""

import dataclasses
from collections.abc import Callable, Hashable

from starter.watcher.trigger import Periodic, Trigger, spec_version
from wherry.contracts import machines as contracts
from wherry.contracts.base import CHANGED_SIGNAL
from wherry.machines.settings import MachineSettings
from wherry.resources import openshift, proxmox, proxmox_modes
from wherry.resources.conditions import holds_now
from wherry.resources.kind import Kind, ObjectRef
from wherry.resources.objects import FINALIZER, Object, finalizers, is_deleting
from wherry.resources.proxmox_containers import PROXMOX_CONTAINER
from wherry.resources.proxmox_images import PROXMOX_TEMPLATE


def _machines(
    provider: contracts.ProviderName,
    kind: Kind,
    needs_run: Callable[[Object], bool],
    version: Callable[[Object], Hashable],
) -> Trigger:
    return Trigger(
        kind,
        contracts.MACHINE_VERB,
        contracts.RECONCILE_MACHINE,
        request=lambda obj: contracts.MachineRequest(owner=ObjectRef.of(obj)),
        summary=lambda obj: f"{'Delete' if is_deleting(obj) else 'Reconcile'} {ObjectRef.of(obj)}",
        needs_run=needs_run,
        signal=CHANGED_SIGNAL,
        version=version,
        periodic=Periodic(
            f"survey/{provider}",
            contracts.SURVEY_MACHINES,
            lambda schedule: contracts.SurveyRequest(provider=provider, schedule=schedule),
            lambda settings: MachineSettings().survey_seconds or 2 * settings.resync_seconds,
            f"Watch the machines on {provider} for drift",
        ),
    )


def _connection_needs_run(obj: Object) -> bool:
    guarded = FINALIZER in finalizers(obj)
    if is_deleting(obj):
        return guarded
    return not (guarded and holds_now(obj, "Ready"))


PROXMOX_GUESTS = [
    _machines(
        "proxmox",
        kind,
        proxmox_modes.needs_run,
        lambda obj: (spec_version(obj), proxmox_modes.mode_of(obj)),
    )
    for kind in (proxmox.PROXMOX_VM, PROXMOX_CONTAINER, PROXMOX_TEMPLATE)
]

PROXMOX_CONNECTIONS = Trigger(
    proxmox.PROXMOX_CONNECTION,
    "connection",
    contracts.TEND_CONNECTION,
    request=lambda obj: contracts.ConnectionRequest(owner=ObjectRef.of(obj)),
    summary=lambda obj: f"Check {ObjectRef.of(obj)}",
    needs_run=_connection_needs_run,
    signal=CHANGED_SIGNAL,
)

# OpenShift runs a controller of its own for these, which must be stopped first.
NUTANIX_MACHINES = dataclasses.replace(
    _machines(
        "nutanix",
        openshift.MACHINE,
        openshift.needs_run,
        lambda obj: (
            openshift.version_of(obj),
            is_deleting(obj),
            openshift.was_linked_by_another(obj),
        ),
    ),
    opt_in=True,
)
