"""kubemox's sets, snapshots, snapshot policies and downloads."""

import dataclasses
from collections.abc import Hashable

from temporalio.client import Client, WorkflowExecutionStatus

from starter.watcher.trigger import Related, Trigger, spec_version
from wherry.contracts import proxmox as contracts
from wherry.contracts.base import CHANGED_SIGNAL, WorkflowDef, workflow_id
from wherry.kube.watch import Selection
from wherry.resources.conditions import holds_now
from wherry.resources.kind import Kind, ObjectRef
from wherry.resources.objects import Object, dig, is_deleting
from wherry.resources.proxmox import PROXMOX_VM
from wherry.resources.proxmox_images import PROXMOX_DOWNLOAD
from wherry.resources.proxmox_modes import mode_of, needs_run
from wherry.resources.proxmox_sets import PROXMOX_SET, SET_LABEL, is_member, is_ready, labels_digest
from wherry.resources.proxmox_snapshots import PROXMOX_POLICY, PROXMOX_SNAPSHOT
from wherry.temporal.schedules import has_schedule
from wherry.temporal.status import status_of

_SET_VERB = "machine-set"


def _trigger(
    kind: Kind, verb: str, workflow: WorkflowDef[contracts.ObjectRequest, None]
) -> Trigger:
    return Trigger(
        kind,
        verb,
        workflow,
        request=lambda obj: contracts.ObjectRequest(owner=ObjectRef.of(obj)),
        summary=lambda obj: f"{'Delete' if is_deleting(obj) else 'Reconcile'} {ObjectRef.of(obj)}",
        needs_run=needs_run,
        signal=CHANGED_SIGNAL,
        version=lambda obj: (spec_version(obj), mode_of(obj)),
    )


def _set_needs_run(obj: Object) -> bool:
    relabelled = dig(obj, "status", "observedLabels") != labels_digest(obj)
    return needs_run(obj) or (relabelled and holds_now(obj, "Ready") and not is_deleting(obj))


def _member_version(member: Object) -> Hashable:
    """Not its uptime, which a survey keeps writing."""
    states = is_ready(member), holds_now(member, "Stalled")
    return spec_version(member), labels_digest(member), states


async def _was_cut_short(client: Client, obj: Object) -> bool:
    """A run that a member's change began may have been ended before it wrote any status."""
    ended = await status_of(client, workflow_id(_SET_VERB, obj))
    return ended in (WorkflowExecutionStatus.CANCELED, WorkflowExecutionStatus.TERMINATED)


async def _has_lost_its_schedule(client: Client, policy: Object) -> bool:
    id = contracts.schedule_id(ObjectRef.of(policy))
    return holds_now(policy, "Ready") and not await has_schedule(client, id)


SETS = dataclasses.replace(
    _trigger(PROXMOX_SET, _SET_VERB, contracts.RECONCILE_SET),
    needs_run=_set_needs_run,
    is_forgotten=_was_cut_short,
    version=lambda obj: (spec_version(obj), mode_of(obj), labels_digest(obj)),
    related=(
        Related(
            Selection(PROXMOX_VM, labels=SET_LABEL), is_member, _member_version, gather_seconds=0.5
        ),
    ),
)
SNAPSHOTS = _trigger(PROXMOX_SNAPSHOT, "snapshot", contracts.RECONCILE_SNAPSHOT)
POLICIES = dataclasses.replace(
    _trigger(PROXMOX_POLICY, "snapshot-policy", contracts.RECONCILE_POLICY),
    is_forgotten=_has_lost_its_schedule,
)
DOWNLOADS = _trigger(PROXMOX_DOWNLOAD, "download", contracts.RECONCILE_DOWNLOAD)
