"""The HTTPS client beneath Proxmox and Nutanix, against the lab's Proxmox."""

from contextlib import aclosing

import pytest

from wherry.errors import WherryError
from wherry.hypervisors.proxmox.session import Login, Session


def session(lab, *, trusted=True, allow_loopback=True):
    given = lab.proxmox.login()
    ca = given["caCert"] if trusted else None
    login = Login(given["endpoint"], given["tokenID"], given["secret"], ca)
    return aclosing(Session(login, allow_loopback=allow_loopback, refusal_seconds=1))


@pytest.mark.parametrize(
    ("options", "reason", "remedy"),
    [
        ({"allow_loopback": False}, "ForbiddenAddress", "WHERRY_ALLOW_LOOPBACK_URLS"),
        ({"trusted": False}, "UntrustedCertificate", "caCert"),
    ],
)
async def test_a_server_that_may_not_be_reached_is_refused(lab, options, reason, remedy):
    async with session(lab, **options) as proxmox:
        with pytest.raises(WherryError, match=remedy) as refusal:
            await proxmox.get("version")
    assert refusal.value.reason == reason


@pytest.mark.parametrize(("status", "reason"), [(403, "Forbidden"), (503, "Unreachable")])
async def test_a_refusal_is_told_from_an_outage(lab, status, reason):
    async with session(lab) as proxmox:
        assert "version" in await proxmox.get("version")
        lab.proxmox.misbehave(outage=status)
        with pytest.raises(WherryError) as refusal:
            await proxmox.get("version")
    assert refusal.value.reason == reason


async def test_a_name_in_a_path_stays_text(lab):
    async with session(lab) as proxmox:
        with pytest.raises(WherryError, match=r"hostname lookup 'pve1\?x=#' failed"):
            await proxmox.get("nodes/pve1?x=#/qemu")
