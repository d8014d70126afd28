"""`wherry plan check`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from starter.cli import options as o
from starter.cli.commands.plan import plan


@plan.command()
def check(
    file: Annotated[Path, typer.Argument(help="A plan's manifest, or - for standard input.")],
    rate: Annotated[
        str | None,
        typer.Option(
            "--rate",
            metavar="RATE",
            help="Bytes a second at which one VM is copied, such as 80M. By default, as measured.",
        ),
    ] = None,
    namespace: o.Namespace = None,
    context: o.Context = None,
    output: o.Output = o.Format.TABLE,
) -> None:
    """Check a plan's VMs, and estimate each wave's time, downtime and room. Shuts nothing down."""
    from starter.cli.actions.check import check_plan
    from starter.cli.actions.session import Session
    from wherry.errors import Permanent
    from wherry.plans.check.manifest import LARGEST_MANIFEST, read_manifest

    piped, speed = str(file) == "-", None if rate is None else _bytes_per_second(rate)
    if file.suffix.lower() in (".csv", ".xlsx"):
        raise Permanent("BadManifest", f"{file}: `wherry plan from-csv` makes a plan of a sheet")
    try:
        with sys.stdin.buffer if piped else file.open("rb") as stream:
            manifest = read_manifest(stream.read(LARGEST_MANIFEST + 1))
    except Permanent as error:
        where = "standard input" if piped else file
        raise Permanent(error.reason, f"{where}: {error.message}") from None
    own = manifest["metadata"].get("namespace")
    if own and namespace not in (None, own):
        raise typer.BadParameter(f"the plan is in namespace {own}", param_hint="--namespace")
    Session(own or namespace, context).run(
        lambda session: check_plan(session, manifest, speed, output)
    )


def _bytes_per_second(rate: str) -> int | None:
    from pydantic import TypeAdapter, ValidationError

    from wherry.resources.models import Bandwidth, bytes_per_second

    try:
        return bytes_per_second(TypeAdapter(Bandwidth).validate_python(rate))
    except ValidationError:
        message = "write bytes a second, at least 64Ki, as in 80M for 80 MB/s"
        raise typer.BadParameter(message, param_hint="--rate") from None
