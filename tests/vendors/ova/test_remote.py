"""Servers that break off, fall silent, or replace the file."""

import os
import threading

import pytest

from tests.support.ova_bench import SIZE, SPEC
from wherry.disks.writer import DiskWriter
from wherry.errors import BadTransfer, Permanent, Transient
from wherry_lab.guest import MIB
from wherry_lab.packages import pack
from wherry_lab.web import Reply


def test_a_broken_download_resumes_where_it_broke(bench):
    cuts = [1_200_000, 1_500_000, 1_900_000]
    # Twice each: the first may be spent on a read-ahead that is never used.
    bench.gives_the_disk(bench.members(), cuts=cuts * 2)
    assert set(cuts) <= set(bench.server.handle.starts)


def test_without_ranges_a_broken_download_counts_as_a_failed_attempt(bench):
    with pytest.raises(BadTransfer, match="broke"):
        bench.gives_the_disk(bench.members(), ranges=False, cuts=[MIB])


def test_a_file_that_is_replaced_while_it_is_read_is_not_spliced(bench):
    download = bench.serve(bench.members())

    def touched(request):
        os.utime(bench.file, ns=(0, len(download.starts)))
        return download(request)

    bench.server.handle = touched
    with pytest.raises(Permanent, match="was replaced"):
        bench.export()


async def test_a_file_that_is_replaced_after_preflight_is_refused(bench):
    bench.serve(bench.members())
    source = bench.source()
    vm = await source.describe(SPEC)
    assert [(one.name, one.capacity) for one in await source.list_vms()] == [("vm", SIZE)]
    bench.serve(bench.members(capacity=2 * SIZE))
    with pytest.raises(Permanent, match="was replaced"):
        await source.export(vm, 0, SPEC, DiskWriter(bench.spool), None)


@pytest.mark.parametrize("ending", ["timeout", "stop"])
def test_a_silent_server_is_left(bench, ending):
    archive, over, writer = (
        pack(bench.members().items()),
        threading.Event(),
        DiskWriter(bench.spool),
    )

    def body():
        yield archive[:MIB]
        if ending == "stop":
            writer.stop()
        over.wait()

    bench.server.handle = lambda _: Reply(body=body())
    with pytest.raises(Transient):
        bench.export(0.2 if ending == "timeout" else None, writer)
    over.set()
