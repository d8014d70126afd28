from temporalio.exceptions import CancelledError

from tests.crash.programs import see_through
from tests.crash.scenarios import scenario
from tests.support.vino import node_pool
from tests.support.vino_hosts import host_pool
from tests.support.waiting import eventually
from wherry.contracts.vino import DEPLOY_VINO, REMOVE_VINO


def nothing_is_left(pool):
    eventually(lambda: pool.daemon_set() is pool.config_map() is None and not pool.pods())


@scenario
def a_vino(stage):
    with node_pool(stage.lab, stage.tag) as pool:
        pool.apply(configuration={"cpuExclude": "0-4"})
        pool.ready("2 of 2")
        assert sorted(pod["spec"]["nodeName"] for pod in pool.pods().values()) == pool.nodes
        assert "0-4" in pool.config_map()["data"]["vino-spec"]
        assert pool.daemon_set()["metadata"]["generation"] == 1, "the pods were rolled"
        pool.delete()
        nothing_is_left(pool)


@scenario
def a_programs_vino_that_never_gets_ready(stage):
    with node_pool(stage.lab, stage.tag, size=1) as pool:
        stage.lab.kubelet.misbehave(pool.nodes[0], "slow")
        target = {"namespace": stage.tag, "name": "vino"}
        ending = see_through(
            stage, DEPLOY_VINO, target | {"spec": pool.spec(readyTimeoutSeconds=1)}
        )
        if not isinstance(ending, CancelledError):
            assert ending.type == "TimedOut", ending
            assert pool.daemon_set() and pool.config_map()
        assert see_through(stage, REMOVE_VINO, target, despite_cancel=True)["outcome"] == "Removed"
        nothing_is_left(pool)


@scenario
def a_vino_with_hosts(stage):
    with host_pool(stage.lab, stage.tag) as rack:
        rack.apply(count=2)
        rack.ready("4 of 4 hosts")
        rack.assert_has_hosts(4)
        expected = [f"{rack.octets}.0.{last}" for last in range(10, 16)]
        assert [one["ip"] for one in rack.allocations()] == expected

        taken = rack.use(rack.host_name())
        rack.apply(count=1)
        rack.ready("2 of 2 hosts")
        rack.assert_has_hosts(2)
        assert len(rack.allocations()) == 4
        assert rack.hosts()[rack.host_name()]["spec"] == taken["spec"]

        rack.release(rack.host_name())
        rack.delete()
        rack.assert_nothing_is_left()


@scenario
def a_programs_hosts(stage):
    with host_pool(stage.lab, stage.tag, size=1) as rack:
        target = {"namespace": stage.tag, "name": "vino"}
        ending = see_through(stage, DEPLOY_VINO, target | {"spec": rack.programs_spec()})
        if not isinstance(ending, CancelledError):
            assert ending["hosts"] == 1
            rack.assert_has_hosts(1)
        assert see_through(stage, REMOVE_VINO, target, despite_cancel=True)["outcome"] == "Removed"
        rack.assert_nothing_is_left()
