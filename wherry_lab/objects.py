"""Reading and writing the fields that Kubernetes objects have in common."""

from datetime import UTC, datetime

from wherry_lab.api import Api
from wherry_lab.base import Object, dig
from wherry_lab.kinds import EVENT


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def conditions(obj: Object | None, field: str = "conditions") -> dict[str, Object]:
    """By their type."""
    return {one["type"]: one for one in dig(obj, "status", field, default=[])}


def holds(obj: Object | None, condition: str) -> bool:
    return conditions(obj).get(condition, {}).get("status") == "True"


def condition_list(states: dict[str, tuple[str, str, str]]) -> list[Object]:
    """From the status, reason and message of each type."""
    return [
        {"type": name, "status": state, "reason": reason, "message": message}
        for name, (state, reason, message) in states.items()
    ]


def owned_by(owner: Object) -> list[Object]:
    """The ownerReferences of an object that `owner` controls."""
    kind = {key: owner[key] for key in ("apiVersion", "kind")}
    identity = {key: owner["metadata"][key] for key in ("name", "uid")}
    return [kind | identity | {"controller": True}]


def warn(api: Api, obj: Object, reason: str, message: str) -> None:
    """Record a Warning Event about `obj`."""
    about = {field: obj["metadata"][field] for field in ("namespace", "name", "uid")}
    meta = {"namespace": about["namespace"], "generateName": f"{about['name']}."}
    about |= {field: obj[field] for field in ("apiVersion", "kind")}
    news = {"type": "Warning", "reason": reason, "message": message, "lastTimestamp": timestamp()}
    api.create(EVENT, {"metadata": meta, "involvedObject": about} | news)
