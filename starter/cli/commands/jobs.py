"""`wherry list`, `status`, `cancel`, `approve`, `retry` and `rehearse`."""

from typing import Annotated, Literal

import typer

from starter.cli import options as o
from starter.cli.app import app


def _names(ctx: typer.Context, incomplete: str) -> list[str]:
    from starter.cli.actions.find import objects
    from starter.cli.actions.session import Session
    from wherry.errors import WherryError
    from wherry.resources.registry import job_kinds

    async def names(session: Session) -> list[str]:
        found = [await objects(session, kind, session.namespace) for kind in job_kinds().values()]
        return [job.name for jobs in found for job in jobs if job.name.startswith(incomplete)]

    try:
        return Session(ctx.params.get("namespace"), ctx.params.get("context")).run(names)
    except WherryError:
        return []


_Name = Annotated[
    str,
    typer.Argument(
        help="NAME, KIND/NAME as in plan/estate, or a workflow id.", autocompletion=_names
    ),
]
_Follow = Annotated[bool, typer.Option("--follow", "-f", help="Show its progress until it ends.")]


@app.command("list")
def list_(
    namespace: o.Namespace = None,
    everywhere: o.AllNamespaces = False,
    context: o.Context = None,
    output: o.Output = o.Format.TABLE,
) -> None:
    """List imports, plans, migrations and evacuations."""
    from starter.cli.actions.display import age, note, print_document, print_table
    from starter.cli.actions.find import summaries
    from starter.cli.actions.session import Session

    session = Session(namespace, context)
    found = session.run(lambda _: summaries(session, None if everywhere else session.namespace))
    if output is not o.Format.TABLE:
        return print_document([summary.wire() for summary in found], output)
    if not found:
        return note(
            "Nothing found" + ("." if everywhere else f" in namespace {session.namespace}.")
        )
    rows = [
        ("NAMESPACE", "NAME", "STATE", "REASON", "PROGRESS", "AGE"),
        *((s.namespace, s.name, s.state, s.reason, s.progress, age(s.started)) for s in found),
    ]
    return print_table([row if everywhere else row[1:] for row in rows])


@app.command()
def status(
    name: _Name,
    follow: _Follow = False,
    namespace: o.Namespace = None,
    context: o.Context = None,
    output: o.Output = o.Format.TABLE,
) -> None:
    """Show where one stands, with a link to the Temporal UI."""
    from starter.cli.actions import follow as show
    from starter.cli.actions.find import find_job
    from starter.cli.actions.session import Session

    async def command(session: Session) -> None:
        job = await find_job(session, name)
        await (show.follow(session, job, output) if follow else show.show_status(job, output))

    Session(namespace, context).run(command)


@app.command()
def rehearse(
    name: _Name,
    network: Annotated[
        str | None, typer.Option(help="A network for tests. By default, the copy has no NIC.")
    ] = None,
    keep: Annotated[
        int, typer.Option(min=0, metavar="SECONDS", help="Leave the copy running, to look at it.")
    ] = 0,
    detach: o.Detach = False,
    namespace: o.Namespace = None,
    context: o.Context = None,
) -> None:
    """Boot a throwaway copy of a warm import's VM, while its source runs."""
    from starter.cli.actions.rehearse import rehearse
    from starter.cli.actions.session import Session

    Session(namespace, context).run(
        lambda session: rehearse(session, name, network, keep, detach=detach)
    )


def _add(verb: Literal["approve", "cancel", "retry"], done: str, help: str) -> None:
    @app.command(verb, help=help)
    def act(
        name: _Name,
        follow: _Follow = False,
        namespace: o.Namespace = None,
        context: o.Context = None,
    ) -> None:
        from starter.cli.actions import follow as show
        from starter.cli.actions.find import find_job
        from starter.cli.actions.session import Session

        async def command(session: Session) -> None:
            job = await find_job(session, name)
            await {"approve": job.approve, "cancel": job.cancel, "retry": job.retry}[verb]()
            print(f"{job.name} {done}", flush=True)
            if follow:
                await show.follow(session, job, o.Format.TABLE, cancelled=verb == "cancel")
            elif url := (await job.summary()).url:
                print(f"Temporal UI: {url}")

        Session(namespace, context).run(command)


_add("approve", "approved", "Let an import or a plan shut its VMs down.")
_add("cancel", "is being cancelled", "Stop one, and undo what is unfinished.")
_add("retry", "is being retried", "Run one again that failed, or a plan's failed VMs.")
