"""Starting an import, a migration or an evacuation as a custom resource."""

import io
import itertools
import sys
from contextlib import suppress

from starter.cli.actions.display import plain, print_document, print_table, show_progress
from starter.cli.actions.find import objects
from starter.cli.actions.follow import follow
from starter.cli.actions.jobs import ObjectJob
from starter.cli.actions.outline import outline_rows
from starter.cli.actions.session import Session
from starter.cli.options import Format
from wherry.errors import Permanent
from wherry.kube.errors import Conflict
from wherry.kube.specs import merge
from wherry.resources.imports import IMPORT, ImportSpec
from wherry.resources.kind import Kind
from wherry.resources.models import parse
from wherry.resources.objects import Object, dig, is_deleting
from wherry.util.names import dns_label, suffixed


async def start(
    session: Session, kind: Kind, subject: str, spec: Object, output: Format, *, detach: bool
) -> None:
    """The same command twice joins the job that the first began."""
    out = sys.stdout if output is Format.TABLE else sys.stderr
    jobs = await objects(session, kind, session.namespace)
    same = [job for job in jobs if _does(job, spec) and not await _is_undone(job)]
    job = same[0] if same else await _create(session, kind, dns_label(subject), spec)
    print(f"{job.name} {'is already there' if same else 'created'}", file=out, flush=True)
    if not detach:
        await follow(session, job, output)
    elif output is not Format.TABLE:
        print_document(await job.document(), output)


async def _is_undone(job: ObjectJob) -> bool:
    now = await job.since()
    return now is not None and now.state == "Stalled"


def _does(job: ObjectJob, spec: Object) -> bool:
    # A VM is imported once, and may be migrated again and again.
    states = ("Reconciling", "Ready") if job.kind == IMPORT else ("Reconciling",)
    asked = merge({}, job.obj["spec"])
    asked.get("gate", {}).pop("approved", None)
    asked.pop("rehearsal", None)
    # It may have been released. If it never had the hold, joining it early would drop that.
    if "hold" not in asked and (
        job.update.state == "Ready" or dig(job.obj, "status", "shutdownTime")
    ):
        spec = {name: value for name, value in spec.items() if name != "hold"}
    if dig(job.obj, "status", "warm", "failedCutovers"):
        asked, spec = asked | {"gate": None}, spec | {"gate": None}
    return asked == spec and job.update.state in states and not is_deleting(job.obj)


async def _create(session: Session, kind: Kind, stem: str, spec: Object) -> ObjectJob:
    assert kind.schema is not None
    parse(kind.schema.spec, spec, kind.kind)
    kube, namespace = await session.kube(), session.namespace if kind.namespaced else None
    for number in itertools.count(1):
        name = stem if number == 1 else suffixed(stem, str(number))
        with suppress(Conflict):
            manifest = {"metadata": {"namespace": namespace, "name": name}, "spec": spec}
            return ObjectJob(kube, await kube.create(kind, manifest))
    raise AssertionError


async def preview_import(session: Session, subject: str, spec: Object, output: Format) -> None:
    job = await _create(
        session, IMPORT, suffixed(dns_label(subject), "dry-run"), spec | {"dryRun": True}
    )
    try:
        end = await show_progress(
            job.updates(), sys.stderr if sys.stderr.isatty() else io.StringIO()
        )
    finally:
        await (await session.kube()).delete(IMPORT, job.obj)
    if end.state == "Stalled":
        raise Permanent(end.reason, end.message)
    plan, findings = job.obj["status"]["plan"], job.obj["status"].get("findings", [])
    if output is not Format.TABLE:
        return print_document(plan | {"findings": findings}, output)
    print_table(outline_rows(plan, parse(ImportSpec, spec, IMPORT.kind), findings))
    return print(
        f"\nThe dry run passed: {plain(plan['source'])} can be imported. No VM was touched."
    )
