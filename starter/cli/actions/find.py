"""Finding jobs by the names that people type."""

import asyncio
import re
from contextlib import suppress

from starter.cli.actions.display import note
from starter.cli.actions.job import Job, Summary
from starter.cli.actions.jobs import ObjectJob
from starter.cli.actions.session import Session
from wherry.errors import Permanent, Transient, WherryError
from wherry.kube.errors import NotServed
from wherry.kube.watch import ONLY_METADATA
from wherry.resources.imports import IMPORT
from wherry.resources.kind import Kind
from wherry.resources.objects import Object, dig
from wherry.resources.registry import job_kinds
from wherry.util.names import did_you_mean

# The id of a custom resource's run holds that object's UID.
_UID = re.compile(r"/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}(/|$)")
_NEW_NAME = "importedVirtualMachineName"


async def find_job(session: Session, name: str) -> Job:
    """`name` is NAME, KIND/NAME or a workflow id."""
    word, _, rest = name.rpartition("/")
    if not word or _kind_named(word):
        if found := await _objects_named(session, word, rest):
            return found
        missing = f"there is no {word or 'import, plan, migration or evacuation'} named {rest}"
        with suppress(WherryError):
            return await _run(session, name)
        raise await _not_found(session, missing, word, rest)
    return await _run(session, name)


async def find_plan(session: Session, name: str) -> ObjectJob:
    word, _, rest = name.rpartition("/")
    is_plan = _kind_named(word or "plan") == job_kinds()["plan"]
    if is_plan and (found := await _objects_named(session, "plan", rest)):
        return found
    raise await _not_found(session, f"there is no plan named {name}", "plan", rest)


async def _not_found(session: Session, missing: str, word: str, name: str) -> Permanent:
    kube, names = await session.kube(), []
    for kind in [named] if (named := _kind_named(word)) else job_kinds().values():
        with suppress(WherryError):
            found, _ = await kube.snapshot(kind, session.namespace, {}, ONLY_METADATA)
            names += [obj["metadata"]["name"] for obj in found]
    hint = did_you_mean(name, names)
    if _kind_named(word) in (None, IMPORT):
        hint = await _imports_of(session, name) or hint
    message = f"{missing} in namespace {session.namespace}"
    return Permanent("NotFound", f"{message}; {hint}" if hint else message)


async def _imports_of(session: Session, vm: str) -> str:
    """People know a VM's name, and not what a plan has called its import."""
    with suppress(WherryError):
        names = [
            job.name
            for job in await objects(session, IMPORT, session.namespace)
            if vm in (job.obj["spec"]["virtualMachineName"], dig(job.obj, "status", _NEW_NAME))
        ]
        return f"that VM belongs to {' and '.join(names[:5])}" if names else ""
    return ""


async def objects(session: Session, kind: Kind, namespace: str | None) -> list[ObjectJob]:
    kube = await session.kube()
    try:
        return [ObjectJob(kube, obj) for obj in await kube.list(kind, namespace)]
    except NotServed:
        return []


async def summaries(session: Session, namespace: str | None) -> list[Summary]:
    """Oldest first. A plan stands for its imports."""
    from starter.cli.actions.run_jobs import summary_of

    found: list[Summary] = []
    for kind in job_kinds().values():
        try:
            jobs = await objects(session, kind, namespace)
        except Transient as error:
            # Someone with rights in one namespace may not list the cluster's evacuations.
            if kind.namespaced or error.reason != "Forbidden":
                raise
        else:
            found += [await job.summary() for job in jobs if not job.plan]
    try:
        wherry = await session.wherry()
        runs = await wherry.list(namespace=namespace)
    except WherryError as error:
        note(f"Runs that have no custom resource are left out: {error.message}")
    else:
        found += await asyncio.gather(
            *(summary_of(wherry, run) for run in runs if not _UID.search(run.id))
        )
    return sorted(found, key=lambda summary: summary.started)


def _kind_named(word: str) -> Kind | None:
    for short, kind in job_kinds().items():
        if word.lower() in (short, f"{short}s", kind.kind.lower(), kind.plural, kind.resource):
            return kind
    return None


async def _objects_named(session: Session, word: str, name: str) -> ObjectJob | None:
    kube = await session.kube()
    found: list[Object | None] = []
    for kind in [named] if (named := _kind_named(word)) else job_kinds().values():
        try:
            found.append(await kube.get(kind, session.namespace, name))
        except Transient as error:
            if word or error.reason not in ("NotServed", "Forbidden"):
                raise
    jobs = [ObjectJob(kube, obj) for obj in found if obj]
    if len(jobs) > 1:
        raise Permanent("Ambiguous", f"say which: {' or '.join(job.name for job in jobs)}")
    return jobs[0] if jobs else None


async def _run(session: Session, workflow_id: str) -> Job:
    from starter.cli.actions.run_jobs import RunJob

    wherry = await session.wherry()
    return RunJob(wherry, await wherry.attach(workflow_id))
