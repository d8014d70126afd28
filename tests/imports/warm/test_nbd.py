"""The NBD reader, against the real nbdkit."""

import random
import subprocess
import sys

import pytest

from tests.support.needs import need_program
from wherry.disks.extents import Extent
from wherry.errors import Permanent, Transient
from wherry.imports.readers.nbd_command import served_disk
from wherry.settings import Settings
from wherry.util.units import KIB, MIB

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


def test_the_password_reaches_the_command_in_a_file(nbdkit, image):
    """The filter luks reads its passphrase by the same function as the plug-in vddk."""
    (plain := image.with_name("plain")).write_bytes(image.read_bytes())
    secret, options = f"secret,id=key,data={PASSWORD}", "key-secret=key,iter-time=10"
    convert = [need_program("qemu-img"), "convert", "--object", secret, "-O", "luks", "-o", options]
    subprocess.run([*convert, plain, locked := image.with_name("locked")], check=True)
    command = [*nbdkit, "--filter=luks", "file", "file={file}", "passphrase=+{password_file}"]
    with serve(command, locked) as disk:
        assert next(disk.read([Extent(0, MIB)])) == plain.read_bytes()[:MIB]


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
