"""Patching a volume through the pod's real program."""

import random

from wherry.disks.extents import Extent
from wherry.disks.random_access import Block
from wherry.disks.sparse import CLUSTER
from wherry.transfer.patcher import VolumePatcher
from wherry.util.units import MIB

DATA = random.Random(0).randbytes(MIB)
BLOCKS = [
    Block(Extent(0, MIB), bytearray(DATA)),
    Block(Extent(MIB, MIB), bytearray(MIB)),
    Block(Extent(2 * MIB, 60 * MIB), None),
    Block(Extent(62 * MIB, 512), bytearray(DATA[:512])),
]
WANTED = DATA + bytes(61 * MIB) + DATA[:512]


def patch(pod, on_differences=None):
    with VolumePatcher(pod.reconnecting(), 0, on_differences) as patcher:
        for block in BLOCKS:
            patcher.put(block)


def spoil(volume, *offsets):
    with volume.open("r+b") as file:
        for offset in offsets:
            file.seek(offset)
            file.write(b"noise")


def test_holes_and_zeros_replace_noise_and_take_no_room(pod, volume):
    pod.begun().close()
    spoil(volume, 5, MIB + 5, 40 * MIB, 62 * MIB + 512)
    patch(pod)
    assert volume.read_bytes()[: len(WANTED) + 5] == WANTED + b"noise"
    assert volume.stat().st_blocks * 512 < MIB + 2 * CLUSTER


def test_a_comparison_counts_and_repairs_just_what_differs(pod, volume):
    patch(pod)
    patch(pod, (found := []).append)
    assert found == []
    spoil(volume, 3 * CLUSTER + 5, 40 * MIB)
    patch(pod, found.append)
    assert sum(found) == 2
    assert volume.read_bytes()[: len(WANTED)] == WANTED
