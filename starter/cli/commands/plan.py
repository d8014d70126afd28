"""`wherry plan`."""

import typer

from starter.cli import options as o
from starter.cli.app import app

plan = typer.Typer(help="Make and steer plans that import many VMs.", no_args_is_help=True)
app.add_typer(plan, name="plan")


@plan.command()
def pause(name: str, namespace: o.Namespace = None, context: o.Context = None) -> None:
    """Shut no further VM down. Those that are off go on."""
    _set_paused(name, namespace, context, paused=True)


@plan.command()
def resume(name: str, namespace: o.Namespace = None, context: o.Context = None) -> None:
    """Go on after a pause."""
    _set_paused(name, namespace, context, paused=False)


def _set_paused(name: str, namespace: str | None, context: str | None, *, paused: bool) -> None:
    from starter.cli.actions.find import find_plan
    from starter.cli.actions.session import Session

    async def command(session: Session) -> None:
        job = await find_plan(session, name)
        await job.amend({"paused": paused or None})
        print(f"{job.name} {'paused' if paused else 'resumed'}")

    Session(namespace, context).run(command)
