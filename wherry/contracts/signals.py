"""Signals that people send, and what each stands for in a spec."""

from wherry.contracts.base import ActivityDef, Owned
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import Object
from wherry.resources.warm import Rehearsal

APPROVE_SIGNAL = "approve"
RELEASE_SIGNAL = "release"

APPROVAL: Object = {"gate": {"approved": True}}
NEW_APPROVAL_NEEDED: Object = {"gate": {"requireApproval": True, "approved": False}}
RELEASE: Object = {"hold": None}
CANCELLATION: Object = {"cancelled": True}
ROLLBACK: Object = {"rollback": True}


def rehearsal_patch(rehearsal: Rehearsal) -> Object:
    """With its nulls, so that the network of an earlier one does not carry over."""
    return {"rehearsal": rehearsal.model_dump(mode="json")}


class AmendSpecInput(Owned):
    owner: ObjectRef
    patch: Object


AMEND_SPEC = ActivityDef(
    "AmendSpec", AmendSpecInput, type(None), local_first=True, retry_forever=True
)
