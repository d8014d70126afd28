"""A guest's files, from the mirrors that this machine's apt uses."""

import os
import platform
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from wherry_lab.base import LabError

_UNWANTED = ("/usr/share/doc/*", "/usr/share/man/*", "/usr/share/locale/*")


def install(root: Path, packages: Iterable[str], files: Mapping[str, str]) -> None:
    """The files are there first, so that the packages' scripts go by them."""
    if os.geteuid():
        raise LabError("building a Debian guest takes root")
    for name, text in files.items():
        (path := root.with_name("files") / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o600 if name.endswith(".key") else 0o644)
    listed = ("--format", "deb $(REPO_URI) $(RELEASE) main", "Identifier: Packages")
    mirrors = set(run("apt-get", "indextargets", *listed, "Origin: Debian").splitlines())
    checks = [line for line in run("apt-config", "dump").splitlines() if "::Check-" in line]
    run(
        # Its mounts stay in a namespace of their own, so that none outlives a killed build.
        *("unshare", "--mount", program("mmdebstrap"), "--quiet", "--variant=apt"),
        f"--include={','.join(packages)}",
        f"--setup-hook=sync-in {root.with_name('files')} /",
        "--dpkgopt=force-confold",
        *(f"--aptopt={line}" for line in checks),
        *(f"--dpkgopt=path-exclude={pattern}" for pattern in _UNWANTED),
        *(platform.freedesktop_os_release()["VERSION_CODENAME"], root, *sorted(mirrors)),
    )


def program(name: str) -> str:
    if found := shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin:/sbin"):
        return found
    raise LabError(f"a real guest needs the program {name}; docs/lab.md lists the packages")


def run(name: str, *args: object, **options: Any) -> str:
    return str(subprocess.check_output([program(name), *map(str, args)], text=True, **options))
