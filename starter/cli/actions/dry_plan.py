"""The dry run of a plan's manifest, by a copy that is removed afterwards."""

import asyncio
import secrets
import signal
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from starter.cli.actions.display import note, show_progress
from starter.cli.actions.jobs import ObjectJob
from wherry.contracts.updates import Transfer, Update
from wherry.errors import Permanent, WherryError
from wherry.kube.client import Kube
from wherry.kube.watch import Listed, Selection, list_and_watch
from wherry.plans.check.manifest import CHECK_LABEL, copy_to_check
from wherry.plans.members import Member
from wherry.plans.store import PlanStore
from wherry.resources.conditions import find_condition
from wherry.resources.imports import DRY_RUN_REASON, IMPORT
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import OWNER_LABEL, Object, dig
from wherry.resources.plans import PLAN

# A check reads its copy as soon as that has ended.
_ABANDONED_AFTER = timedelta(minutes=10)
_VERDICTS = DRY_RUN_REASON, "Blocked"
_ENDINGS = signal.SIGTERM, signal.SIGHUP


async def dry_run(kube: Kube, namespace: str, manifest: Object) -> list[Member]:
    await _remove_abandoned(kube, namespace)
    copy = copy_to_check(manifest, namespace, secrets.token_hex(3))
    with _unwinding_on_signals():
        try:
            job = ObjectJob(kube, await kube.create(PLAN, copy))
            end = await show_progress(_updates(kube, job), sys.stderr)
            if end.reason not in _VERDICTS:
                raise Permanent(end.reason, end.message)
            return (await PlanStore(kube, ObjectRef.of(job.obj)).read()).members
        finally:
            await _remove(kube, namespace, copy["metadata"]["name"])


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """A job's timeout or a closed terminal cancels the task, as Ctrl-C does."""
    loop, task, received = asyncio.get_running_loop(), asyncio.current_task(), list[int]()
    endings = [one for one in _ENDINGS if signal.getsignal(one) is signal.SIG_DFL]

    def cancel(ending: int) -> None:
        assert task is not None
        received.append(ending)
        task.cancel()

    for ending in endings:
        loop.add_signal_handler(ending, cancel, ending)
    try:
        yield
    finally:
        for ending in endings:
            loop.remove_signal_handler(ending)
        if received:
            signal.raise_signal(received[0])


async def _updates(kube: Kube, job: ObjectJob) -> AsyncIterator[Update]:
    """A plan counts the VMs that have moved, so those being checked are counted here."""
    ref, begun = ObjectRef.of(job.obj), set[str]()

    async def count() -> None:
        own = Selection(IMPORT, ref.namespace, f"{OWNER_LABEL}={ref.uid}", metadata_only=True)
        async for event in list_and_watch(kube, own):
            seen = event.objects if isinstance(event, Listed) else [event.obj]
            begun.update(obj["metadata"]["name"] for obj in seen)

    counting = asyncio.create_task(count())
    try:
        async for update in job.updates():
            total = dig(job.obj, "status", "total", "vms")
            bars = [Transfer(item="checking", done=len(begun), total=total or 1, unit="VMs")]
            # The copy's own verdict counts the VMs that have moved as blocked.
            words = {"message": "reading the results"} if update.reason in _VERDICTS else {}
            yield update.model_copy(update={"transfers": bars if total else []} | words)
    finally:
        counting.cancel()


async def _remove(kube: Kube, namespace: str, name: str) -> None:
    """By name, since an interrupt may have come before the answer to its creation."""
    try:
        if copy := await kube.get(PLAN, namespace, name):
            await kube.delete(PLAN, copy)
    except WherryError as error:
        note(f"plan/{name} may be left, which is only a dry run: {error.message}")


async def _remove_abandoned(kube: Kube, namespace: str) -> None:
    """The copies of checks that were killed."""
    for copy in await kube.list(PLAN, namespace, labels=CHECK_LABEL):
        going = find_condition(copy, "Reconciling")
        if copy["spec"].get("dryRun") and going.get("status") == "False":
            ended = datetime.fromisoformat(going["lastTransitionTime"])
            # One that someone has run for real has imports that are a record.
            has_run = dig(copy, "status", "total", "succeeded")
            if datetime.now(UTC) - ended > _ABANDONED_AFTER and not has_run:
                await kube.delete(PLAN, copy)
