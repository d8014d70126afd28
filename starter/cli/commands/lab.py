"""`wherry lab` and `wherry demo`. The container image leaves the lab out, and these with it."""

from importlib.util import find_spec

from starter.cli.app import app

if find_spec("wherry_lab"):
    from wherry_lab.cli import demo, lab

    app.add_typer(lab, name="lab")
    app.command()(demo)
