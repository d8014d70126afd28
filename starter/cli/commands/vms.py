"""`wherry vms`."""

from enum import StrEnum
from typing import Annotated

import typer

from starter.cli import options as o
from starter.cli.app import app


class _Format(StrEnum):
    TABLE = "table"
    WIDE = "wide"
    CSV = "csv"
    JSON = "json"
    YAML = "yaml"


class _Power(StrEnum):
    ON = "on"
    OFF = "off"


_Names = list[str] | None


@app.command()
def vms(
    source: Annotated[str, typer.Argument(help="A source's name, or KIND/NAME as in vmware/lab.")],
    name: Annotated[
        _Names, typer.Option(metavar="PATTERN", help="With * and ? as in a shell. Repeatable.")
    ] = None,
    folder: Annotated[_Names, typer.Option(help="In or below this folder. Repeatable.")] = None,
    guest_os: Annotated[
        _Names, typer.Option("--os", help="With this text in the name of its OS. Repeatable.")
    ] = None,
    network: Annotated[_Names, typer.Option(help="With a NIC on it. Repeatable.")] = None,
    datastore: Annotated[_Names, typer.Option(help="With a disk on it. Repeatable.")] = None,
    host: Annotated[_Names, typer.Option(help="On this host. Repeatable.")] = None,
    power: Annotated[_Power | None, typer.Option(case_sensitive=False, help="On or off.")] = None,
    blocked: Annotated[
        bool | None, typer.Option("--blocked/--not-blocked", help="With or without blockers.")
    ] = None,
    warm: Annotated[
        bool | None, typer.Option("--warm/--not-warm", help="Able to go warm, or not.")
    ] = None,
    moved: Annotated[
        bool | None, typer.Option("--moved/--not-moved", help="Already in the cluster, or not.")
    ] = None,
    summary: Annotated[
        bool, typer.Option("--summary", help="Print totals, and the networks and datastores.")
    ] = False,
    namespace: o.Namespace = None,
    context: o.Context = None,
    output: Annotated[
        _Format, typer.Option("--output", "-o", help="`wherry plan from-csv` reads csv.")
    ] = _Format.TABLE,
) -> None:
    """List a source's VMs, and what would block an import."""
    if summary and output is _Format.CSV:
        raise typer.BadParameter("--summary is no single table, so it has no -o csv")
    from starter.cli.actions.session import Session
    from starter.cli.survey.filters import Filters
    from starter.cli.survey.output import print_summary, print_vms
    from starter.cli.survey.rows import read_survey

    filters = Filters(
        names=name or (),
        folders=folder or (),
        systems=guest_os or (),
        networks=network or (),
        datastores=datastore or (),
        hosts=host or (),
        running=None if power is None else power is _Power.ON,
        blocked=blocked,
        warm=warm,
        moved=moved,
    )
    rows = Session(namespace, context).run(lambda session: read_survey(session, source))
    (print_summary if summary else print_vms)(filters.apply(rows), output)
