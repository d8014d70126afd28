"""The lab's OpenStack reaches only the lab, and ends with it. Nothing here sends a packet."""

import os
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.support.openstack import ON_OPENSTACK, OpenstackSite
from wherry_lab.parts.openstack.inside.loopback import check
from wherry_lab.parts.openstack.install import guarded_environment

INTERNET = SimpleNamespace(family=socket.AF_INET)


@pytest.mark.parametrize("event", ["socket.connect", "socket.bind", "socket.sendto"])
def test_the_guard_allows_only_the_labs_ports(event):
    check({5000}, event, (INTERNET, ("127.0.0.1", 5000)))
    for address in [("127.0.0.1", 5001), ("0.0.0.0", 5000), ("192.0.2.0", 5000)]:
        with pytest.raises(PermissionError):
            check({5000}, event, (INTERNET, address))


def test_the_guard_allows_no_lookups():
    check((), "socket.getaddrinfo", ("127.0.0.1", 5000))
    with pytest.raises(socket.gaierror):
        check((), "socket.getaddrinfo", ("keystone.example", 5000))


def test_any_python_in_the_guarded_environment_has_the_guard(tmp_path):
    # Raises the event alone, with no call behind it.
    code = "import socket, sys; sys.audit('socket.connect', socket.socket(), ('127.0.0.1', 2))"
    env = guarded_environment(tmp_path, [1])
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, check=False)
    assert b"127.0.0.1:2 is not one of the lab's ports" in done.stderr


class TestTheRunningServices:
    pytestmark = ON_OPENSTACK

    def test_are_in_the_process_group_that_the_lab_kills(self, lab, namespace, tmp_path):
        OpenstackSite(lab, namespace, tmp_path)
        assert [os.getpgid(pid) for pid in lab.openstack.pids()] == [lab.process("parts").pid] * 6
