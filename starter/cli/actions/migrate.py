"""Starting a migration."""

from starter.cli.actions.find import objects
from starter.cli.actions.preview import read_only_backends
from starter.cli.actions.session import Session
from starter.cli.actions.start import start
from starter.cli.options import Format
from wherry.errors import Permanent, WherryError
from wherry.resources.migrations import LIVE_MIGRATION, LiveMigrationSpec
from wherry.resources.models import parse
from wherry.resources.objects import Object


async def migrate(session: Session, spec: Object, output: Format, *, detach: bool) -> None:
    """A migration in the wrong namespace can only fail, so none is left there."""
    await _require_vm(session, spec)
    try:
        await start(session, LIVE_MIGRATION, spec["vmName"], spec, output, detach=detach)
    except Permanent as error:
        # Only a worker knows which namespace may move a cluster-wide VM.
        if error.reason == "CrossNamespaceReference":
            for job in await objects(session, LIVE_MIGRATION, session.namespace):
                if job.obj["spec"] == spec and job.update.reason == error.reason:
                    await (await session.kube()).delete(LIVE_MIGRATION, job.obj)
        raise


async def _require_vm(session: Session, fields: Object) -> None:
    spec = parse(LiveMigrationSpec, fields, LIVE_MIGRATION.kind)
    backends = read_only_backends(await session.kube())
    try:
        await backends.find(session.namespace, spec.vm_name, spec.backend)
    except WherryError as error:
        # The user may lack rights that the worker has, so nothing else is an answer.
        if error.reason == "VMNotFound":
            raise
