"""The security defaults."""

import json

import pytest
import requests

from tests.support.objects import events
from tests.support.runs import reconfigured
from tests.support.waiting import eventually
from wherry.errors import Permanent
from wherry.net.addresses import check_address, parse_url
from wherry_lab.kinds import IMAGE, VMWARE_SOURCE

pytestmark = pytest.mark.slow

LAB_SOURCE = {"kind": "VmwareSource", "name": "lab", "namespace": "default"}


def test_a_source_in_another_namespace_needs_the_operators_consent(site):
    site.start(site.vm(), sourceCluster=LAB_SOURCE).is_refused("CrossNamespaceReference")
    with reconfigured(site.lab, "worker", shared_namespaces="other,default"):
        site.start(site.vm(), sourceCluster=LAB_SOURCE).succeeds()


def test_an_esxi_host_with_another_certificate_gets_no_request(site):
    vm = site.vm(host=site.namespace, names_host=True)
    site.lab.vsphere.misreport_host(site.namespace, thumbprint=":".join(["00"] * 20))
    one = site.start(vm)
    one.fails("UntrustedCertificate")
    assert one.source["downloads"] == [0]
    one.assert_rolled_back()


def test_a_disk_url_is_exact_lists_nothing_and_dies_with_the_import(site):
    site.lab.harvester.hold(site.namespace)
    one = site.start(site.vm())
    url = eventually(lambda: one.made(IMAGE))[0]["spec"]["url"]
    http = requests.Session()
    http.trust_env = False

    whole = http.get(url).content
    assert whole[:3] == b"QFI"
    assert int(http.head(url).headers["Content-Length"]) == len(whole)
    part = http.get(url, headers={"Range": "bytes=65000-400000"})
    assert (part.status_code, part.content) == (206, whole[65000:400001])
    assert http.get(url, headers={"Range": f"bytes={len(whole)}-"}).status_code == 416
    folder = url.rpartition("/")[0]
    guesses = [f"{folder}/{name}" for name in ("", "data", "sealed.json", "0" * 48 + ".qcow2", "é")]
    for guess in [*guesses, folder.rpartition("/")[0], url.partition("/disks")[0]]:
        assert http.get(guess).status_code == 404

    site.lab.harvester.hold(site.namespace, False)
    one.succeeds()
    assert http.get(url).status_code == 404


def test_no_password_or_cookie_is_ever_recorded(site):
    good, failed = site.start(site.vm(cut=[0])), site.start(site.vm(flip=[0] * 10))
    good.succeeds()
    failed.fails("ChecksumMismatch")

    lab = site.lab
    recorded = [lab.process(name).log.read_bytes() for name in ("worker", "starter")]
    recorded.append(json.dumps(site.api.list(VMWARE_SOURCE, site.namespace)).encode())
    for one in (good, failed):
        recorded += [
            event.SerializeToString() for event in one.run(lambda run: run.fetch_history()).events
        ]
        recorded.append(json.dumps([one.obj, events(lab, site.namespace, one.name)]).encode())
    everything = b"".join(recorded)
    assert good.vm.name.encode() in everything
    for secret in [site.secret["stringData"]["password"], *lab.vsphere.logins()["cookies"]]:
        assert secret.encode() not in everything


def test_every_login_is_ended(site):
    site.lab.vsphere.expire_logins()
    site.start(site.vm(disks=[{}, {}], cut=[1])).succeeds()
    eventually(lambda: site.lab.vsphere.logins()["open"] == 0)


@pytest.mark.parametrize("address", ["169.254.1.1", "fe80::1", "::ffff:169.254.1.1", "224.0.0.1"])
def test_link_local_addresses_are_never_allowed(address):
    with pytest.raises(Permanent, match="link-local"):
        check_address(address, allow_loopback=True)


@pytest.mark.parametrize(
    "address", ["127.0.0.1", "127.8.8.8", "::1", "0.0.0.0", "::ffff:127.0.0.1"]
)
def test_loopback_needs_the_operators_consent(address):
    check_address(address, allow_loopback=True)
    with pytest.raises(Permanent, match="WHERRY_ALLOW_LOOPBACK_URLS"):
        check_address(address, allow_loopback=False)


def test_a_url_with_a_password_is_refused_without_repeating_it():
    with pytest.raises(Permanent) as refusal:
        parse_url("https://root:hunter2@vcenter.example/sdk", "spec.endpoint")
    assert "hunter2" not in refusal.value.message
