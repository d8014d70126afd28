"""Every kind declared in this package."""

from functools import cache

import wherry.resources
from wherry.errors import Permanent
from wherry.resources.kind import Kind, ObjectRef
from wherry.util.discovery import members


@cache
def all_kinds() -> tuple[Kind, ...]:
    return tuple(members(wherry.resources, lambda value: isinstance(value, Kind)))


def kind_of(ref: ObjectRef) -> Kind:
    for kind in all_kinds():
        if (kind.api_version, kind.kind) == (ref.api_version, ref.kind):
            return kind
    raise Permanent("UnknownKind", f"{ref.kind} in {ref.api_version} is not a kind wherry knows")
