"""Reading an object's status and Events."""

from wherry_lab.base import dig
from wherry_lab.kinds import EVENT


def conditions(obj, field="conditions"):
    return {one["type"]: one for one in dig(obj, "status", field, default=[])}


def holds(obj, condition):
    return conditions(obj).get(condition, {}).get("status") == "True"


def events(lab, namespace, name):
    return lab.api.list(EVENT, namespace, fieldSelector=f"involvedObject.name={name}")
