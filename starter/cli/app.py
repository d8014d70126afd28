"""The root of the command tree."""

import typer

app = typer.Typer(
    name="wherry",
    help="Import, migrate and run virtual machines on Kubernetes with durable workflows.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
