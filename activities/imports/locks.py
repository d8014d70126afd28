"""The locks that keep other imports off the source VM and the new VM's name."""

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.imports.common import claims_of, journal_of, source_context, source_lock
from activities.imports.queue import leave_pass_queue, leave_queue
from wherry.contracts import imports as contracts
from wherry.contracts.imports import ImportInput, ResolvedImport
from wherry.contracts.sources import SourceVm
from wherry.errors import Permanent
from wherry.imports.copies import find_target
from wherry.imports.journal import SHUT_DOWN_LABEL, read_journals
from wherry.imports.manifest import source_mark
from wherry.kube.locks import Lock, LockOwner
from wherry.resources.findings import Finding
from wherry.temporal.status import is_open

_BUSY = "AlreadyBeingImported"
_REMEDY = "let that finish or cancel it"


@implements(contracts.CLAIM_SOURCE)
async def claim_source(ctx: ActivityContext, request: ImportInput) -> None:
    resolved, journal = request.resolved, journal_of(ctx)
    # A new journal would give a stale run the right to roll a finished import back.
    await ctx.require_unfinished()
    if entry := await journal.read():
        entry.require_known_to(resolved)
    else:
        # No cancel will come for a run that was reset or restored after its object had gone.
        if ctx.owner and not await ctx.kube.resolve(ctx.owner):
            raise Permanent(contracts.JOURNAL_CLOSED, f"{ctx.owner} has been deleted")
        if await find_target(ctx.kube, resolved, journal.key):
            message = f"the import has made VirtualMachine {resolved.target}"
            raise Permanent(contracts.JOURNAL_CLOSED, message)
        if resolved.spec.is_direct:
            await claims_of(ctx, resolved).require_none()
        if await _is_kept_off(ctx, resolved.vm):
            raise Permanent(_BUSY, f"another import has shut {resolved.vm.name} down; {_REMEDY}")
    context = await source_context(ctx, resolved)
    await journal.open(resolved, context.credentials.values)
    for what, lock in locks_of(ctx, resolved).items():
        if holders := await lock.acquire(ctx.lock_owner):
            raise Permanent(_BUSY, f"{what} is claimed by {_named(ctx, holders[0])}; {_REMEDY}")


async def _is_kept_off(ctx: ActivityContext, vm: SourceVm) -> bool:
    """By an import whose claim was deleted. Only that import knows that the VM used to run."""
    if not vm.identity:
        return False
    selector = f"{SHUT_DOWN_LABEL}={source_mark(vm.identity)}"
    entries = await read_journals(ctx.kube, ctx.settings.system_namespace, selector)
    return any([await is_open(ctx.env.temporal, entry.workflow_id) for entry in entries])


async def lock_conflicts(ctx: ActivityContext, vm: SourceVm) -> list[Finding]:
    others = await vm_lock.others(ctx.lock_owner) if (vm_lock := source_lock(ctx, vm)) else []
    return [
        Finding.error(_BUSY, f"{vm.name} is claimed by {_named(ctx, other)}", _REMEDY)
        for other in others
    ]


def _named(ctx: ActivityContext, other: LockOwner) -> str:
    home, theirs = (ref.namespace if ref else None for ref in (ctx.owner, other.owner))
    return str(other) if ctx.settings.may_name(theirs, home) else "an import of another namespace"


@implements(contracts.RELEASE_SOURCE)
async def release_source(ctx: ActivityContext, request: ImportInput) -> None:
    await leave_queue.function(ctx, request)
    if request.resolved.spec.warm:
        await leave_pass_queue.function(ctx, request)
    for lock in locks_of(ctx, request.resolved).values():
        await lock.release(ctx.lock_owner)


def locks_of(ctx: ActivityContext, resolved: ResolvedImport) -> dict[str, Lock]:
    locks = {resolved.vm.name: vm_lock} if (vm_lock := source_lock(ctx, resolved.vm)) else {}
    target = f"{resolved.namespace}/{resolved.target}"
    return locks | {f"the name {target}": ctx.lock(f"target {target}")}
