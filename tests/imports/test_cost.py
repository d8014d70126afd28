"""What an import reads from the API server does not grow with the cluster."""

import asyncio
from contextlib import aclosing

import pytest

from wherry.imports.vm_index import VmIndex
from wherry.kube.wakeups import Wakeups, WatchTarget
from wherry.resources.external import KUBEVIRT_VM
from wherry_lab.kinds import VM

pytestmark = pytest.mark.slow


def add_vm(lab, namespace, name, mac, mark=None):
    devices = {"interfaces": [{"name": "a", "macAddress": mac, "bridge": {}}]}
    spec = {
        "domain": {"devices": devices, "memory": {"guest": "1Gi"}},
        "networks": [{"name": "a", "multus": {"networkName": "vlan"}}],
    }
    fields = {"runStrategy": "Halted", "template": {"spec": spec}}
    metadata = {"namespace": namespace, "name": name}
    metadata["labels"] = {"wherry.dev/source-vm": mark} if mark else {}
    lab.api.create(VM, {"metadata": metadata, "spec": fields})


@pytest.fixture
def listed(kube, monkeypatch):
    """The number of objects in each page that the API server sends."""
    sizes, request = [], kube.request

    async def counting(*args, **options):
        answer = await request(*args, **options)
        if "items" in answer:
            sizes.append(len(answer["items"] or []))
        return answer

    monkeypatch.setattr(kube, "request", counting)
    return sizes


async def test_the_index_follows_the_vms_without_listing_them_again(lab, kube, namespace, listed):
    async def finds(mac, names):
        async with asyncio.timeout(120):
            while [vm["metadata"]["name"] for vm in await index.find([mac])] != names:
                await asyncio.sleep(0.05)

    old, new = (f"02:{bytes.fromhex(namespace[2:]).hex(':')}:0{last}" for last in "ab")
    add_vm(lab, namespace, "old", old.upper())
    async with aclosing(VmIndex(kube)) as index:
        assert len(await index.find([old, new])) == 1
        listed.clear()
        add_vm(lab, namespace, "new", new)
        await finds(new, ["new"])
        lab.api.delete(VM, namespace, "old")
        assert await index.find([old]) == []
    assert listed == []


async def test_a_copy_is_found_although_the_watch_has_stalled(lab, kube, namespace, monkeypatch):
    async def silent(*_):
        await asyncio.Event().wait()
        yield

    async def found(mark):
        return [vm["metadata"]["name"] for vm in await index.marked(mark)]

    async def noting(kind, **selectors):
        searches.append(selectors)
        return await search(kind, **selectors)

    stem, searches, search = f"02:{bytes.fromhex(namespace[2:]).hex(':')}", [], kube.list
    monkeypatch.setattr("wherry.kube.watch._events", silent)
    monkeypatch.setattr(kube, "list", noting)
    add_vm(lab, namespace, "first", f"{stem}:01", f"{namespace}-a")
    add_vm(lab, namespace, "other", f"{stem}:02")
    async with aclosing(VmIndex(kube)) as index:
        await index.find([])
        assert (await found(f"{namespace}-a"), searches) == (["first"], [])
        add_vm(lab, namespace, "second", f"{stem}:03", f"{namespace}-b")
        assert (await found(f"{namespace}-b"), len(searches)) == (["second"], 1)
        # Now the index has the right count by accident.
        lab.api.delete(VM, namespace, "first")
        assert (await found(f"{namespace}-a"), await found(f"{namespace}-b")) == ([], ["second"])


async def test_a_wait_lists_nothing_and_is_still_woken(lab, kube, namespace, listed):
    stem = f"02:{bytes.fromhex(namespace[2:]).hex(':')}"
    add_vm(lab, namespace, "other", f"{stem}:01")
    with Wakeups(kube).subscribe([WatchTarget(KUBEVIRT_VM, namespace, "awaited")]) as woken:
        await asyncio.wait_for(woken.wait(), 120)
        woken.clear()
        add_vm(lab, namespace, "awaited", f"{stem}:02")
        await asyncio.wait_for(woken.wait(), 120)
    assert listed == [0]
