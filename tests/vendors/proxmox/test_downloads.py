"""StorageDownloadURLs."""

import hashlib

import pytest

from tests.support.kubemox import Download, staged, url_of
from tests.support.machines import Connection, remove, unique
from tests.support.runs import history_bytes
from tests.support.waiting import eventually
from wherry.errors import Permanent
from wherry.vendors.proxmox.api.files import check_url


def checked(content):
    return {"checksum": hashlib.sha256(content.encode()).hexdigest(), "checksumAlgorithm": "sha256"}


def test_a_file_follows_its_spec_and_goes_with_its_object(lab):
    name = unique("file")
    lab.proxmox.misbehave(lose_replies=["download"])
    download = Download(lab, name, filename=f"{name} (1).iso").ready()
    download.volume = first = f"local:iso/{name}__1_.iso"
    assert download.content == download.url and lab.proxmox.fetched().count(download.url) == 1
    assert download.status["status"] == "Completed"

    download.edit(url="https://images.invalid/a.iso").stalls("DownloadFailed")
    assert download.content == download.url
    assert download.edit(url=(newer := url_of(f"{name}-2.iso"))).ready().content == newer

    download.edit(filename=f"{name}.iso").ready()
    download.volume = f"local:iso/{name}.iso"
    assert download.content == newer and first not in lab.proxmox.files()
    remove(download)
    assert download.content is None


def fetching(download):
    tasks = download.lab.proxmox.active_tasks()
    return [task["id"] for task in tasks if download.name in task["id"]]


def test_a_file_stays_until_the_one_that_replaces_it_has_been_fetched_and_checked(lab):
    download, newer = Download(lab).ready(), url_of(f"{unique('newer')}.iso")
    download.edit(url=newer, **checked("something else"))
    assert "checksum mismatch" in download.stalls("DownloadFailed")
    assert download.content == download.url and not staged(lab, newer)

    assert download.edit(**checked(newer)).ready().content == newer
    assert staged(lab, newer) == [download.volume]
    remove(download)


@pytest.mark.slow
def test_the_trial_copy_stays_while_the_second_download_fails(lab):
    download, newer = Download(lab).ready(), url_of(f"{unique('newer')}.iso")
    lab.proxmox.misbehave(hold=["imgdel"])
    download.edit(url=newer)
    (trial,) = eventually(lambda: staged(lab, newer))
    lab.proxmox.publish(newer, None)
    lab.proxmox.misbehave(hold=[])
    download.stalls("DownloadFailed")
    assert staged(lab, newer) == [trial] == [file["volume"] for file in download.status["files"]]
    remove(download)
    assert not staged(lab, newer)


def test_a_file_that_someone_replaces_during_the_trial_is_left(lab):
    download, newer = Download(lab).ready(), url_of(f"{unique('newer')}.iso")
    lab.proxmox.misbehave(hold=["download"])
    download.edit(url=newer)
    eventually(lambda: fetching(download))
    lab.proxmox.add_file(download.volume, "by hand")
    lab.proxmox.misbehave(hold=[])
    download.stalls("FileConflict")
    remove(download)
    assert download.content == "by hand" and not staged(lab, newer)


def test_a_file_that_was_there_is_checked_and_never_replaced_or_deleted(lab):
    lab.proxmox.add_file(f"local:iso/{(name := unique('file'))}.iso", "theirs")
    download = Download(lab, name, **checked("ours"))
    assert "checksum mismatch" in download.stalls("FileConflict")
    assert download.edit(**checked("theirs")).reaches("Ready")["reason"] == "Available"
    download.edit(url=url_of("other.iso"), checksum=None, checksumAlgorithm=None)
    download.stalls("FileConflict")
    remove(download)
    assert download.content == "theirs"


def test_a_file_stays_while_another_object_uses_it_or_someone_has_replaced_it(lab):
    first, replaced = Download(lab).ready(), Download(lab).ready()
    filename = f"{first.name}.iso"
    second, rival = (
        Download(lab, filename=filename, url=first.url),
        Download(lab, filename=filename),
    )
    assert "keeps another download" in rival.stalls("FileConflict")
    lab.proxmox.add_file(replaced.volume, "by hand")
    second.ready()
    remove(first, rival, replaced)
    assert (second.content, replaced.content) == (first.url, "by hand")
    remove(second)


def test_a_file_is_the_same_through_another_connection_to_its_cluster(lab):
    connection, download = Connection(lab), Download(lab).ready()
    assert download.edit(connectionRef=connection.ref).ready().content == download.url
    assert lab.proxmox.fetched().count(download.url) == 1
    remove(download, connection)
    assert download.content is None


def test_a_file_stays_while_an_object_with_another_connection_uses_it(lab):
    connection, first = Connection(lab), Download(lab).ready()
    same = {"filename": f"{first.name}.iso", "url": first.url}
    second = Download(lab, connectionRef=connection.ref, **same).ready()
    first.edit(url=url_of("other.iso")).reaches("Stalled", "FileConflict")
    remove(first)
    assert second.content == first.url
    remove(second, connection)


def test_a_download_survives_a_change_of_connection_while_it_runs(lab):
    lab.proxmox.misbehave(hold=["download"])
    connection, download = Connection(lab), Download(lab)
    eventually(lambda: fetching(download))
    download.edit(connectionRef=connection.ref)
    eventually(lambda: download.status["observedGeneration"] == 2)
    lab.proxmox.misbehave(hold=[])
    assert download.ready().content == download.url
    remove(download, connection)


def test_failures_are_named_without_the_url(lab):
    untrusted = Download(lab, url="https://self-signed.example/a.iso?token=hunter2")
    failing = {
        "certificate": untrusted,
        "checksum mismatch": Download(lab, **checked("something else")),
        "not a file based storage": Download(lab, storage="local-lvm"),
    }
    for words, download in failing.items():
        assert words in download.stalls("DownloadFailed")
        assert download.content is None and "status" not in download.status
    assert "hunter2" not in str(untrusted.status)
    assert b"hunter2" not in history_bytes(lab, untrusted.workflow_id)
    assert untrusted.edit(verifyCertificate=False).ready().content
    remove(*failing.values())


def test_deleting_the_object_stops_its_download(lab):
    lab.proxmox.misbehave(hold=["download"])
    download = Download(lab)
    eventually(lambda: fetching(download))
    remove(download)
    assert not fetching(download) and download.content is None


@pytest.mark.parametrize("url", ["http://169.254.0.1/a", "http://[::1]/a", "http://localhost/a"])
def test_the_guard_on_addresses_covers_what_a_url_shows(url):
    check_url("https://10.0.0.1/a", allow_loopback=False)
    with pytest.raises(Permanent, match=r"link-local|loopback"):
        check_url(url, allow_loopback=False)
