"""The `wherry` command. Each module here adds its commands to `app`.

They import what they need inside the command, so that `wherry --help` is instant.
"""

import io
import sys

import typer

from wherry.discovery import modules

app = typer.Typer(
    name="wherry",
    help="Import, migrate and run virtual machines on Kubernetes with durable workflows.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def main() -> None:
    from wherry.exits import fail, one_line_errors

    list(modules(sys.modules[__name__]))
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
