"""What a migration or an evacuation would do."""

from typing import NoReturn

from starter.cli.actions.display import note, print_document, print_table
from starter.cli.actions.session import Session
from starter.cli.options import Format
from wherry.contracts.migrations import MigratableVm
from wherry.errors import Permanent
from wherry.kube.client import Kube
from wherry.kube.locks import LockOwner
from wherry.migrations.backend import MigrationContext
from wherry.migrations.backends import Backends
from wherry.resources.external import NODE
from wherry.resources.migrations import LiveMigrationSpec, NodeEvacuationSpec
from wherry.resources.models import parse
from wherry.resources.objects import Object
from wherry.settings import Settings
from wherry.vendors.registry import migration_backends


async def preview_migration(session: Session, fields: Object, output: Format) -> None:
    spec = parse(LiveMigrationSpec, fields, "LiveMigration")
    backends = read_only_backends(await session.kube())
    guest = await backends.find(session.namespace, spec.vm_name, spec.backend)
    if guest.blocker:
        raise Permanent(guest.blocker.reason, guest.blocker.message)
    _print_moves([guest], spec.target_node, output)


async def preview_evacuation(session: Session, fields: Object, output: Format) -> None:
    node, kube = parse(NodeEvacuationSpec, fields, "NodeEvacuation").node_name, await session.kube()
    if await kube.get(NODE, None, node) is None:
        raise Permanent("NodeNotFound", f"there is no node {node}")
    backends = await read_only_backends(kube).installed()
    guests = [guest for backend in backends for guest in await backend.vms_on_node(node)]
    note(f"{node} would be cordoned. It has {len(guests)} VMs.")
    _print_moves(guests, None, output)


def read_only_backends(kube: Kube) -> Backends:
    """Backends to look with. They belong to no run, so they cannot claim a VM."""

    def no_lock(subject: str) -> NoReturn:
        raise AssertionError(f"a dry run must not lock the {subject}")

    nobody = LockOwner(workflow_id="")
    return migration_backends(
        MigrationContext(kube, Settings(), lambda make: make(), nobody, no_lock)
    )


def _print_moves(guests: list[MigratableVm], target: str | None, output: Format) -> None:
    moves = [
        {
            "vm": guest.path,
            "backend": guest.backend,
            "from": guest.node,
            "to": None if guest.blocker else target or "any",
            "obstacle": guest.blocker and guest.blocker.message,
        }
        for guest in guests
    ]
    if output is not Format.TABLE:
        print_document(moves, output)
    elif moves:
        print_table([[name.upper() for name in moves[0]], *(list(move.values()) for move in moves)])
