"""The one writer of status."""

from collections.abc import Callable, Mapping

from wherry.contracts.base import StatusUpdate
from wherry.kube.client import Kube
from wherry.kube.events import LONGEST_MESSAGE, record_event, timestamp
from wherry.resources.conditions import condition
from wherry.resources.objects import Object, dig
from wherry.resources.registry import kind_of

_STATES = ("Ready", "Reconciling", "Stalled")


async def write_status(
    kube: Kube,
    update: StatusUpdate,
    workflow_id: str | None = None,
    derive: Callable[[Object], None] | None = None,
    seen: Object | None = None,
    amends: Callable[[Object], bool] | None = None,
) -> None:
    """Merge `update` into its owner's status. `derive` may then compute fields from the rest.

    A status that is final stands, except for a writer whose `amends` says otherwise.
    """
    owner = update.owner
    if owner is None:
        return
    kind = kind_of(owner)

    def edit(obj: Object) -> None:
        if kind.is_final(obj) and not (amends and amends(obj)):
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
    message = (update.message or "")[:LONGEST_MESSAGE]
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
