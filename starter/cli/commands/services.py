"""The two services."""

from starter.cli.app import app


@app.command()
def worker() -> None:
    """Run workflows and their activities, and serve exported disks."""
    from wherry.runtime.process import run_service
    from worker.main import serve

    run_service(serve)


@app.command()
def starter() -> None:
    """Watch custom resources and start their workflows."""
    from starter.main import serve
    from wherry.runtime.process import run_service

    run_service(serve)
