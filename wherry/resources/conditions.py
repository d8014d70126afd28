"""Conditions, and the other fields that every status has."""

from typing import Literal

from wherry.resources.models import Model
from wherry.resources.objects import Object


class Condition(Model):
    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str | None = None
    message: str | None = None
    observed_generation: int | None = None
    last_update_time: str | None = None
    last_transition_time: str | None = None


def condition(type_: str, holds: bool = True, reason: str = "", message: str = "") -> Object:
    """A condition to hand to the status writer, which adds the times."""
    return {"type": type_, "status": str(holds), "reason": reason or type_, "message": message}


def find_condition(obj: Object, type_: str) -> Object:
    """The condition of that type in `status.conditions`, or an empty dict."""
    conditions = (obj.get("status") or {}).get("conditions") or []
    return next((found for found in conditions if found["type"] == type_), {})


def holds_now(obj: Object, type_: str) -> bool:
    """Whether the condition is true, and of the object's current generation."""
    found = find_condition(obj, type_)
    current = found.get("observedGeneration") == obj["metadata"]["generation"]
    return bool(current and found["status"] == "True")


class Status(Model):
    """The fields that the status writer keeps on every kind that has room for them."""

    conditions: list[Condition] | None = None
    message: str | None = None
    observed_generation: int | None = None
    workflow_id: str | None = None
