"""A source's status."""

from tests.support.objects import conditions
from tests.support.waiting import eventually
from wherry_lab.kinds import SECRET, VMWARE_SOURCE


def probed(site, reason):
    def check():
        obj = site.api.get(VMWARE_SOURCE, site.namespace, "lab")
        assert conditions(obj).get("Ready", {}).get("reason") == reason, obj.get("status")
        assert obj["status"]["observedGeneration"] == obj["metadata"]["generation"]
        return obj

    obj = eventually(check)
    ready = reason == "Probed"
    assert obj["status"]["status"] == ("clusterReady" if ready else "clusterNotReady")
    assert conditions(obj)["ClusterReady"]["status"] == str(ready)
    assert conditions(obj)["ClusterError"]["status"] == str(not ready)
    return obj["status"]["message"]


def test_a_source_is_probed_again_after_each_edit(site):
    probed(site, "Probed")
    assert "no datacenter Elsewhere" in probed(site.connect(dc="Elsewhere"), "DatacenterNotFound")
    assert "https://" in probed(site.connect(endpoint="vcenter"), "BadAddress")
    probed(site.connect(dc="/DC0"), "Probed")


def test_a_new_password_is_noticed(bare_site):
    site, login = bare_site, bare_site.secret["stringData"]
    site.api.apply(SECRET, site.secret | {"stringData": login | {"password": "wrong"}})
    site.api.apply(VMWARE_SOURCE, site.source)
    probed(site, "LoginFailed")
    probed(site.connect(), "Probed")


def test_a_ready_source_that_fails_an_import_is_probed_until_it_recovers(site):
    probed(site, "Probed")
    site.lab.vsphere.outage(True)
    one = site.start(site.vm())
    probed(site, "Unreachable")
    source = site.api.get(VMWARE_SOURCE, site.namespace, "lab")
    assert source["status"]["workflowId"].startswith("probe/")
    site.lab.vsphere.outage(False)
    probed(site, "Probed")
    one.succeeds()


def test_tls_is_verified_unless_the_source_says_otherwise(bare_site):
    del bare_site.secret["stringData"]["caCert"]
    message = probed(bare_site.connect(), "UntrustedCertificate")
    assert "caCert" in message
    assert "insecureSkipTLSVerify" in message
    probed(bare_site.connect(insecureSkipTLSVerify=True), "Probed")


def test_a_secret_in_another_namespace_is_refused(bare_site):
    foreign = {"name": "lab-vsphere", "namespace": "default"}
    message = probed(bare_site.connect(credentials=foreign), "CrossNamespaceReference")
    assert "WHERRY_SHARED_NAMESPACES" in message
