"""The locks that keep other imports off the source VM and the new VM's name."""

from activities.common.context import Attempt
from activities.common.implementation import implements
from activities.imports.common import journal_of, source_claim, source_context
from activities.imports.queue import leave_queue
from wherry.contracts import imports as steps
from wherry.contracts.imports import Plan, Planned
from wherry.contracts.sources import SourceVm
from wherry.errors import Permanent
from wherry.imports.copies import find_target
from wherry.imports.journal import SHUT_DOWN_LABEL, read_journals
from wherry.imports.manifest import source_mark
from wherry.kube.locks import Holder, Lock
from wherry.resources.imports import Finding
from wherry.temporal.status import is_open

_BUSY = "AlreadyBeingImported"
_REMEDY = "let that finish or cancel it"


@implements(steps.CLAIM_SOURCE)
async def claim_source(at: Attempt, about: Planned) -> None:
    plan, journal = about.plan, journal_of(at)
    # A new journal would give a stale run the right to roll a finished import back.
    await at.require_unfinished()
    if not await journal.read():
        if await find_target(at.kube, plan, journal.key):
            message = f"the import has made VirtualMachine {plan.target}"
            raise Permanent(steps.JOURNAL_CLOSED, message)
        if await _is_kept_off(at, plan.vm):
            raise Permanent(_BUSY, f"another import has shut {plan.vm.name} down; {_REMEDY}")
    context = await source_context(at, plan)
    await journal.open(plan, context.credentials.values)
    for what, lock in _claims(at, plan).items():
        if holders := await lock.acquire(at.holder):
            raise Permanent(_BUSY, f"{what} is claimed by {_named(at, holders[0])}; {_REMEDY}")


async def _is_kept_off(at: Attempt, vm: SourceVm) -> bool:
    """By an import whose claim was deleted. Only that import knows that the VM used to run."""
    if not vm.identity:
        return False
    selector = f"{SHUT_DOWN_LABEL}={source_mark(vm.identity)}"
    entries = await read_journals(at.kube, at.settings.system_namespace, selector)
    return any([await is_open(at.env.temporal, entry.workflow_id) for entry in entries])


async def claim_conflicts(at: Attempt, vm: SourceVm) -> list[Finding]:
    others = await claim.others(at.holder) if (claim := source_claim(at, vm)) else []
    return [
        Finding.error(_BUSY, f"{vm.name} is claimed by {_named(at, other)}", _REMEDY)
        for other in others
    ]


def _named(at: Attempt, other: Holder) -> str:
    home, theirs = (one.namespace if one else None for one in (at.owner, other.owner))
    return str(other) if at.settings.may_name(theirs, home) else "an import of another namespace"


@implements(steps.RELEASE_SOURCE)
async def release_source(at: Attempt, about: Planned) -> None:
    await leave_queue.function(at, about)
    for lock in _claims(at, about.plan).values():
        await lock.release(at.holder)


def _claims(at: Attempt, plan: Plan) -> dict[str, Lock]:
    claims = {plan.vm.name: claim} if (claim := source_claim(at, plan.vm)) else {}
    target = f"{plan.namespace}/{plan.target}"
    return claims | {f"the name {target}": at.lock(f"target {target}")}
