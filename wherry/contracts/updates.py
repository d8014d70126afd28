"""Progress as those who follow a run see it."""

from typing import Literal

from wherry.contracts.base import Progress
from wherry.resources.models import Model


class Transfer(Model):
    item: str
    done: int
    total: int
    unit: Literal["bytes", "VMs"] = "bytes"


class Update(Progress):
    """Where a run stands. Only the last one has a state other than Reconciling."""

    doing: list[str] = []
    """What its running activities say, such as what they are waiting for."""
    transfers: list[Transfer] = []
