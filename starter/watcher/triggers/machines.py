"""Machines, and the connections that they use."""

import dataclasses
from collections.abc import Callable, Hashable

from starter.watcher.trigger import Periodic, Trigger, spec_version
from wherry.contracts import machines as contracts
from wherry.contracts.base import CHANGED_SIGNAL
from wherry.machines.settings import MachineSettings
from wherry.resources import openshift, proxmox
from wherry.resources.conditions import find_condition
from wherry.resources.kind import Kind, ObjectRef
from wherry.resources.objects import FINALIZER, Object, finalizers, is_deleting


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
            contracts.SurveyRequest(provider=provider),
            lambda settings: MachineSettings().survey_seconds or 2 * settings.resync_seconds,
        ),
    )


def _connection_needs_run(obj: Object) -> bool:
    guarded = FINALIZER in finalizers(obj)
    if is_deleting(obj):
        return guarded
    ready = find_condition(obj, "Ready")
    current = ready.get("observedGeneration") == obj["metadata"]["generation"]
    return not (guarded and current and ready["status"] == "True")


PROXMOX_MACHINES = _machines(
    "proxmox",
    proxmox.PROXMOX_VM,
    proxmox.needs_run,
    lambda obj: (spec_version(obj), proxmox.mode_of(obj)),
)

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
