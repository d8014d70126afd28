"""Recording Events."""

import logging
from datetime import UTC, datetime

from wherry.errors import WherryError
from wherry.kube.client import Kube
from wherry.kube.errors import Conflict
from wherry.resources.external import EVENT
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import Object
from wherry.util.names import digest

log = logging.getLogger(__name__)

LONGEST_MESSAGE = 4096


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


async def record_event(
    kube: Kube, subject: ObjectRef, type_: str, reason: str, message: str
) -> None:
    """Best effort. The same news twice, as from a retried activity, is one Event with a count."""
    namespace, now = subject.namespace or "default", timestamp()
    name = f"{subject.name[:200].rstrip('-.')}.{digest(subject.uid, reason, message)}"
    event = {
        "metadata": {"namespace": namespace, "name": name},
        "involvedObject": subject.wire(),
        "type": type_,
        "reason": reason,
        "message": message[:LONGEST_MESSAGE],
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
        log.warning("cannot record Event %s on %s: %s", reason, subject, error.message)


async def latest_event(kube: Kube, obj: Object, fields: str) -> tuple[str, str]:
    """The time and the message of the object's last Event with these fields. Empty if none."""
    meta = obj["metadata"]
    wanted = f"involvedObject.uid={meta['uid']},{fields}"
    events = await kube.list(EVENT, meta["namespace"], fields=wanted)
    dated = [(event.get("lastTimestamp") or "", event["message"]) for event in events]
    return max(dated, default=("", ""))
