"""Every kind that this package declares, and the lists that follow from them."""

from functools import cache

import wherry.resources
from wherry.errors import Permanent
from wherry.resources.kind import Kind, ObjectRef
from wherry.resources.sources import SourceKind
from wherry.util.discovery import members


@cache
def all_kinds() -> tuple[Kind, ...]:
    return tuple(members(wherry.resources, lambda value: isinstance(value, Kind)))


def kind_of(ref: ObjectRef) -> Kind:
    for kind in all_kinds():
        if (kind.api_version, kind.kind) == (ref.api_version, ref.kind):
            return kind
    raise Permanent("UnknownKind", f"{ref.kind} in {ref.api_version} is not a kind wherry knows")


def source_kinds() -> dict[str, SourceKind]:
    """By their names in lower case."""
    return {kind.kind.lower(): kind for kind in all_kinds() if isinstance(kind, SourceKind)}


def source_kind_named(word: str) -> SourceKind:
    """As people type it: vmware, VmwareSource or vmwaresources."""
    for name, kind in source_kinds().items():
        if word.lower() in (name, kind.plural, name.removesuffix("source")):
            return kind
    known = ", ".join(name.removesuffix("source") for name in source_kinds())
    raise Permanent("BadSourceRef", f"{word} is no kind of source; use one of {known}")


def job_kinds() -> dict[str, Kind]:
    """By their names on the command line."""
    return {kind.cli_name: kind for kind in all_kinds() if kind.cli_name}
