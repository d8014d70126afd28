"""The adapter against a real OpenStack, with no workflow around it."""

import pytest

from tests.support.openstack import ON_OPENSTACK
from wherry.disks.writer import DiskWriter
from wherry.errors import BadTransfer, Permanent, Transient, WherryError
from wherry.imports.source import VmGone
from wherry.resources.imports import ImportSpec
from wherry.util.units import GIB
from wherry_lab.images import same_disk

pytestmark = ON_OPENSTACK


class Notes(dict):
    async def read_notes(self):
        return {name: value for name, value in self.items() if value}

    async def write_note(self, name, value):
        self[name] = value


class Exports:
    """A stopped server, whose first disk can be exported again and again."""

    def __init__(self, site, **traits):
        self.site, self.vm, self.notes = site, site.vm(**traits), Notes()
        site.act(self.vm, "stop", "SHUTOFF")

    async def run(self, **source_spec):
        """Returns the Range header of each request for the image."""
        traffic = self.site.lab.openstack.traffic
        before, writer = len(traffic()["downloads"]), DiskWriter(self.site.directory / "copy")
        async with self.site.adapter(**source_spec) as source:
            spec = spec_of(self.site, self.vm)
            await source.export(await source.describe(spec), 0, spec, writer, self.notes)
        assert same_disk(writer.directory / "data", self.vm.raws[0])
        return [asked for _, asked in traffic()["downloads"][before:]]

    async def tidy(self):
        async with self.site.adapter() as source:
            await source.tidy(await source.describe(spec_of(self.site, self.vm)), self.notes)
        assert self.site.leftovers() == []
        assert await self.notes.read_notes() == {}


def spec_of(site, vm, **more):
    return ImportSpec.model_validate(site.spec(vm, **more))


def reasons(vm):
    return sorted(finding.reason for finding in vm.findings)


async def test_a_source_that_cannot_be_used_says_why(bare_site):
    for options, reason, words in [
        ({"secret": {"password": "wrong"}}, "LoginFailed", "check the Secret"),
        ({"secret": {"project_name": ""}}, "BadSecret", "project_name"),
        ({"secret": {"application_credential_id": "x"}}, "BadSecret", "credential_secret"),
        ({"secret": {"ca_cert": ""}}, "UntrustedCertificate", "under ca_cert"),
        ({"region": "Mars"}, "NoEndpoint", "known: RegionOne"),
        ({"endpoint": "keystone"}, "BadAddress", "spec.endpoint"),
        ({"allow_loopback": False}, "ForbiddenAddress", "loopback"),
    ]:
        with pytest.raises(WherryError, match=words) as caught:
            async with bare_site.adapter(**options) as source:
                await source.probe()
        assert caught.value.reason == reason


async def test_version_region_and_authority_may_be_left_out(bare_site):
    endpoint = bare_site.source["spec"]["endpoint"].removesuffix("v3")
    options = {"endpoint": endpoint, "region": "", "insecureSkipTLSVerify": True}
    async with bare_site.adapter({"ca_cert": ""}, **options) as source:
        await source.probe()
        assert await source.list_vms() == []


async def test_names_match_whole_and_a_shared_one_is_refused(bare_site):
    site = bare_site
    odd = site.vm("db (prod) é+", keep_image=False, properties={"hw_firmware_type": "uefi"})
    twins = [site.vm("db"), site.vm("db")]
    async with site.adapter() as source:
        found = await source.describe(spec_of(site, odd))
        assert (found.id, found.firmware, found.findings) == (odd.id, "efi", [])
        with pytest.raises(Permanent, match="noServerFound: prod"):
            await source.describe(spec_of(site, odd, virtualMachineName="prod"))
        with pytest.raises(Permanent, match=f"notUniqueName: db.*{twins[0].id}"):
            await source.describe(spec_of(site, twins[0]))
        listed = {vm.name: (vm.running, vm.cpus, vm.capacity) for vm in await source.list_vms()}
        assert listed == dict.fromkeys([odd.name, twins[0].id, twins[1].id], (True, 2, GIB))

        with pytest.raises(VmGone):
            await source.power(found.model_copy(update={"id": odd.id[:-8] + "0" * 8}))
        site.lab.openstack.misbehave(outage=True)
        with pytest.raises(Transient, match="503"):
            await source.power(found)


async def test_preflight_finds_all_that_would_spoil_an_import(bare_site):
    site = bare_site
    vm = site.vm(disks=[{}, {}], flavor={"ephemeral": 1})
    site.act(vm, "pause", "PAUSED")
    site.act(vm, "lock", "PAUSED")
    site.lab.openstack.set_quota(site.namespace, snapshots=0, gigabytes___DEFAULT__=2)
    always = ["BadServerState", "DiskNotMoved", "ServerLocked"]
    async with site.adapter() as source:
        found = await source.describe(spec_of(site, vm, forcePowerOff=True))
        more = ["ForceIgnored", "QuotaExceeded", "QuotaExceeded"]
        assert reasons(found) == sorted(always + more)
        spec = spec_of(site, vm, skipPreflightChecks=True)
        assert reasons(await source.describe(spec)) == always
        (listed,) = await source.list_vms()
        assert (reasons(listed), listed.capacity) == (always, 2 * GIB)


async def test_a_broken_download_goes_on_from_where_it_was(bare_site):
    exports, cloud = Exports(bare_site), bare_site.lab.openstack
    cloud.misbehave(downloads=["cut", "cut"])
    first, *resumed = await exports.run()
    starts = [int(asked.removeprefix("bytes=").removesuffix("-")) for asked in resumed]
    assert first is None
    assert 0 < starts[0] < starts[1]

    cloud.misbehave(downloads=["cut"], refuse_ranges=True)
    assert [bool(asked) for asked in await exports.run()] == [False, True, False]
    await exports.tidy()


async def test_an_image_is_not_used_again_once_the_server_has_run(bare_site):
    site, exports = bare_site, Exports(bare_site)
    await exports.run()
    (first,) = site.leftovers()
    site.act(exports.vm, "start", "ACTIVE")
    site.act(exports.vm, "stop", "SHUTOFF")
    await exports.run()
    (second,) = site.leftovers()
    assert second["id"] != first["id"]
    await exports.tidy()


async def test_an_upload_that_hangs_or_fails_is_reported(bare_site):
    exports, cloud = Exports(bare_site), bare_site.lab.openstack
    cloud.stall(exports.vm.name, "snapshot")
    with pytest.raises(Permanent, match="raise uploadImageTimeoutSeconds"):
        await exports.run(uploadImageTimeoutSeconds=1)
    cloud.reset()
    await exports.tidy()

    cloud.misbehave(fail_snapshots=True)
    with pytest.raises(BadTransfer, match="failed in OpenStack"):
        await exports.run()
    assert await exports.notes.read_notes() == {}


async def test_a_quota_that_no_other_export_holds_is_not_waited_for(bare_site):
    exports = Exports(bare_site, boot="volume")
    bare_site.lab.openstack.set_quota(bare_site.namespace, snapshots=0)
    with pytest.raises(Permanent, match="413"):
        await exports.run()
    await exports.tidy()


async def test_a_volume_can_travel_as_raw(bare_site):
    exports = Exports(bare_site, boot="volume")
    await exports.run(uploadImageFormat="raw")
    assert [one["size"] for one in bare_site.leftovers() if one["kind"] == "image"] == [GIB]
    await exports.tidy()
