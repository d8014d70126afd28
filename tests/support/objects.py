"""Reading an object's conditions and Events."""

from wherry_lab.kinds import EVENT
from wherry_lab.objects import conditions, holds

__all__ = ["assert_holds_now", "conditions", "events", "holds"]


def assert_holds_now(obj, condition):
    """It is true, and of the object's current generation. Returns it."""
    assert holds(obj, condition), obj.get("status")
    found = conditions(obj)[condition]
    assert found["observedGeneration"] == obj["metadata"]["generation"]
    return found


def events(lab, namespace, name):
    return lab.api.list(EVENT, namespace, fieldSelector=f"involvedObject.name={name}")
