"""`wherry vms`."""

from typing import Annotated

import typer

from starter.cli import options as o
from starter.cli.app import app


@app.command()
def vms(
    source: Annotated[str, typer.Argument(help="A source's name, or KIND/NAME as in vmware/lab.")],
    namespace: o.Namespace = None,
    context: o.Context = None,
    output: o.Output = o.Format.TABLE,
) -> None:
    """List a source's VMs, and what would block an import."""
    from starter.cli.actions.session import Session
    from starter.cli.actions.sources import list_vms

    Session(namespace, context).run(lambda session: list_vms(session, source, output))
