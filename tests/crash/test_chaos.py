"""Every scenario at once, on two workers and two starters, while real processes are killed."""

import asyncio
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from temporalio.service import RPCError

from tests.crash.harness import SCENARIOS, Stage, play_all
from tests.support.runs import connect, extra_service
from tests.support.waiting import eventually
from wherry_lab.api import Api, ApiError
from wherry_lab.lab import Lab

pytestmark = [pytest.mark.slow, pytest.mark.timeout(0)]

SEEDS = range(8) if os.environ.get("WHERRY_CRASH") == "long" else [0]
VICTIMS = ["worker", "worker-2", "starter", "starter-2", "temporal", "apiserver"]
PROXMOX_TASKS = ["qmclone", "qmstart", "qmshutdown", "qmdestroy", "qmigrate"]


def through_outages(attempt):
    """Waits out a dead or starting API server. `attempt` is told if an earlier one was lost."""
    lost = False

    def once():
        nonlocal lost
        try:
            return [attempt(lost)]
        except ApiError as error:
            if error.code in (0, 403, 429) or error.code >= 500 or "page not found" in str(error):
                lost = True
                raise
            return [error]

    (answer,) = eventually(once)
    if isinstance(answer, ApiError):
        raise answer
    return answer


@pytest.fixture
def patient_scenarios(monkeypatch):
    """Their own calls reach the API server directly, and through the stand-ins' controls."""
    api_call, control = Api.call, Lab.call

    def call(self, method, path, body=None, *args, **params):
        def attempt(lost):
            try:
                return api_call(self, method, path, body, *args, **params)
            except ApiError as error:
                if lost and error.code == 409 and method == "POST":
                    return api_call(self, "GET", f"{path}/{body['metadata']['name']}")
                raise

        return through_outages(attempt)

    monkeypatch.setattr(Api, "call", call)
    monkeypatch.setattr(Lab, "call", lambda *args: through_outages(lambda _: control(*args)))


async def terminate_some(lab, tags, chance):
    client = await connect(lab)
    runs = [run.id async for run in client.list_workflows("ExecutionStatus = 'Running'")]
    ours = sorted(run for run in runs if any(tag in run for tag in tags))
    for run in chance.sample(ours, min(3, len(ours))):
        with suppress(RPCError):
            await client.get_workflow_handle(run).terminate()


def wreak_havoc(lab, tags, chance, over):
    for victim in chance.sample(VICTIMS, len(VICTIMS)):
        lab.vsphere.lose_replies(chance.choice(["ShutdownGuest", "ExportVm", "PowerOnVM_Task"]))
        lab.proxmox.misbehave(lose_replies=chance.sample(PROXMOX_TASKS, 3))
        lab.nutanix.misbehave(lose_replies=[chance.choice(["create", "power-on", "delete"])])
        # The pause only spreads the blows; nothing is asserted about it.
        over.wait(chance.uniform(0.5, 3))
        asyncio.run(terminate_some(lab, tags, chance))
        lab.kill(victim)


@pytest.mark.usefixtures("patient_scenarios")
@pytest.mark.parametrize("seed", SEEDS)
def test_the_promise_holds_whatever_is_killed(lab, tmp_path, seed):
    stages = [Stage(lab, tmp_path, name, {"kind": "chaos"}) for name in SCENARIOS]
    over = threading.Event()
    with (
        extra_service(lab, "worker-2"),
        extra_service(lab, "starter-2"),
        ThreadPoolExecutor(1) as pool,
    ):
        havoc = pool.submit(
            wreak_havoc, lab, [one.tag for one in stages], random.Random(seed), over
        )
        try:
            play_all(stages, at_once=len(stages))
        finally:
            over.set()
        havoc.result()
        eventually(lambda: not any((lab.directory / "spools/worker-2").glob("*/*/data")))
