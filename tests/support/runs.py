"""Reaching Temporal, the lab's services and the command line from a test."""

import asyncio
import os
import subprocess
import sys
from contextlib import contextmanager

from temporalio.client import Client

from wherry.temporal.converter import DATA_CONVERTER
from wherry_lab.base import LOOPBACK
from wherry_lab.connections import direct_session


async def connect(lab):
    return await Client.connect(lab.env["TEMPORAL_ADDRESS"], data_converter=DATA_CONVERTER)


def on_run(lab, workflow_id, action):
    """From a plain test: `on_run(lab, id, lambda run: run.cancel())`."""

    async def act():
        return await action((await connect(lab)).get_workflow_handle(workflow_id))

    return asyncio.run(act())


def history_bytes(lab, workflow_id):
    """All that Temporal has stored of a run."""
    history = on_run(lab, workflow_id, lambda run: run.fetch_history())
    return b"".join(event.SerializeToString() for event in history.events)


def port_of(lab, service, purpose):
    """`purpose` is HEALTH, METRICS or DISK."""
    return lab.process(service).recipe[1][f"WHERRY_{purpose}_PORT"]


def http_get(port, path):
    with direct_session() as session:
        return session.get(f"http://{LOOPBACK}:{port}{path}", timeout=30)


def metrics(lab):
    return http_get(port_of(lab, "worker", "METRICS"), "/metrics").text


def _variables(settings):
    return {f"WHERRY_{name.upper()}": str(value) for name, value in settings.items()}


@contextmanager
def reconfigured(lab, name, command=None, **settings):
    """Run the worker or starter with other WHERRY_* settings, or another command, for a while."""
    process = lab.process(name)
    old_command, env = process.recipe
    process.define(command or old_command, env | _variables(settings))
    try:
        lab.kill(name)
        yield
    finally:
        process.define(old_command, env)
        lab.kill(name)


@contextmanager
def extra_service(lab, name, **settings):
    """A second worker or starter, such as `worker-2`."""
    process = lab.define_service(name, _variables(settings))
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


def play_demo(story):
    """Returns what it printed. Its own checks must hold."""
    done = wherry("demo", story)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_one_line_error(done, *words):
    assert done.returncode != 0
    assert len(done.stderr.splitlines()) == 1, done.stderr
    for word in words:
        assert word in done.stderr


@contextmanager
def before_wherry(lab):
    """Objects that are made meanwhile are as another controller has left them."""
    lab.process("starter").kill()
    yield
    lab.start("starter")
