"""`wherry plan report`."""

from enum import StrEnum
from typing import Annotated

import typer

from starter.cli import options as o
from starter.cli.commands.plan import plan


class _ReportFormat(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"
    YAML = "yaml"
    HTML = "html"


@plan.command()
def report(
    name: str,
    namespace: o.Namespace = None,
    context: o.Context = None,
    output: Annotated[_ReportFormat, typer.Option("--output", "-o")] = _ReportFormat.TABLE,
    totals: Annotated[
        bool, typer.Option("--totals", help="A row for each wave and one for the plan, not VMs.")
    ] = False,
) -> None:
    """Print each VM's state, times, downtime, approval and checks, and each wave's totals."""
    from starter.cli.actions.report import report
    from starter.cli.actions.session import Session

    if totals and output is _ReportFormat.HTML:
        raise typer.BadParameter("the page always has the totals", param_hint="--totals")
    Session(namespace, context).run(
        lambda session: report(session, name, output, only_totals=totals)
    )
