"""Options that many commands share, spelt as kubectl spells them."""

from enum import StrEnum
from typing import Annotated

import typer

from wherry.kube.kubeconfig import context_names


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"


def _contexts(incomplete: str) -> list[str]:
    return [name for name in context_names() if name.startswith(incomplete)]


Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", help="By default, that of the context.")
]
AllNamespaces = Annotated[bool, typer.Option("--all-namespaces", "-A", help="In every namespace.")]
Context = Annotated[
    str | None, typer.Option("--context", help="A kubeconfig context.", autocompletion=_contexts)
]
Output = Annotated[Format, typer.Option("--output", "-o", help="How to print the result.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Check, print the plan and stop.")]
Detach = Annotated[bool, typer.Option("--detach", "-d", help="Start it, and do not follow it.")]
RequireApproval = Annotated[
    bool, typer.Option("--require-approval", help="Shut nothing down before `wherry approve`.")
]
NotBefore = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Shut nothing down before 2027-01-09T22:00Z, say."),
]
NotAfter = Annotated[str | None, typer.Option(metavar="TIME", help="Shut nothing down after this.")]


def gate(approval: bool, not_before: str | None, not_after: str | None) -> dict[str, object]:
    from datetime import datetime

    fields: dict[str, object] = {"requireApproval": True} if approval else {}
    for name, text in (("notBefore", not_before), ("notAfter", not_after)):
        if text is None:
            continue
        try:
            time = datetime.fromisoformat(text)
        except ValueError:
            time = None
        if time is None or time.tzinfo is None:
            raise typer.BadParameter(
                f"write {text!r} with its zone, as 2027-01-09T22:00Z or 2027-01-09T23:00+01:00"
            )
        fields[name] = time.isoformat()
    return fields


def given(**fields: object) -> dict[str, object]:
    """Without the options that were left out."""
    return {name: value for name, value in fields.items() if value}
