"""Setting up a cluster, and checking it."""

from typing import Annotated

import typer

from starter.cli.app import app


@app.command()
def crds() -> None:
    """Print the CustomResourceDefinitions, for `kubectl apply --server-side -f -`."""
    import yaml

    from wherry.resources.crds import all_crds

    print(yaml.safe_dump_all(all_crds(), sort_keys=False), end="")


@app.command()
def rbac(
    policy: Annotated[
        bool,
        typer.Option(
            "--policy", help="Add the admission policy for targetNamespace. Needs Kubernetes 1.30."
        ),
    ] = False,
) -> None:
    """Print the service accounts, and the roles of every workflow."""
    import os

    import yaml

    from wherry import features

    # Not through Settings, whose import would treble the time that this takes.
    manifests = [*features.rbac(os.environ.get("WHERRY_SYSTEM_NAMESPACE") or "wherry-system")]
    manifests += features.policies() if policy else []
    print(yaml.safe_dump_all(manifests, sort_keys=False, default_flow_style=None), end="")


@app.command()
def doctor(
    context: Annotated[str | None, typer.Option(help="A kubeconfig context.")] = None,
) -> None:
    """Check Temporal, the workers and the cluster, and say how to mend what is wrong."""
    import asyncio

    from starter.cli.doctor import examine
    from starter.watcher.enabled import enabled_features
    from wherry.runtime.exits import fail
    from wherry.settings import Settings

    settings, failed = Settings(), []
    enabled_features(settings)

    async def report() -> None:
        async for name, verdict in examine(settings, context):
            print(f"{verdict.state:8}{name}: {verdict.finding}", flush=True)
            if verdict.remedy:
                print(f"{'':8}remedy: {verdict.remedy}")
            if verdict.state == "FAILED":
                failed.append(name)

    asyncio.run(report())
    if failed:
        fail(f"these checks failed: {', '.join(failed)}")
