"""`wherry list`, `status`, `cancel`, `approve`, `release`, `retry`, `rollback` and `rehearse`."""

from collections.abc import Awaitable, Callable, Collection
from typing import TYPE_CHECKING, Annotated

import typer

from starter.cli import options as o
from starter.cli.app import app

if TYPE_CHECKING:
    from starter.cli.actions.job import Job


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
_Wave = Annotated[str | None, typer.Option("--wave", help="Only this wave of a plan.")]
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
    rows: list[tuple[str | None, ...]] = [
        ("NAMESPACE", "NAME", "STATE", "REASON", "PROGRESS", "AGE", "SUBJECT"),
        *(
            (s.namespace, s.name, s.word, s.reason, s.progress, age(s.started), s.subject)
            for s in found
        ),
    ]
    columns = slice(0 if everywhere else 1, None if any(s.subject for s in found) else -1)
    return print_table([row[columns] for row in rows])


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


@app.command()
def rollback(
    name: _Name,
    wave: _Wave = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask on a terminal.")] = False,
    detach: o.Detach = False,
    namespace: o.Namespace = None,
    context: o.Context = None,
) -> None:
    """Take a finished import, wave or plan back to the source."""
    from starter.cli.actions import rollback
    from starter.cli.actions.session import Session

    what, is_due = Session(namespace, context).run(lambda s: rollback.warn(s, name, wave))
    if is_due:
        if not yes:
            rollback.confirm(what)
        Session(namespace, context).run(lambda s: rollback.roll_back(s, name, wave, detach=detach))


@app.command()
def approve(
    name: _Name,
    wave: _Wave = None,
    follow: _Follow = False,
    namespace: o.Namespace = None,
    context: o.Context = None,
) -> None:
    """Let an import, a plan or one wave shut its VMs down."""
    done = f"approved for wave {wave}" if wave else "approved"
    _steer(name, lambda job: job.approve(wave), done, follow, namespace, context)


@app.command()
def release(
    name: _Name,
    wave: _Wave = None,
    follow: _Follow = False,
    namespace: o.Namespace = None,
    context: o.Context = None,
) -> None:
    """Lift the hold of an import, or of a plan's wave."""
    _steer(name, lambda job: job.release(wave), "released", follow, namespace, context)


@app.command()
def cancel(
    name: _Name, follow: _Follow = False, namespace: o.Namespace = None, context: o.Context = None
) -> None:
    """Stop one, and undo what is unfinished."""
    done = "is being cancelled"
    _steer(name, lambda job: job.cancel(), done, follow, namespace, context, wanted=["Cancelled"])


@app.command()
def retry(
    name: _Name, follow: _Follow = False, namespace: o.Namespace = None, context: o.Context = None
) -> None:
    """Run one again that failed or was rolled back, or such VMs of a plan."""
    _steer(name, lambda job: job.retry(), "is being retried", follow, namespace, context)


def _steer(
    name: str,
    act: "Callable[[Job], Awaitable[None]]",
    done: str,
    follow: bool,
    namespace: str | None,
    context: str | None,
    wanted: Collection[str] = (),
) -> None:
    from starter.cli.actions import follow as show
    from starter.cli.actions.find import find_job
    from starter.cli.actions.session import Session

    async def command(session: Session) -> None:
        job = await find_job(session, name)
        await act(job)
        print(f"{job.name} {done}", flush=True)
        if follow:
            await show.follow(session, job, o.Format.TABLE, wanted=wanted)
        elif url := (await job.summary()).url:
            print(f"Temporal UI: {url}")

    Session(namespace, context).run(command)
