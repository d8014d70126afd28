"""The HTTPS client beneath Proxmox and Nutanix, against the lab's Proxmox."""

import ssl
from contextlib import aclosing
from dataclasses import replace

import pytest

from wherry.errors import Transient, WherryError
from wherry.net.rest import Rest, Sessions
from wherry.net.tls import tls_context
from wherry.settings import Settings
from wherry.vendors.proxmox.api.session import Login, Session
from wherry_lab.web import HangUp, Reply, Server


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


@pytest.mark.parametrize(("method", "times"), [("DELETE", 1), ("PUT", 1), ("POST", 1), ("GET", 2)])
async def test_only_a_read_is_repeated_when_its_answer_is_lost(method, times):
    seen = []

    def handle(request):
        if request.path == "/warm":
            return Reply.json({})
        seen.append(request.method)
        raise HangUp

    with Server(handle) as server:
        rest = Rest(server.url, tls_context(None), allow_loopback=True, to_trust="")
        async with aclosing(rest):
            await rest.send("GET", "warm")
            with pytest.raises(WherryError, match="no answer"):
                await rest.send(method, "guest")
    assert seen == [method] * times


async def test_a_session_ends_when_no_connection_has_its_login_any_more(lab):
    given, settings = lab.proxmox.login(), Settings(allow_loopback_urls=True)
    old = Login(given["endpoint"], given["tokenID"], given["secret"], given["caCert"])
    new = replace(old, user=given["username"], secret=given["password"])
    async with aclosing(Sessions(Session)) as sessions:
        shared = await sessions.session_for("a", old, settings)
        await sessions.session_for("b", old, settings)
        await sessions.session_for("a", new, settings)
        assert await shared.get("version")
        assert await (await sessions.session_for("b", new, settings)).get("version")
        with pytest.raises(Transient, match="replaced"):
            await shared.get("version")


def test_a_given_ca_is_not_held_to_the_strict_rules_of_newer_pythons(lab, monkeypatch):
    default = ssl.create_default_context

    def as_in_3_13(**options):
        context = default(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_3_13)
    assert not tls_context(lab.proxmox.login()["caCert"]).verify_flags & ssl.VERIFY_X509_STRICT
    assert tls_context(None).verify_flags & ssl.VERIFY_X509_STRICT
