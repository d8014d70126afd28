"""Signals that people send, and what each stands for in a spec."""

from wherry.contracts.base import ActivityDef, Owned
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import Object

APPROVE_SIGNAL = "approve"
RELEASE_SIGNAL = "release"

APPROVAL: Object = {"gate": {"approved": True}}
RELEASE: Object = {"hold": None}
CANCELLATION: Object = {"cancelled": True}


class AmendSpecInput(Owned):
    owner: ObjectRef
    patch: Object


AMEND_SPEC = ActivityDef(
    "AmendSpec", AmendSpecInput, type(None), local_first=True, retry_forever=True
)
