"""Builds the Dockerfiles as they are, with no registry.

Debian's own packages and conda-forge's Python stand in for their bases, at the same versions.
"""

import json
import os
import platform
import re
import shutil
import ssl
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from tests.support.files import ROOT
from wherry_lab.base import cache_dir
from wherry_lab.programs import install, made_once

WHERRY, PAUSE = "localhost/wherry", "localhost/pause:1"
TAG = "test"
FOLDER = cache_dir() / "node"
CONVERSION = f"localhost/wherry-conversion:{TAG}"
ARCHIVES = {
    f"{WHERRY}:{TAG}": FOLDER / "wherry.tar",
    CONVERSION: FOLDER / "conversion.tar",
    PAUSE: FOLDER / "pause.tar",
}
_DOCKERFILES = {f"{WHERRY}:{TAG}": "Dockerfile", CONVERSION: "Dockerfile.conversion"}


def buildah(*args):
    storage = [f"--root={FOLDER}/storage", f"--runroot={FOLDER}/run", "--storage-driver=overlay"]
    # Its mounts end with it, however it ends.
    command = ["unshare", "--mount", "buildah", *storage, *map(str, args)]
    env = os.environ | {"BUILDAH_ISOLATION": "chroot"}
    return subprocess.check_output(command, env=env, text=True).strip()


def build():
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(shutil.which("busybox"), scratch)
        _build(PAUSE, scratch, "COPY busybox /", 'ENTRYPOINT ["/busybox", "sleep", "3650d"]')
        # For the build alone, pip trusts the authorities that this machine trusts.
        (config := Path(scratch, "pip.conf")).write_text("[global]\ncert = /run/trusted.pem\n")
        trusted = ssl.get_default_verify_paths().cafile
        mounts = [f"--volume={config}:/etc/pip.conf:ro", f"--volume={trusted}:/run/trusted.pem:ro"]
        for name, file in _DOCKERFILES.items():
            base = re.search(r"(?m)^FROM (\S+)", (ROOT / file).read_text())[1]
            made_once(FOLDER / base.replace(":", "-"), partial(_build_base, base))
            buildah(
                "build", "--pull-never", *mounts, f"--tag={name}", f"--file={ROOT / file}", ROOT
            )
            added = _size(name) - _size(f"localhost/{base}")
            print(f"{file} adds {added / 1e6:.0f} MB to its base, unpacked")
    for name, archive in ARCHIVES.items():
        archive.unlink(missing_ok=True)
        buildah("push", "--quiet", name, f"docker-archive:{archive}:{name}")
    buildah("rmi", "--prune")


def _size(name):
    manifest = json.loads(json.loads(buildah("inspect", "--type=image", name))["Manifest"])
    return sum(layer["size"] for layer in manifest["layers"])


def _build(name, folder, *steps):
    Path(folder, "Containerfile").write_text("\n".join(["FROM scratch", *steps]))
    buildah("build", f"--tag={name}", folder)


def _build_base(name, folder):
    version, suite = re.match(r"(?:python:([\d.]+)-slim-|debian:)(\w+)", name).groups()
    # This machine's mirrors, and how it treats them.
    asked = ["apt-get", "indextargets", f"--format=deb $(REPO_URI) {suite} main"]
    own = f"Codename: {platform.freedesktop_os_release()['VERSION_CODENAME']}"
    mirrors = subprocess.check_output([*asked, own], text=True).splitlines()
    options = subprocess.check_output(["apt-config", "dump", "Acquire"], text=True).splitlines()
    debootstrap = [
        *("unshare", "--mount", "mmdebstrap", "--quiet", "--variant=apt"),
        "--include=ca-certificates,netbase,passwd,tzdata",
        *(f"--aptopt={line}" for line in options if line.startswith("Acquire::Check-")),
        *(f"--dpkgopt=path-exclude=/usr/share/{part}/*" for part in ("doc", "locale", "man")),
    ]
    subprocess.run([*debootstrap, suite, folder / "debian.tar", *set(mirrors)], check=True)
    steps = ["ADD debian.tar /", "ENV PATH=/opt/python/bin:/usr/sbin:/usr/bin:/sbin:/bin"]
    if version:
        python = install(f"python {version}.*", "pip")
        subprocess.run(["tar", "-C", python, "-cf", folder / "python.tar", "."], check=True)
        steps += ["ADD python.tar /opt/python", "ENV LANG=C.UTF-8"]
    _build(f"localhost/{name}", folder, *steps)
    for archive in folder.glob("*.tar"):
        archive.unlink()
