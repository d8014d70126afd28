"""Fetches and builds all that is needed, since the sandbox has no way out. Then runs the test."""

import os
import shutil
import sys

from tests.node import images, node, sandbox
from tests.support.chart import helm
from wherry_lab import programs
from wherry_lab.debian.guests import agent_packages, guest_disk

TOOLS = ("buildah", "busybox", "containerd", "ip", "iptables", "losetup", "mmdebstrap", "runc")

if os.geteuid():
    sys.exit("this needs root")
if missing := [name for name in TOOLS if not shutil.which(name)]:
    sys.exit(f"this needs {', '.join(missing)}; docs/testing.md names the packages")
programs.servers()
programs.install(node.COREDNS)
helm("version")
agent_packages(), guest_disk("vmware")
images.build()
sys.exit(sandbox.run([sys.executable, "-m", "pytest", "tests/node/on_a_node.py", *sys.argv[1:]]))
