"""`wherry inspect`."""

import json
import sys
from typing import Annotated, Literal

import typer

from starter.cli.app import app
from starter.cli.import_options import Networks, network_mapping


@app.command()
def inspect(
    file: Annotated[str, typer.Argument(help="An .ova or a bare .ovf, as a file or URL.")],
    output: Annotated[Literal["yaml", "json"], typer.Option("--output", "-o")] = "yaml",
    name: Annotated[str | None, typer.Option(help="The VM's name, if not the package's.")] = None,
    chosen: Annotated[
        str | None, typer.Option("--vm", help="Which VM of a vApp. By default, that of --name.")
    ] = None,
    namespace: Annotated[str, typer.Option("--namespace", "-n")] = "default",
    network: Networks = None,
    deployment_option: Annotated[
        str | None, typer.Option(help="One of the descriptor's configurations.")
    ] = None,
    verify: Annotated[bool, typer.Option(help="Read the disks and check their digests.")] = True,
) -> None:
    """Print the KubeVirt VirtualMachine that an OVA would become. Needs no cluster."""
    import yaml

    from wherry.vendors.ova.inspect import preview, read_vm

    mapping = network_mapping(network)
    vm = read_vm(file, deployment_option, chosen or name, verify=verify)
    manifest, findings = preview(vm, namespace, {"targetName": name, "networkMapping": mapping})
    for finding in findings:
        refusal = "an import would be refused: " if finding.severity == "Error" else ""
        print(f"warning: {refusal}{finding}", file=sys.stderr)
    if output == "json":
        print(json.dumps(manifest, indent=2))
    else:
        print(yaml.safe_dump(manifest, sort_keys=False), end="")
