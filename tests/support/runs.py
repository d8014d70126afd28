"""Reaching Temporal, and the lab's services, from a test."""

import asyncio
import os
import subprocess
import sys
from contextlib import contextmanager

from temporalio.client import Client

from wherry.temporal import DATA_CONVERTER


async def connect(lab):
    return await Client.connect(lab.env["TEMPORAL_ADDRESS"], data_converter=DATA_CONVERTER)


def on_run(lab, workflow_id, action):
    """From a plain test: `on_run(lab, id, lambda run: run.cancel())`."""

    async def act():
        return await action((await connect(lab)).get_workflow_handle(workflow_id))

    return asyncio.run(act())


@contextmanager
def reconfigured(lab, name, command=None, **settings):
    """Run the worker or starter with other WHERRY_* settings, or another command, for a while."""
    process = lab.process(name)
    old_command, env = process.recipe
    process.define(
        command or old_command, env | {f"WHERRY_{k.upper()}": str(v) for k, v in settings.items()}
    )
    try:
        lab.kill(name)
        yield
    finally:
        process.define(old_command, env)
        lab.kill(name)


@contextmanager
def extra_service(lab, name, **settings):
    """A second worker or starter, such as `worker-2`."""
    process = lab.define_service(name, {f"WHERRY_{k.upper()}": str(v) for k, v in settings.items()})
    try:
        lab.start(name)
        yield process
    finally:
        process.kill()


def wherry(*args, env=None, **options):
    """Run the command line as a user would."""
    return subprocess.run(
        [sys.executable, "-m", "starter.cli", *map(str, args)],
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        check=False,
        **options,
    )


def assert_one_line_error(done, *words):
    assert done.returncode != 0
    assert len(done.stderr.splitlines()) == 1, done.stderr
    for word in words:
        assert word in done.stderr
