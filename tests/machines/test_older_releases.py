"""Manifests and CRDs from before today's shapes."""

import pytest

from tests.support.needs import upstream_documents
from tests.support.objects import holds
from tests.support.waiting import eventually
from wherry.resources.models import parse
from wherry.resources.openshift import NutanixConfig
from wherry_lab.api import Resource
from wherry_lab.crds import install_crds
from wherry_lab.kinds import CRD
from wherry_lab.lab import Lab
from wherry_lab.parts.nutanix.inventory import ext_id
from wherry_lab.parts.proxmox.part import PROXMOX_VM

NAMESPACED = Resource(PROXMOX_VM.api_version, PROXMOX_VM.kind, PROXMOX_VM.plural)


@pytest.mark.slow
def test_the_first_kubemox_crd_and_its_environment():
    folder = "machines/proxmox"
    crd = upstream_documents(f"{folder}/crds-v0.1.0/proxmox.alperen.cloud_virtualmachines.yaml")[0]
    manifest = upstream_documents(f"{folder}/samples-v0.1.0/virtualmachinescratch.yaml")[0]
    name = manifest["metadata"]["name"]
    manifest["metadata"]["namespace"] = "default"
    # The empty struct is what that release's controller wrote back.
    manifest["spec"] |= {"nodeName": "pve1", "template": {}}
    with Lab.temporary("proxmox") as lab:
        lab.api.delete(CRD, None, crd["metadata"]["name"])
        eventually(lambda: not lab.api.get(CRD, None, crd["metadata"]["name"]))
        install_crds(lab.api, [crd])
        login, (command, env) = lab.proxmox.login(), lab.process("worker").recipe
        env |= {
            f"PROXMOX_{key.upper()}": login[key] for key in ("endpoint", "username", "password")
        }
        lab.process("worker").define(command, env | {"PROXMOX_INSECURE_SKIP_TLS_VERIFY": "true"})
        lab.kill("worker")

        lab.api.create(NAMESPACED, manifest)
        eventually(lambda: holds(lab.api.get(NAMESPACED, "default", name), "Available"))
        (guest,) = lab.proxmox.guests(name)
        assert guest["config"]["scsi0"].endswith("size=40G")
        lab.proxmox.tamper(guest["vmid"], config={"memory": "512"})
        eventually(lambda: lab.proxmox.guests(name)[0]["config"]["memory"] == "4096")
        lab.api.delete(NAMESPACED, "default", name)
        eventually(lambda: not lab.api.get(NAMESPACED, "default", name))
        assert not lab.proxmox.guests(name)


def test_the_flat_nutanix_fields():
    flat = {
        "apiVersion": "nutanixproviderconfig.openshift.io/v1beta1",
        "kind": "NutanixMachineProviderConfig",
        "clusterReferenceUuid": ext_id("pe1"),
        "imageName": "rhcos",
        "subnetUuid": ext_id("pe1/machines"),
        "numVcpusPerSocket": 2,
        "numSockets": 1,
        "memorySizeMib": 4096,
        "diskSizeMib": 61440,
        "powerState": "ON",
    }
    config = parse(NutanixConfig, flat, "providerSpec")
    assert (config.memory_size, config.system_disk_size) == (4 << 30, 60 << 30)
    assert (str(config.cluster), str(config.image)) == (ext_id("pe1"), "rhcos")
