"""Namespaces and cgroups in which a kubelet can change nothing of the machine's.

Their network has no link to the machine's. All that runs or is mounted in them ends with them.
"""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_MARK = Path("/run/wherry-sandbox")
# A kubelet sets each of these for the whole machine, unless it finds the value that it wants.
_WANTED_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}


def sh(*words):
    return subprocess.check_output([str(word) for word in words], text=True).strip()


def require_inside():
    assert _MARK.exists(), "a kubelet may run only in the sandbox; use `make test-node`"


def replace_file(path, text):
    """Only in the sandbox's own view."""
    (copy := _MARK / Path(path).name).write_text(text)
    sh("mount", "--bind", copy, path)


def run(command):
    namespaces = ["--mount", "--net", "--uts", "--ipc", "--cgroup", "--pid", "--mount-proc"]
    inside = [sys.executable, "-m", "tests.node.sandbox", *command]
    with _child_cgroups() as groups:

        def join():
            for group in groups:
                (group / "cgroup.procs").write_text(str(os.getpid()))

        unshare = ["unshare", *namespaces, "--fork", "--kill-child"]
        return subprocess.run([*unshare, *inside], preexec_fn=join, check=False).returncode


def _hierarchies():
    """For each: its mount point, its controllers, and this process's place in it."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, own = line.split(":", 2)
        if (mount := _CGROUPS / (controllers.removeprefix("name=") or "unified")).is_dir():
            yield mount, controllers, mount / own.lstrip("/")


@contextmanager
def _child_cgroups():
    """Below ours, so that whatever limits us limits the pods too."""
    if (_CGROUPS / "cgroup.controllers").exists():
        sys.exit("the sandbox needs cgroup v1, and this machine has v2")
    groups = [own / f"wherry-node-{os.getpid()}" for _, _, own in _hierarchies()]
    try:
        for group in groups:
            group.mkdir()
            # A new cpuset is empty, and takes no process.
            for file in (*group.glob("cpuset.cpus"), *group.glob("cpuset.mems")):
                file.write_text((group.parent / file.name).read_text())
        yield groups
    finally:
        for group in groups:
            for folder, _, _ in os.walk(group, topdown=False):
                Path(folder).rmdir()


def _isolate():
    hierarchies = list(_hierarchies())
    sh("umount", "--recursive", _CGROUPS)
    for folder in (_CGROUPS, "/run", "/var/lib", "/var/log"):
        sh("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", folder)
    for mount, controllers, _ in hierarchies:
        mount.mkdir()
        options = controllers.replace("name=", "none,name=")
        sh(
            "mount",
            *(["-t", "cgroup", "-o", options] if options else ["-t", "cgroup2"]),
            "none",
            mount,
        )
    _MARK.mkdir()
    sh("mount", "--bind", "-o", "ro", "/proc/sys", "/proc/sys")
    # The network's settings are the sandbox's own.
    sh("mount", "--bind", "/proc/sys/net", "/proc/sys/net")
    sh("mount", "-o", "remount,bind,rw", "/proc/sys/net")
    for name, value in _WANTED_SYSCTLS.items():
        replace_file(f"/proc/sys/{name}", f"{value}\n")
    # For the pods' volumes. `unshare` has already parted these mounts from the machine's.
    sh("mount", "--make-rshared", "/")
    sh("ip", "link", "set", "lo", "up")


if __name__ == "__main__":
    assert os.getpid() == 1, "this isolates nothing unless `run` has started it"
    _isolate()
    child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ)
    # Process 1 inherits every orphan.
    while (ended := os.wait())[0] != child:
        pass
    sys.exit(os.waitstatus_to_exitcode(ended[1]))
