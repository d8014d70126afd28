"""`wherry plan`."""

from typing import Annotated

import typer

from starter.cli import options as o
from starter.cli.app import app

plan = typer.Typer(help="Make and steer plans that import many VMs.", no_args_is_help=True)
app.add_typer(plan, name="plan")


@plan.command()
def pause(
    name: str,
    keep_off: Annotated[
        bool,
        typer.Option(
            "--keep-off", help="Leave a half-copied all-or-nothing wave off, with its copies."
        ),
    ] = False,
    namespace: o.Namespace = None,
    context: o.Context = None,
) -> None:
    """Shut no further VM down, and show which are down."""
    from starter.cli.actions.pause import pause
    from starter.cli.actions.session import Session

    Session(namespace, context).run(lambda session: pause(session, name, keep_off=keep_off))


@plan.command()
def resume(name: str, namespace: o.Namespace = None, context: o.Context = None) -> None:
    """Go on after a pause."""
    from starter.cli.actions.pause import resume
    from starter.cli.actions.session import Session

    Session(namespace, context).run(lambda session: resume(session, name))
