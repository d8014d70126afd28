"""What the messages of virt-v2v become. Each is one that version 2.2 has."""

import json

import pytest

from wherry.conversion.protocol import Nic, Refusal, Report
from wherry.conversion.virt_v2v import read_messages
from wherry.conversion.windows import address_options


def read(*messages):
    report, shown = Report(guest_os="", is_uefi=False), []
    lines = [json.dumps({"type": kind, "message": text}) for kind, text in messages]
    read_messages(["[   1.0] for people", *lines], report, shown.append)
    return report, shown


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("probably happened because Windows Hibernation or Fast Restart", "GuestNotShutDown"),
        ("filesystem was mounted read-only, even though we asked", "GuestNotShutDown"),
        ("not enough free space for conversion on filesystem /boot", "GuestDiskFull"),
        ("virt-v2v is unable to convert this guest type (linux/alpinelinux)", "GuestNotSupported"),
        ("libguestfs error: command: update-initramfs: failed", "ConversionFailed"),
    ],
)
def test_an_error_gets_a_stable_reason_and_keeps_its_words(text, reason):
    with pytest.raises(Refusal) as raised:
        read(("error", text))
    assert raised.value.reason == reason
    assert text in raised.value.message


def test_steps_are_progress_and_only_warnings_that_matter_are_findings():
    report, shown = read(
        ("message", "Opening the source"),
        ("warning", "fstrim on guest filesystem /dev/sda1 failed."),
        ("warning", "there are no virtio drivers available for this version\n\nof Windows"),
        ("warning", "this guest has Anti-Virus (AV) software"),
        ("info", "This guest does not have virtio drivers installed."),
    )
    assert shown == ["Opening the source"]
    assert [one.reason for one in report.caveats] == ["VirtioDriverMissing", "ConversionWarning"]
    assert (report.has_virtio_disk, report.has_virtio_nic) == (False, False)


def test_windows_gets_each_static_ipv4_address_and_one_default_route():
    addresses = ["2001:db8::1/64", "192.0.2.10/24", "192.0.2.11/24"]
    nics = [Nic("a", None, addresses, "192.0.2.1", ["192.0.2.53"]), Nic("b")]
    nics.append(Nic("c", addresses=["198.51.100.7/24"], is_mapped=False))
    assert list(address_options(nics)) == [
        "--mac=a:ip:192.0.2.10,192.0.2.1,24,192.0.2.53",
        "--mac=a:ip:192.0.2.11,,24,192.0.2.53",
    ]
