"""A volume holds what was written to it, at any alignment, and nothing else."""

import os
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wherry.disks.extents import Extent
from wherry.errors import Permanent
from wherry.transfer.protocol import new_digest
from wherry.transfer.volume import PageAlignedBuffer, Volume
from wherry.util.units import KIB, MIB

SIZE = 256 * KIB
places = st.integers(0, SIZE) | st.integers(0, SIZE // 4096).map(lambda page: 4096 * page)
ranges = st.tuples(places, places).map(sorted)


def write(volume, offset, data):
    (buffer := PageAlignedBuffer().of(len(data)))[:] = data
    return volume.write([Extent(offset, len(data))], buffer)


@pytest.fixture(params=["punches", "cannot punch"])
def device(request, tmp_path, monkeypatch):
    if request.param == "cannot punch":
        monkeypatch.setattr(Volume, "_punch", lambda *_: False)
    return tmp_path / "device"


@given(st.lists(st.tuples(st.booleans(), ranges), max_size=8))
def test_any_writes_and_zeros_change_just_their_own_bytes(device, changes):
    device.write_bytes(model := bytearray(random.Random(0).randbytes(SIZE)))
    volume = Volume(device, SIZE, is_block=True)
    for is_zero, (start, stop) in changes:
        model[start:stop] = data = (bytes if is_zero else os.urandom)(stop - start)
        if is_zero:
            assert volume.zero(start, stop) == stop
        else:
            assert write(volume, start, data) == new_digest(data).hexdigest()
    assert device.read_bytes() == model


def test_zeroing_allocates_nothing(device):
    with device.open("wb") as file:
        file.truncate(64 * MIB)
        os.pwrite(file.fileno(), b"\1" * 64 * KIB, 5 * MIB)
    Volume(device, 64 * MIB, is_block=True).zero(0, 64 * MIB)
    assert device.read_bytes() == bytes(64 * MIB)
    assert device.stat().st_blocks * 512 < MIB


def test_a_file_gets_the_size_of_its_disk_and_a_device_keeps_its_own(tmp_path):
    assert Volume(tmp_path / "disk.img", MIB, is_block=False).size == MIB
    assert (tmp_path / "disk.img").stat().st_size == MIB
    assert Volume(tmp_path / "disk.img", SIZE, is_block=True).size == MIB


def test_nothing_is_written_beyond_the_end(tmp_path):
    volume = Volume(tmp_path / "disk.img", SIZE, is_block=False)
    with pytest.raises(Permanent, match=f"ends at byte {SIZE}"):
        write(volume, SIZE - 1, b"ab")
    assert (tmp_path / "disk.img").read_bytes() == bytes(SIZE)
    with pytest.raises(Permanent, match=r"has room for 256.0 KiB, and the disk has 1.0 MiB"):
        Volume(tmp_path / "disk.img", MIB, is_block=True)
