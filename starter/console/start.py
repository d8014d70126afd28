"""Starting an import, a migration or an evacuation as a custom resource."""

import io
import itertools
import sys
from contextlib import suppress
from typing import NoReturn

from starter.cli.options import Format
from starter.console.display import note, print_document, print_table, show_progress
from starter.console.find import objects
from starter.console.follow import follow
from starter.console.jobs import ObjectJob
from starter.console.session import Session
from wherry.contracts.migrations import Guest
from wherry.errors import Permanent
from wherry.kube.client import Kube
from wherry.kube.errors import Conflict
from wherry.kube.locks import Holder
from wherry.kube.specs import merge
from wherry.migrations import Backends
from wherry.migrations.base import Context
from wherry.names import dns_label, suffixed
from wherry.resources.base import Kind, Object, is_deleting, parse
from wherry.resources.foreign import NODE
from wherry.resources.imports import IMPORT
from wherry.resources.migrations import LiveMigrationSpec, NodeEvacuationSpec
from wherry.settings import Settings
from wherry.units import human_size


async def start(
    session: Session, kind: Kind, subject: str, spec: Object, output: Format, *, detach: bool
) -> None:
    """The same command twice joins the job that the first began."""
    out = sys.stdout if output is Format.TABLE else sys.stderr
    same = [job for job in await objects(session, kind, session.namespace) if _does(job, spec)]
    job = same[0] if same else await _create(session, kind, dns_label(subject), spec)
    print(f"{job.name} {'is already there' if same else 'created'}", file=out, flush=True)
    if not detach:
        await follow(session, job, output)
    elif output is not Format.TABLE:
        print_document(await job.document(), output)


def _does(job: ObjectJob, spec: Object) -> bool:
    # A VM is imported once, and may be migrated again and again.
    states = ("Reconciling", "Ready") if job.kind == IMPORT else ("Reconciling",)
    asked = merge({}, job.obj["spec"])
    asked.get("gate", {}).pop("approved", None)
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


async def rehearse_import(session: Session, subject: str, spec: Object, output: Format) -> None:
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
    target = plan["virtualMachine"]["metadata"]
    print_table(
        [
            (
                "Source:",
                f"{plan['source']}, {'to be shut down' if plan['sourceRunning'] else 'off'}",
            ),
            ("Target:", f"{target['namespace']}/{target['name']} on {plan['destination']}"),
            ("To copy:", f"about {human_size(plan['bytesToCopy'])}"),
            *(("Disk:", f"{human_size(d['capacity'])} on {d['bus']}") for d in plan["disks"]),
            *(("Warning:", f"{one['message']} ({one['remedy']})") for one in findings),
        ]
    )
    return None


async def rehearse_migration(session: Session, fields: Object, output: Format) -> None:
    spec = parse(LiveMigrationSpec, fields, "LiveMigration")
    backends = _onlookers(await session.kube())
    guest = await backends.find(session.namespace, spec.vm_name, spec.backend)
    if guest.obstacle:
        raise Permanent(guest.obstacle.reason, guest.obstacle.message)
    _print_moves([guest], spec.target_node, output)


async def rehearse_evacuation(session: Session, fields: Object, output: Format) -> None:
    node, kube = parse(NodeEvacuationSpec, fields, "NodeEvacuation").node_name, await session.kube()
    if await kube.get(NODE, None, node) is None:
        raise Permanent("NodeNotFound", f"there is no node {node}")
    backends = await _onlookers(kube).installed()
    guests = [guest for backend in backends for guest in await backend.residents(node)]
    note(f"{node} would be cordoned. It has {len(guests)} VMs.")
    _print_moves(guests, None, output)


def _onlookers(kube: Kube) -> Backends:
    """Backends to look with. They belong to no run, so they cannot claim a VM."""

    def no_lock(subject: str) -> NoReturn:
        raise AssertionError(f"a dry run must not lock the {subject}")

    nobody = Holder(workflow_id="")
    return Backends(Context(kube, Settings(), lambda make: make(), nobody, no_lock))


def _print_moves(guests: list[Guest], target: str | None, output: Format) -> None:
    moves = [
        {
            "vm": guest.path,
            "backend": guest.backend,
            "from": guest.node,
            "to": None if guest.obstacle else target or "any",
            "obstacle": guest.obstacle and guest.obstacle.message,
        }
        for guest in guests
    ]
    if output is not Format.TABLE:
        print_document(moves, output)
    elif moves:
        print_table([[name.upper() for name in moves[0]], *(list(one.values()) for one in moves)])
