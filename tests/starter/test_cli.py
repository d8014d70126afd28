"""The command line's manners, and the lab's commands."""

import json
import subprocess
import sys

import pytest

from tests.support.runs import assert_one_line_error, wherry
from wherry_lab.guest import MIB, make_disk


def test_help_imports_no_sdk():
    program = (
        "import sys, atexit, starter.cli\n"
        "atexit.register(lambda: print(*sys.modules))\n"
        "starter.cli.main()"
    )
    words = subprocess.check_output([sys.executable, "-c", program, "--help"], text=True).split()
    assert "worker" in words
    assert not {"temporalio", "kubernetes", "pyVmomi", "openstack", "aiohttp"} & set(words)


@pytest.mark.parametrize(
    ("args", "env", "words"),
    [
        (["disk", "convert", "absent.vmdk", "out.raw"], {}, "absent.vmdk: No such file"),
        (["disk", "convert", "notes.txt", "out.raw"], {}, "notes.txt: not a"),
        (["disk", "convert", "notes.txt", "out.vdi"], {}, ".qcow2 or .raw"),
        (["disk", "convert", "notes.txt"], {}, "Missing argument"),
        (["frobnicate"], {}, "No such command"),
        (["demo", "nothing"], {}, "choose from"),
        (["lab", "state"], {}, "wherry lab up"),
        (["lab", "up"], {"WHERRY_LAB_DIR": "."}, "holds other files"),
        (["worker"], {"WHERRY_DISK_PORT": "many"}, "WHERRY_DISK_PORT"),
        (["worker"], {"WHERRY_SPOOL_DIR": "spool"}, "kubeconfig"),
        (["starter"], {"WHERRY_KINDS": "teapots"}, "teapots"),
    ],
)
def test_a_mistake_gives_one_line(tmp_path, args, env, words):
    (tmp_path / "notes.txt").write_text("not a disk")
    env = {"WHERRY_LAB_DIR": "lab", "KUBECONFIG": "absent"} | env
    assert_one_line_error(wherry(*args, env=env, cwd=tmp_path), words)


@pytest.mark.slow
def test_the_lab_commands_reach_a_running_lab(lab, namespace, tmp_path):
    env = {"WHERRY_LAB_DIR": str(lab.directory)}
    disks = [make_disk(tmp_path / f"{name}.raw", MIB, 100) for name in "ab"]
    assert wherry("lab", "add-vm", namespace, "--disk", *disks, env=env).returncode == 0
    assert lab.vsphere.vm(namespace)["downloads"] == [0, 0]
    state = json.loads(wherry("lab", "state", env=env).stdout)
    (vm,) = (one for one in state["vsphere"]["vms"] if one["name"] == namespace)
    assert (vm["powerState"], vm["snapshots"], len(vm["disks"])) == ("poweredOn", 0, 2)

    script = (
        wherry("lab", "env", env=env).stdout
        + "kubectl get vmwaresource lab && temporal workflow count"
    )
    subprocess.run(["sh", "-c", script], check=True, capture_output=True)
    before = lab.process("starter").pid
    assert wherry("lab", "kill", "starter", env=env).returncode == 0
    assert lab.process("starter").pid not in (None, before)

    assert_one_line_error(wherry("lab", "up", env=env), "already up")
    assert_one_line_error(wherry("lab", "kill", "etcd", env=env), "not one of")
    (text := tmp_path / "notes.txt").write_text("no disk")
    assert_one_line_error(wherry("lab", "add-vm", "x", "--disk", text, env=env), "not a stream")
