"""The `wherry` command."""

import io
import sys

import typer

from starter.cli import commands
from starter.cli.app import app
from wherry.util.discovery import modules


def main() -> None:
    from wherry.runtime.exits import fail, one_line_errors

    list(modules(commands))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # What kubectl reads, whatever the locale.
    with one_line_errors():
        try:
            raise SystemExit(app(prog_name="wherry", standalone_mode=False))
        except typer.Abort:
            raise SystemExit(130) from None
        except Exception as error:
            # Typer keeps the class of its usage errors private.
            if not hasattr(error, "format_message"):
                raise
            message = error.format_message()
            if message.startswith("Usage:"):
                print(message)
                raise SystemExit(2) from None
            fail(message)
