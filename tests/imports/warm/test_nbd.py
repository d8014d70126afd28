"""The NBD reader, against the real nbdkit."""

import base64
import random
import sys

import pytest

from tests.support.needs import need_program
from wherry.disks.extents import Extent
from wherry.errors import Permanent, Transient
from wherry.imports.readers.nbd_command import served_disk
from wherry.settings import Settings
from wherry.util.units import KIB, MIB
from wherry_lab.web import Reply, Server

SIZE = 4 * MIB
PASSWORD = "correct horse"


@pytest.fixture
def image(tmp_path):
    (path := tmp_path / "[ds1] a disk; $(of) {ours}.raw").write_bytes(random.randbytes(SIZE))
    return path


@pytest.fixture
def nbdkit():
    return [need_program("nbdkit"), "-r", "--exit-with-parent", "-U", "{socket}"]


def serve(command, image, size=SIZE):
    return served_disk(command, {"file": str(image), "snapshot": ""}, PASSWORD, size)


def test_it_reads_any_ranges_in_the_order_asked(nbdkit, image):
    extents = [Extent(SIZE - 512, 512), Extent(0, MIB), Extent(512, 64 * KIB), Extent(MIB, MIB)]
    # The filter makes the server answer from several threads. The empty fact drops its argument.
    command = [*nbdkit, "--filter=delay", "file", "file={file}", "rdelay=1ms", "unknown={snapshot}"]
    with serve(command, image) as disk:
        read = list(disk.read(extents * 5))
    assert read == [image.read_bytes()[one.offset : one.end] for one in extents * 5]


def test_the_password_reaches_the_command_in_a_file(nbdkit):
    """The plug-in curl reads its password by the same function as the plug-in vddk."""
    login = base64.b64encode(f"me:{PASSWORD}".encode()).decode()

    def answer(request):
        if request.headers["Authorization"] != f"Basic {login}":
            return Reply(401, headers={"WWW-Authenticate": "Basic"})
        if request.method == "HEAD":
            return Reply(headers={"Content-Length": str(SIZE), "Accept-Ranges": "bytes"})
        return Reply(206, b"x" * 512, {"Content-Range": f"bytes 0-511/{SIZE}"})

    command = [*nbdkit, "curl", "url={file}", "proxy=", "user=me", "password=+{password_file}"]
    with Server(answer) as server, serve(command, server.url) as disk:
        assert next(disk.read([Extent(0, 512)])) == b"x" * 512


def test_a_read_that_fails_is_no_hole(nbdkit, image):
    command = [*nbdkit, "--filter=error", "file", "file={file}", "error-pread-rate=100%"]
    with serve(command, image) as disk, pytest.raises(Transient, match="byte 512: Input/output"):
        next(disk.read([Extent(512, 512)]))


def test_another_disk_than_was_asked_is_refused(nbdkit, image):
    with pytest.raises(Permanent, match=f"serves {SIZE} bytes, and the disk has {2 * SIZE}"):
        serve([*nbdkit, "file", "file={file}"], image, 2 * SIZE).__enter__()


def test_a_command_that_fails_is_quoted_without_the_password(image):
    script = "import sys; sys.exit('no login with ' + open(sys.argv[1]).read())"
    with pytest.raises(Transient, match=r"ended with status 1 \(it said: no login with \*\*\*\)"):
        serve([sys.executable, "-c", script, "{password_file}"], image).__enter__()


def test_a_command_that_is_missing_names_the_setting(image):
    with pytest.raises(Permanent, match=r"cannot run nbdkot: .*WHERRY_NBD_COMMAND"):
        serve(["nbdkot"], image).__enter__()


@pytest.mark.parametrize("command", ["nbdkit -U sock", "nbdkit -U {socket} password={password}"])
def test_the_setting_refuses_a_command_that_cannot_work(command):
    with pytest.raises(ValueError, match=r"must use \{socket\}, and no other placeholders"):
        Settings(nbd_command=command)
