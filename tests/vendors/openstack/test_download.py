"""Resuming an image's download, against a web server that stands for Glance."""

import hashlib
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from wherry.disks.writer import DiskWriter
from wherry.errors import BadTransfer, Transient
from wherry.net.dialer import Dialer
from wherry.net.tls import tls_context
from wherry.vendors.openstack.download import download_image
from wherry_lab.guest import MIB, make_disk
from wherry_lab.images import same_disk
from wherry_lab.parts.ova import Download
from wherry_lab.web import Reply, Server

CUTS = [MIB + 5, 3 * MIB]


class Glance:
    def __init__(self, directory):
        make_disk(raw := directory / "in.raw", 4 * MIB, 2 * MIB)
        self.file, self.writer = Download(raw), DiskWriter(directory / "spool")
        self.session = Mock(get_auth_headers=dict)

    def download(self, handle=None):
        data = self.file.path.read_bytes()
        image = SimpleNamespace(
            id="1",
            name="image",
            size=len(data),
            container_format="bare",
            disk_format="raw",
            hash_algo="sha512",
            hash_value=hashlib.sha512(data).hexdigest(),
        )
        with Server(handle or self.file) as server:
            cloud = SimpleNamespace(
                glance=Mock(get_endpoint=lambda: server.url),
                session=self.session,
                dialer=Dialer(tls_context(None), allow_loopback=True),
            )
            assert download_image(cloud, image, self.writer) == f"sha512:{image.hash_value}"
        assert same_disk(self.file.path, self.writer.directory / "data")


@pytest.fixture
def glance(tmp_path):
    return Glance(tmp_path)


@pytest.mark.parametrize(("ranges", "starts"), [(True, [0, *CUTS]), (False, [0, 0, 0])])
def test_a_cut_download_goes_on_by_range_or_by_skipping(glance, ranges, starts):
    glance.file.ranges, glance.file.cuts = ranges, list(CUTS)
    glance.download()
    assert glance.file.starts == starts


def test_a_store_that_refuses_a_range_is_not_asked_for_another(glance):
    glance.file.cuts, ranged = list(CUTS), []

    def handle(request):
        ranged.append("Range" in request.headers)
        return Reply(400) if ranged[-1] else glance.file(request)

    glance.download(handle)
    assert ranged == [False, True, False, False]


def test_a_refused_token_is_renewed(glance):
    renewal = glance.session.invalidate
    glance.download(lambda request: glance.file(request) if renewal.called else Reply(401))


def test_damage_is_found_by_the_digest(glance):
    glance.file.flips = [MIB]
    with pytest.raises(BadTransfer, match="does not match Glance's sha512"):
        glance.download()


def test_a_stop_ends_the_retries(glance):
    def handle(_):
        glance.writer.stop()
        return Reply(503)

    with pytest.raises(Transient, match="was stopped"):
        glance.download(handle)
