"""Running a user's Job, once for each cutover."""

from datetime import UTC, datetime, timedelta

from activities.common.context import ActivityContext
from activities.imports.common import journal_of
from wherry.contracts.imports import GATE_SHUT, ResolvedImport
from wherry.imports.destination import create_unless_there
from wherry.imports.guest.jobs import JobRecord, Occasion, has_succeeded, job_manifest
from wherry.imports.journal import JournalRecord
from wherry.resources.external import JOB
from wherry.util.names import digest, suffixed
from wherry.util.waiting import Waiting


async def run_job(
    ctx: ActivityContext, resolved: ResolvedImport, occasion: Occasion, cron_job: str, seconds: int
) -> str:
    """Returns the Job's name once it has succeeded. One that is deleted before is made again."""
    journal, now = journal_of(ctx), datetime.now(UTC)

    def begun(entry: JournalRecord) -> dict[str, object]:
        old = entry.jobs.get(occasion)
        # A resumed run may have waited at the gate without ever coming here to void it.
        is_stale = old and (old.is_void or now - old.started_at > 2 * timedelta(seconds=seconds))
        if old and not (is_stale and occasion == "before-shutdown"):
            return {}
        suffix = f"{occasion}-{digest(f'{journal.key} {now}', length=6)}"
        record = JobRecord(name=suffixed(resolved.target, suffix), started_at=now)
        return {"jobs": entry.jobs | {occasion: record}}

    record = (await journal.change_unless_failed(begun)).jobs[occasion]

    async def succeeded() -> Waiting | None:
        if not (job := await ctx.kube.get(JOB, resolved.home, record.name)):
            await journal.update_unless_failed()
            manifest = await job_manifest(
                ctx.kube, resolved, journal.key, cron_job, record.name, occasion, seconds=seconds
            )
            job = await create_unless_there(ctx.kube, JOB, manifest)
        return None if has_succeeded(job) else Waiting(f"Job {record.name} to succeed")

    if not record.has_succeeded:
        await ctx.wait_until(succeeded, seconds=seconds, from_now=True)
        done = {occasion: record.model_copy(update={"has_succeeded": True})}
        await journal.change_unless_failed(lambda entry: {"jobs": entry.jobs | done})
    return record.name


async def void_job_before_shutdown(ctx: ActivityContext, resolved: ResolvedImport) -> None:
    """When the gate has shut after all."""
    jobs = (await journal_of(ctx).update_unless_failed()).jobs
    if (record := jobs.get("before-shutdown")) and not record.is_void:
        message = f"the gate has shut since Job {record.name} began; {not_restarted(resolved)}"
        await ctx.report_message(message, reason=GATE_SHUT, warning=True)
        void = record.model_copy(update={"is_void": True})
        await journal_of(ctx).update_unless_failed(jobs=jobs | {"before-shutdown": void})


def not_restarted(resolved: ResolvedImport) -> str:
    return f"{resolved.vm.name} was not restarted, so start whatever the Job has stopped in it"
