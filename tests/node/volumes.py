"""Volumes of the real node, which the real controller binds."""

import os
from contextlib import contextmanager

from tests.node import node
from tests.node.sandbox import sh
from tests.support.waiting import eventually
from wherry_lab.images import fill_with_noise
from wherry_lab.kinds import PV, STORAGE_CLASS


def offer(lab, name, path, size, mode):
    """As the only volume of a StorageClass of that name."""
    static = {
        "provisioner": "kubernetes.io/no-provisioner",
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    lab.api.create(STORAGE_CLASS, {"metadata": {"name": name}} | static)
    on_node = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node.NAME]}
    spec = {
        "storageClassName": name,
        "volumeMode": mode,
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": str(size)},
        "local": {"path": str(path)},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
    }
    lab.api.create(PV, {"metadata": {"name": name}, "spec": spec})


@contextmanager
def noisy_device(file, size):
    """A loop device. Those belong to the machine, and would outlive the sandbox."""
    fill_with_noise(file, size)
    device = sh("losetup", "--find", "--show", file)
    held = os.open(device, os.O_RDONLY)
    # It now goes when it is last closed, even if this process is killed.
    sh("losetup", "--detach", device)
    try:
        yield device
        eventually(lambda: not _layered_on(device))
    finally:
        for left in _layered_on(device):
            sh("losetup", "--detach", left)
        os.close(held)


def _layered_on(device):
    """A kubelet locks a block volume with a second loop device, for as long as a pod has it."""
    return sh("losetup", "--noheadings", "--output=NAME", "--associated", device).split()
