"""What a finished import keeps of the way back, and what its status says of a rollback."""

from wherry.resources.conditions import find_condition
from wherry.resources.models import Model
from wherry.resources.objects import Object

ROLLED_BACK = "RolledBack"
"""The condition of a finished import's rollback. It is Unknown while that is under way."""


class OriginDisk(Model):
    id: str
    capacity: int


class Origin(Model):
    """The source VM as it was imported. A rollback finds it by this, whatever it is called then."""

    id: str
    name: str
    identity: str | None = None
    """None for something that cannot run, such as a file."""
    firmware_uuid: str | None = None
    was_running: bool = False
    disks: list[OriginDisk] = []
    target_namespace: str


def is_rolling_back(obj: Object) -> bool:
    """Of a finished import. One that undoes its own unfinished work has no such condition."""
    return find_condition(obj, ROLLED_BACK).get("status") == "Unknown"
