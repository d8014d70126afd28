"""The one writer of status, Events and finalizers."""

import logging
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime

from wherry.contracts.base import StatusUpdate
from wherry.errors import WherryError
from wherry.kube.client import Kube
from wherry.kube.errors import Conflict
from wherry.names import digest
from wherry.resources.base import Object, ObjectRef, condition, dig, finalizers, is_deleting
from wherry.resources.foreign import EVENT
from wherry.resources.registry import kind_of

log = logging.getLogger(__name__)

_STATES = ("Ready", "Reconciling", "Stalled")
_LONGEST_MESSAGE = 4096


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


async def write_status(
    kube: Kube,
    update: StatusUpdate,
    workflow_id: str | None = None,
    derive: Callable[[Object], None] | None = None,
    seen: Object | None = None,
) -> None:
    """Merge `update` into its owner's status. `derive` may then compute fields from the rest."""
    owner = update.owner
    if owner is None:
        return
    kind = kind_of(owner)

    def edit(obj: Object) -> None:
        if kind.is_final(obj):
            return
        status = obj.get("status") or {}
        merge_fields(status, update.fields, kind.list_keys)
        if kind.schema:
            merge_fields(status, _standard_fields(update, obj, workflow_id), {})
        if derive:
            derive(status)
        if status:
            obj["status"] = status

    found = await kube.change(
        kind, owner.namespace, owner.name, edit, uid=owner.uid, status=True, seen=seen
    )
    stands = found and update.state and kind.is_final(found)
    overruled = stands and dig(found, "status", "message") != update.message
    if found and update.event and not overruled:
        await record_event(kube, owner, update.event, update.reason, update.message or "")


def _standard_fields(update: StatusUpdate, obj: Object, workflow_id: str | None) -> Object:
    fields: Object = {"workflowId": workflow_id} if workflow_id else {}
    message = (update.message or "")[:_LONGEST_MESSAGE]
    if update.message is not None:
        fields["message"] = message
    if update.state:
        observed = {"observedGeneration": update.generation or obj["metadata"]["generation"]}
        fields |= observed
        fields["conditions"] = [
            condition(state, state == update.state, update.reason, message) | observed
            for state in _STATES
        ]
    return fields


def merge_fields(target: Object, fields: Object, list_keys: Mapping[str, str]) -> None:
    for name, value in fields.items():
        is_conditions = name.lower().endswith("conditions")
        key = "type" if is_conditions else list_keys.get(name)
        if value is None:
            target.pop(name, None)
        elif key is None:
            target[name] = value
        else:
            items = target[name] = target.get(name) or []
            for item in value:
                known = next((old for old in items if old[key] == item[key]), None)
                if known is None:
                    items.append(known := {})
                merge_fields(known, _dated(item, known) if is_conditions else item, list_keys)


def _dated(new: Object, old: Object) -> Object:
    """Times move only when something did, so that repeating a write changes nothing."""
    times = {}
    if any(old.get(name, "") != value for name, value in new.items()):
        times["lastUpdateTime"] = timestamp()
    if old.get("status") != new["status"]:
        times["lastTransitionTime"] = timestamp()
    return times | new


async def record_event(kube: Kube, about: ObjectRef, type_: str, reason: str, message: str) -> None:
    """Best effort. The same news twice, as from a retried step, is one Event with a count."""
    namespace, now = about.namespace or "default", timestamp()
    name = f"{about.name[:200].rstrip('-.')}.{digest(about.uid, reason, message)}"
    event = {
        "metadata": {"namespace": namespace, "name": name},
        "involvedObject": about.wire(),
        "type": type_,
        "reason": reason,
        "message": message[:_LONGEST_MESSAGE],
        "source": {"component": "wherry"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }

    def repeat(old: Object) -> None:
        old.update(count=old["count"] + 1, lastTimestamp=now)

    try:
        try:
            await kube.create(EVENT, event)
        except Conflict:
            await kube.change(EVENT, namespace, name, repeat)
    except WherryError as error:
        log.warning("cannot record Event %s on %s: %s", reason, about, error.message)


async def change_finalizers(
    kube: Kube,
    ref: ObjectRef,
    *,
    add: Sequence[str] = (),
    remove: Sequence[str] = (),
    seen: Object | None = None,
) -> bool:
    """Returns whether the object is alive: there, and not being deleted."""

    def edit(obj: Object) -> None:
        old = finalizers(obj)
        new = [name for name in old if name not in remove]
        if not is_deleting(obj):
            new += [name for name in add if name not in new]
        if new != old:
            obj["metadata"]["finalizers"] = new

    found = await kube.change(kind_of(ref), ref.namespace, ref.name, edit, uid=ref.uid, seen=seen)
    return found is not None and not is_deleting(found)
