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


@plan.command()
def report(
    name: str,
    namespace: o.Namespace = None,
    context: o.Context = None,
    output: Annotated[_ReportFormat, typer.Option("--output", "-o")] = _ReportFormat.TABLE,
) -> None:
    """Print each VM's state, size, downtime and blockers."""
    from starter.cli.actions.report import report
    from starter.cli.actions.session import Session

    Session(namespace, context).run(lambda session: report(session, name, output))
