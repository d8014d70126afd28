"""Finding a source by name."""

from collections.abc import Iterable
from contextlib import suppress

from starter.cli.actions.display import some_names
from starter.cli.actions.session import Session
from wherry.errors import Permanent
from wherry.kube.errors import Forbidden, NotServed
from wherry.resources.kind import Kind
from wherry.resources.objects import Object
from wherry.resources.registry import source_kind_named, source_kinds
from wherry.util.names import did_you_mean


async def find_source(session: Session, given: str) -> Object:
    """`given` is NAME, or KIND/NAME as in vmware/lab."""
    word, _, name = given.rpartition("/")
    kube, found = await session.kube(), []
    kinds = [source_kind_named(word)] if word else list(source_kinds().values())
    for kind in kinds:
        with suppress(NotServed):
            if obj := await kube.get(kind, session.namespace, name):
                found.append(obj)
    if not found:
        message = f"there is no source named {given} in namespace {session.namespace}"
        names = sorted(set(await _names(session, kinds)))
        near = did_you_mean(name, names) or (names and f"it has {some_names(names)}")
        raise Permanent("SourceNotFound", f"{message}; {near}" if near else message)
    if len(found) > 1:
        options = (f"{obj['kind'].lower().removesuffix('source')}/{name}" for obj in found)
        raise Permanent("Ambiguous", f"say which source: {' or '.join(options)}")
    return found[0]


async def _names(session: Session, kinds: Iterable[Kind]) -> list[str]:
    kube, names = await session.kube(), []
    for kind in kinds:
        with suppress(NotServed, Forbidden):
            names += [obj["metadata"]["name"] for obj in await kube.list(kind, session.namespace)]
    return names
