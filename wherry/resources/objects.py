"""Reading Kubernetes objects, which wherry keeps as plain dicts."""

from typing import Any

Object = dict[str, Any]
FINALIZER = "wherry.dev/cleanup"
ROLLBACK_FINALIZER = "wherry.dev/rollback"
"""Apart from the other, since the import's own run may still have to remove that."""
OWNER_LABEL = "wherry.dev/owner"


def is_deleting(obj: Object) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def is_cancelled(obj: Object) -> bool:
    return is_deleting(obj) or bool(dig(obj, "spec", "cancelled"))


def finalizers(obj: Object) -> list[str]:
    return list(obj["metadata"].get("finalizers") or [])


def labels(obj: Object) -> dict[str, str]:
    return obj["metadata"].get("labels") or {}


def annotations(obj: Object) -> dict[str, str]:
    return obj["metadata"].get("annotations") or {}


def dig(obj: Any, *path: str, default: Any = None) -> Any:
    """The value at `path` in nested dicts, or `default` if any part is absent or null."""
    for name in path:
        obj = obj.get(name) if isinstance(obj, dict) else None
    return default if obj is None else obj
