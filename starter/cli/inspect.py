"""`wherry inspect`."""

import json
import sys
from typing import Annotated, Literal

import typer

from starter.cli import app


@app.command()
def inspect(
    file: Annotated[str, typer.Argument(help="An .ova or a bare .ovf, as a file or URL.")],
    output: Annotated[Literal["yaml", "json"], typer.Option("--output", "-o")] = "yaml",
    name: Annotated[str | None, typer.Option(help="The VM's name, if not the package's.")] = None,
    namespace: Annotated[str, typer.Option("--namespace", "-n")] = "default",
    network: Annotated[
        list[str] | None,
        typer.Option(metavar="SOURCE=DESTINATION", help="A network mapping. May be repeated."),
    ] = None,
    deployment_option: Annotated[
        str | None, typer.Option(help="One of the descriptor's configurations.")
    ] = None,
    verify: Annotated[bool, typer.Option(help="Read the disks and check their digests.")] = True,
) -> None:
    """Print the KubeVirt VirtualMachine that an OVA would become. Needs no cluster."""
    import yaml

    from wherry.hypervisors.ova.inspect import preview, read_vm

    pairs = [text.rpartition("=") for text in network or []]
    if not all(equals and destination for _, equals, destination in pairs):
        raise typer.BadParameter("write SOURCE=DESTINATION", param_hint="--network")
    mapping = [{"sourceNetwork": pair[0], "destinationNetwork": pair[2]} for pair in pairs]
    vm = read_vm(file, deployment_option, verify=verify)
    manifest, findings = preview(vm, namespace, {"targetName": name, "networkMapping": mapping})
    for finding in findings:
        print(f"warning: {finding}", file=sys.stderr)
    if output == "json":
        print(json.dumps(manifest, indent=2))
    else:
        print(yaml.safe_dump(manifest, sort_keys=False), end="")
