"""Signals that people send, and what each stands for in a spec."""

from wherry.contracts.base import Owned, Step
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import Object

APPROVE_SIGNAL = "approve"
RELEASE_SIGNAL = "release"

APPROVAL: Object = {"gate": {"approved": True}}
RELEASE: Object = {"hold": None}
CANCELLATION: Object = {"cancelled": True}


class Amendment(Owned):
    owner: ObjectRef
    patch: Object


AMEND_SPEC = Step("AmendSpec", Amendment, type(None), quick=True, persistent=True)
