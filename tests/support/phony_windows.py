"""A disk that libguestfs takes for Windows, and files that virt-v2v takes for virtio-win.

Nothing in them can run. They show what a conversion writes, and not that Windows would boot.
"""

import os
import struct
import subprocess

from tests.support.needs import need_program

_DISK_ID = bytes.fromhex("0badcafe")
_VERSION = r"Microsoft\Windows NT\CurrentVersion"
_HIVES = {
    "SYSTEM": {
        "Select": {"Current": "dword:00000001"},
        # C: is the partition that begins at 1 MiB of the disk with this id.
        "MountedDevices": {
            r"\\DosDevices\\C:": f"hex(3):{(_DISK_ID + struct.pack('<Q', 1 << 20)).hex(',')}"
        },
        "DriverDatabase": {},
        r"ControlSet001\Control": {},
        r"ControlSet001\Services\Tcpip\Parameters": {"Hostname": '"phony"'},
    },
    "SOFTWARE": {
        _VERSION: {
            "ProductName": '"Windows Server 2019 Standard"',
            "InstallationType": '"Server"',
            "CurrentBuildNumber": '"17763"',
            "CurrentMajorVersionNumber": "dword:0000000a",
            "CurrentMinorVersionNumber": "dword:00000000",
        },
        r"Microsoft\Windows\CurrentVersion": {"DevicePath": r'str(2):"C:\\Windows\\inf"'},
        r"Microsoft\Windows\CurrentVersion\Uninstall\tools": {
            "DisplayName": '"VMware Tools"',
            "UninstallString": '"MsiExec.exe /I{tools}"',
        },
    },
}


def guestfish(disk, script, *options):
    command = [need_program("guestfish"), *options, "--format=raw", "-a", disk]
    env = os.environ | {"LIBGUESTFS_BACKEND_SETTINGS": "force_tcg"}
    return subprocess.check_output(command, input=script, env=env, text=True)


def make_disk(folder):
    system = folder / "Windows/System32"
    for path in (system / "config", system / "drivers", folder / "Windows/Temp"):
        path.mkdir(parents=True)
    (system / "cmd.exe").write_bytes(_amd64_program())
    for name, keys in _HIVES.items():
        (hive := system / "config" / name).write_bytes(_hive_with_only_a_root())
        merge = [need_program("hivexregedit"), "--merge", hive]
        subprocess.run(merge, input=_reg_file(keys), text=True, check=True)
    with (disk := folder / "windows.raw").open("wb") as file:
        file.truncate(300 << 20)
        os.pwrite(file.fileno(), _DISK_ID, 440)
    table = f"label-id: 0x{_DISK_ID[::-1].hex()}\nstart=2048, type=7, bootable"
    subprocess.run([need_program("sfdisk"), "-q", disk], input=table, text=True, check=True)
    fill = f'mkdir "/Program Files"\ncopy-in {folder}/Windows /'
    guestfish(disk, f"run\nmkfs ntfs /dev/sda1\nmount /dev/sda1 /\n{fill}")
    return disk


def make_virtio_win(folder, *drivers):
    names = [f"{one}/2k19/amd64/{one}.{end}" for one in drivers for end in ("sys", "inf", "cat")]
    for name in ("rhsrvany.exe", "guest-agent/qemu-ga-x86_64.msi", *names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    return folder


def _reg_file(keys):
    lines = []
    for key, values in keys.items():
        parts = key.split("\\")
        # hivexregedit makes no missing parent.
        for depth in range(1, len(parts) + 1):
            lines += ["", "[\\" + "\\".join(parts[:depth]) + "]"]
        lines += [f'"{name}"={value}' for name, value in values.items()]
    return "\n".join([*lines, "", ""])


def _filled(size, fields):
    """Zeros, but for each (format, value...) at its offset."""
    data = bytearray(size)
    for offset, (layout, *values) in fields.items():
        struct.pack_into(f"<{layout}", data, offset, *values)
    return data


def _hive_with_only_a_root():
    """hivex cannot make one. It is a header, and a bin of three cells: a key, its ACL, the rest."""
    key, acl, rest, nowhere = 32, 120, 168, 0xFFFFFFFF
    cells = {
        0: ("4sII", b"hbin", 0, 4096),
        key: ("i2sH", key - acl, b"nk", 0x2C),
        key + 32: ("II", nowhere, nowhere),
        key + 44: ("III", nowhere, acl, nowhere),
        key + 76: ("HH4s", 4, 0, b"root"),
        acl: ("i2s2xIIIIBxH", acl - rest, b"sk", acl, acl, 1, 20, 1, 0x8000),
        rest: ("i", 4096 - rest),
    }
    header = _filled(4096, {0: ("4sII", b"regf", 1, 1), 20: ("7I", 1, 5, 0, 1, key, 4096, 1)})
    checksum = 0
    for (word,) in struct.iter_unpack("<I", header):
        checksum ^= word
    struct.pack_into("<I", header, 508, checksum)
    return header + _filled(4096, cells)


def _amd64_program():
    """As much as file(1) looks at."""
    fields = {
        0: ("2s", b"MZ"),
        24: ("H", 64),
        60: ("I", 128),
        128: ("4sHH", b"PE", 0x8664, 1),
        148: ("HHH", 240, 0x22, 0x20B),
        220: ("H", 3),
    }
    return _filled(1024, fields)
