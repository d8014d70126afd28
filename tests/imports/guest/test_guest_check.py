"""Success can mean that the guest is up, and a user's Job can come before the shutdown."""

import socket

import pytest

from tests.support.guest import add_cron_job, end_job, running_job_pods, stand_in
from tests.support.runs import assert_one_line_error, wherry
from tests.support.waiting import eventually
from tests.support.warm import start_warm
from wherry_lab.kinds import JOB

slow = pytest.mark.slow
ADDRESS = "127.0.0.1"


def waits_for(one, words):
    def check():
        assert words in one.status.get("message", "")
        return True

    eventually(check)


def test_success_waits_for_each_proof_and_says_what_was_proved(site):
    add_cron_job(site, "app")
    with socket.socket() as server:
        server.bind((ADDRESS, 0))
        port = server.getsockname()[1]
        check = {"sourceAddresses": True, "tcpPorts": [port], "job": "app"}
        vm = site.vm(nics=[{"addresses": [f"{ADDRESS}/8", "2001:db8::5/64"]}])
        one = site.start(vm, guestCheck=check, beforeShutdown={"job": "app"})
        waits_for(one, "before-shutdown")
        assert one.history() == ["on"]
        assert end_job(site)["WHERRY_OCCASION"] == "before-shutdown"
        site.lab.kubevirt.pose_as_guest(site.namespace, [ADDRESS], has_agent=False)
        waits_for(one, "the guest agent to answer")
        site.lab.kubevirt.pose_as_guest(site.namespace, ["127.0.0.2"])
        waits_for(one, f"the guest to have {ADDRESS}; it has 127.0.0.2")
        site.lab.kubevirt.pose_as_guest(site.namespace, [ADDRESS])
        waits_for(one, f"port {port} to accept")
        server.listen()
        assert end_job(site)["WHERRY_ADDRESSES"] == ADDRESS
        *seen, job = one.succeeds()["proved"]
    assert seen == [
        "the instance is ready",
        "the guest agent answers",
        f"the guest has {ADDRESS}",
        f"{ADDRESS} accepts connections on port {port}",
    ]
    assert job.split()[1] in [job["metadata"]["name"] for job in one.made(JOB)]


@slow
def test_without_a_check_status_says_how_little_was_proved(site):
    (proved,) = site.start(site.vm()).succeeds()["proved"]
    assert "does not show that its guest has booted" in proved


@slow
@pytest.mark.parametrize("is_warm", [False, True])
def test_a_guest_that_is_not_up_in_time_is_rolled_back(site, is_warm):
    spec = {"guestCheck": {"agent": True, "timeoutSeconds": 1}}
    one = start_warm(site, gate=None, **spec) if is_warm else site.start(site.vm(), **spec)
    assert "the guest agent to answer" in one.fails("GuestCheckFailed")["message"]
    one.assert_rolled_back(volumes=1)


@slow
def test_a_job_that_fails_before_the_shutdown_leaves_the_source_running(site):
    add_cron_job(site, "app")
    one = site.start(site.vm(), beforeShutdown={"job": "app"})
    end_job(site, exit_code=1)
    assert "start whatever the Job has stopped" in one.fails("JobFailed")["message"]
    assert one.history() == ["on"]
    one.assert_rolled_back()


@pytest.mark.long
@slow
def test_a_job_runs_again_after_a_pause_but_not_after_a_kill(site):
    add_cron_job(site, "app")
    one = site.start(site.vm(), beforeShutdown={"job": "app"})
    waits_for(one, "before-shutdown")
    one.edit(paused=True)
    end_job(site)
    waits_for(one, "spec.paused")
    assert one.history() == ["on"]
    one.edit(paused=False)
    eventually(lambda: running_job_pods(site))
    site.lab.kill("worker")
    end_job(site)
    one.succeeds()
    assert len(one.made(JOB)) == 2


@slow
def test_a_port_needs_no_agent_and_a_passed_check_outlives_its_run(site, runs):
    with socket.create_server((ADDRESS, 0)) as server:
        check = {"tcpPorts": [server.getsockname()[1]], "timeoutSeconds": 1}
        vm = site.vm(nics=[{"addresses": [f"{ADDRESS}/8"]}])
        one = site.start(vm, guestCheck=check, hold="BeforeFinish")
        waits_for(one, "the hold")
    runs.terminate(one.workflow_id)
    assert ADDRESS in one.edit(hold=None).succeeds()["proved"][1]


@slow
def test_a_rollback_stops_the_job(site):
    add_cron_job(site, "app")
    one = site.start(site.vm(), guestCheck={"job": "app"})
    eventually(lambda: running_job_pods(site))
    one.edit(cancelled=True).fails("Cancelled")
    one.assert_rolled_back(volumes=1)
    assert one.made(JOB) == []


@slow
def test_a_rehearsal_asks_only_the_agent(site):
    add_cron_job(site, "app")
    check = {"addresses": [ADDRESS], "job": "app", "timeoutSeconds": 2}
    one = start_warm(site, guestCheck=check)
    assert "the guest agent to answer" in one.rehearses("a", "Failed")["message"]
    site.lab.kubevirt.pose_as_guest(site.namespace, [])
    assert one.rehearses("b")["proved"] == ["the guest agent answers"]
    assert one.made(JOB) == []
    one.delete().is_gone()


def test_preflight_names_all_that_a_check_lacks(site):
    add_cron_job(site, "backup", label="false")
    vm = site.vm(nics=[{"addresses": ["192.0.2.7/24"], "origin": "dhcp"}])
    one = site.start(vm, guestCheck={"sourceAddresses": True, "job": "backup"}, leaveHalted=True)
    findings = one.is_refused("PreflightFailed")["findings"]
    assert {one["reason"] for one in findings if one["severity"] == "Error"} == {
        "ConflictingOptions",
        "JobNotFound",
        "NoSourceAddresses",
    }
    assert "needs one of agent" in site.start(vm, guestCheck={}).ends()["status"]["message"]


@pytest.mark.long
@slow
def test_the_command_line_converts_checks_and_shows_both(site):
    def run(*args):
        return wherry(*args, "-n", site.namespace, env=site.lab.env)

    stand_in(site)
    site.lab.kubevirt.pose_as_guest(site.namespace, ["192.0.2.10"])
    name = site.vm().name
    assert_one_line_error(run("import", "lab", name, "--check", "port=ssh"), "port=NUMBER")
    assert_one_line_error(run("import", "lab", name, "--check", "address=db"), "addresses")
    done = run("import", "lab", name, "--convert-guest", "--check", "address=192.0.2.10")
    assert "the guest has 192.0.2.10" in done.stdout, done.stderr
    assert "converted Lab OS" in run("status", name).stdout
