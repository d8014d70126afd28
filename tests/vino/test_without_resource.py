"""Deploying and removing from a program."""

import secrets

import pytest
from temporalio.client import WorkflowFailureError

from tests.support.vino import from_template
from tests.support.waiting import soon


async def start(temporal, pool, flow, **given):
    given = {"namespace": pool.namespace, "name": "vino", **given}
    return await temporal.start_workflow(flow, given, id=secrets.token_hex(), task_queue="wherry")


async def cause_of(run):
    with pytest.raises(WorkflowFailureError) as failed:
        await run.result()
    return failed.value.cause


async def test_deploy_change_and_remove(temporal, pool):
    for cpus in ("0", "1"):
        old = pool.pods().keys()
        spec = pool.spec(configuration={"cpuExclude": cpus})
        result = await (await start(temporal, pool, "DeployVino", spec=spec)).result()
        assert (result["outcome"], result["readyNodes"]) == ("Ready", 2)
        assert "personal account" in result["warnings"][0]
        assert len(pool.pods().keys() - old) == 2
    for _ in range(2):
        assert (await (await start(temporal, pool, "RemoveVino")).result())["outcome"] == "Removed"
        assert pool.daemon_set() is pool.config_map() is None


async def test_a_remove_ends_a_deploy_that_still_waits(temporal, pool):
    pool.lab.kubelet.misbehave(pool.nodes[0], "slow")
    deploy = await start(temporal, pool, "DeployVino", spec=pool.spec())
    await soon(pool.pods)
    await (await start(temporal, pool, "RemoveVino")).result()
    assert (await cause_of(deploy)).type == "Superseded"
    assert pool.daemon_set() is None


async def test_problems_fail_the_run(temporal, pool):
    pool.lab.kubelet.misbehave(pool.nodes[0], "slow")
    cases = {
        "BadInput": None,
        "TemplateNotFound": pool.spec(**from_template()),
        "NoMatchingNodes": pool.spec(nodeSelector={"matchLabels": {"no": "node"}}),
        "TimedOut": pool.spec(readyTimeoutSeconds=1),
    }
    runs = {
        reason: await start(temporal, pool, "DeployVino", name=reason.lower(), spec=spec)
        for reason, spec in cases.items()
    }
    for reason, run in runs.items():
        assert (await cause_of(run)).type == reason


async def test_a_vinos_objects_are_not_a_programs(temporal, pool):
    pool.apply()
    before = (await soon(pool.daemon_set))["metadata"]["uid"]
    deploy = await start(temporal, pool, "DeployVino", spec=pool.spec())
    assert (await cause_of(deploy)).type == "NameTaken"
    removed = await (await start(temporal, pool, "RemoveVino")).result()
    assert len(removed["warnings"]) == 2
    assert pool.daemon_set()["metadata"]["uid"] == before


@pytest.mark.slow
async def test_a_programs_hosts_need_a_secret_and_are_spared_while_in_use(temporal, rack):
    inline = await start(temporal, rack, "DeployVino", spec=rack.spec())
    assert "secretRef alone" in (await cause_of(inline)).message
    deploy = await start(temporal, rack, "DeployVino", spec=rack.programs_spec())
    assert (await deploy.result())["hosts"] == 2
    rack.assert_has_hosts(2)
    rack.use(rack.host_name())
    assert (await cause_of(await start(temporal, rack, "RemoveVino"))).type == "HostsInUse"
    assert rack.host_name() in rack.hosts() and rack.builders()
    rack.release(rack.host_name())
    await (await start(temporal, rack, "RemoveVino")).result()
    rack.assert_nothing_is_left()
