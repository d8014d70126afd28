"""The worker's disk server, as Longhorn's impatient downloader meets it."""

import pytest

from tests.support.disks import raw_disk
from wherry.disks.formats import decode_disk
from wherry.disks.writer import DiskWriter
from wherry.imports.spool import Spool
from wherry.kube.locks import LockOwner
from wherry.settings import Settings
from wherry.util.units import MIB
from wherry_lab.downloads import Downloads
from wherry_lab.releases import HARVESTER_RELEASES
from worker.disk_server import serving_disks


@pytest.mark.parametrize("image_format", ["qcow2", "raw"])
async def test_a_download_goes_on_while_the_workers_own_loop_stands_still(tmp_path, image_format):
    raw = raw_disk(tmp_path / "in.raw", 200 * MIB, [(0, 90 * MIB), (-70_000, 70_000)])
    spool, key = Spool(tmp_path), "0" * 16
    spool.reserve(key, LockOwner(workflow_id="test"), 0)
    slot = spool.slot(key, "", 0)
    writer = DiskWriter(slot.directory)
    with raw.open("rb") as file:
        decode_disk(file.read, writer, "raw")
    sealed = slot.seal(image_format, writer.seal(image_format, "sha512"), None)
    longhorn = Downloads(HARVESTER_RELEASES["1.5"].silence_seconds)
    async with serving_disks(spool, Settings(disk_port=0)) as base:
        # Not awaited: this loop is blocked until the download has ended.
        digest = longhorn.fetch("", base + slot.url_path(sealed), tmp_path / "out", "sha512", int)
    assert f"sha512:{digest}" == sealed.checksum
