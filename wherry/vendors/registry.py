"""Finds the descriptors that each vendor's package declares in its `__init__.py`.

Those import no SDK, so a process loads a vendor's code only when it first uses that vendor.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from typing import Any, get_args

from wherry import vendors
from wherry.contracts.machines import ProviderName
from wherry.imports.source import Source, SourceContext, SourceType
from wherry.machines.provider import MachineType
from wherry.migrations.backend import BackendType, MigrationContext
from wherry.migrations.backends import Backends
from wherry.resources.kind import ObjectRef
from wherry.resources.migrations import BackendName
from wherry.resources.registry import kind_of
from wherry.util.discovery import declared_by_subpackages
from wherry.util.threads import in_thread


@cache
def _descriptors() -> list[Any]:
    return declared_by_subpackages(vendors, (SourceType, MachineType, BackendType))


def source_types() -> dict[str, SourceType]:
    """By the name of their kind."""
    return {found.kind.kind: found for found in _descriptors() if isinstance(found, SourceType)}


@asynccontextmanager
async def open_source(context: SourceContext) -> AsyncIterator[Source]:
    # In a thread: importing an SDK takes a second, and heartbeats must go on.
    adapter = await in_thread(source_types()[context.address.kind].load)
    source = adapter(context)
    try:
        yield source
    finally:
        await source.close()


def machine_types() -> dict[ProviderName, MachineType]:
    return {found.name: found for found in _descriptors() if isinstance(found, MachineType)}


def machine_type_of(owner: ObjectRef) -> MachineType:
    return next(found for found in machine_types().values() if found.kind == kind_of(owner))


def migration_backends(context: MigrationContext) -> Backends:
    types = {found.name: found for found in _descriptors() if isinstance(found, BackendType)}
    return Backends(context.kube, [types[name].load()(context) for name in get_args(BackendName)])
