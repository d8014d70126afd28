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


async def open_runs(lab, stages):
    client = await connect(lab)
    runs = [run.id async for run in client.list_workflows("ExecutionStatus = 'Running'")]
    ours = sorted(run for run in runs if any(stage.tag in run for stage in stages))
    return [client.get_workflow_handle(run) for run in ours]


async def terminate_some(lab, stages, chance):
    """Returns the runs that it has spared."""
    runs = await open_runs(lab, stages)
    chance.shuffle(runs)
    for run in runs[:3]:
        with suppress(RPCError):
            await run.terminate()
    return runs[3:]


def wreak_havoc(lab, stages, victims, chance, over):
    """Kills only while runs are open, and takes each victim off the list."""
    # The pause only spreads the blows; nothing is asserted about it.
    while victims and not over.wait(chance.uniform(0.5, 3)):
        lab.vsphere.lose_replies(chance.choice(["ShutdownGuest", "ExportVm", "PowerOnVM_Task"]))
        lab.proxmox.misbehave(lose_replies=chance.sample(PROXMOX_TASKS, 3))
        lab.nutanix.misbehave(lose_replies=[chance.choice(["create", "power-on", "delete"])])
        if asyncio.run(terminate_some(lab, stages, chance)):
            lab.kill(victims.pop())


def play_under_havoc(lab, directory, victims, chance):
    stages = [Stage(lab, directory, name, {"kind": "chaos"}) for name in SCENARIOS]
    over = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        havoc = pool.submit(wreak_havoc, lab, stages, victims, chance, over)
        try:
            play_all(stages, at_once=len(stages))
        finally:
            over.set()
        havoc.result()


@pytest.mark.usefixtures("patient_scenarios")
@pytest.mark.parametrize("seed", SEEDS)
def test_the_promise_holds_whatever_is_killed(lab, tmp_path, seed):
    chance = random.Random(seed)
    victims = chance.sample(VICTIMS, len(VICTIMS))
    with extra_service(lab, "worker-2"), extra_service(lab, "starter-2"):
        for _ in VICTIMS:
            if victims:
                play_under_havoc(lab, tmp_path, victims, chance)
        assert not victims, "the scenarios ended before these could be killed"
        eventually(lambda: not any((lab.directory / "spools/worker-2").glob("*/*/data")))
