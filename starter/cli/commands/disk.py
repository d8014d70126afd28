"""`wherry disk`."""

from pathlib import Path
from typing import Annotated

import typer

from starter.cli.app import app

disk = typer.Typer(help="Work with disk images.", no_args_is_help=True)
app.add_typer(disk, name="disk")


@disk.command()
def convert(
    source: Annotated[str, typer.Argument(help="A disk image, as a file or URL.")],
    target: Annotated[Path, typer.Argument(help="Ends in .qcow2 or .raw.")],
    source_format: Annotated[
        str | None,
        typer.Option("--format", "-f", help="raw, qcow2, vmdk, vdi, vhd, vhdx or qed."),
    ] = None,
) -> None:
    """Convert a disk as an import does."""
    from wherry.disks.convert import convert
    from wherry.util.units import human_size

    size = convert(source, target, source_format)
    stored = human_size(target.stat().st_blocks * 512)
    print(f"{target}: a disk of {human_size(size)}, stored in {stored}")
